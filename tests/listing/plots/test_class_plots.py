"""Plots of models with a class variable, and the plots of the data and of each row."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

from procreg.document.figure import AxisScale, BoxPlots, Curve, Points
from tests.reference.results import analyze_model, build_design, get_figures, get_layers, simulate_data

DATA = simulate_data(60)
FIT = sm.OLS(DATA["y"].to_numpy(), build_design(DATA, "x1")).fit()


def test_each_class_level_has_its_own_fitted_line():
    (figure,) = get_figures(analyze_model(DATA, "y = c x1 x1*c", **{"class": "c"}), "FitPlot")
    (plot,) = figure.cells
    assert [curve.legend for curve in get_layers(plot, Curve)] == ["p", "q", "r"]
    for curve, points in zip(get_layers(plot, Curve), get_layers(plot, Points), strict=True):
        rows = DATA.filter(c=curve.legend)
        assert (points.x.tolist(), points.y.tolist()) == (rows["x1"].to_list(), rows["y"].to_list())
        assert curve.x[[0, -1]].tolist() == [rows["x1"].min(), rows["x1"].max()]
        assert curve.y == pytest.approx(np.polyval(np.polyfit(rows["x1"], rows["y"], 1), curve.x))


def test_a_class_variable_has_one_residual_cell():
    result = analyze_model(DATA, "y = x1 c", "p", **{"class": "c"})
    (figure,) = get_figures(result, "ResidualPlot")
    (boxes,) = get_layers(figure.cells[1], BoxPlots)
    residuals = result.tables["OutputStatistics"]["Residual"]
    assert [(name, values.tolist()) for name, values in boxes.samples] == [
        (level, residuals.filter(DATA["c"] == level).to_list()) for level in "pqr"
    ]


def test_many_class_levels_make_no_more_figures():
    frame = DATA.with_columns(firm=pl.int_range(60) % 20)
    figures = get_figures(analyze_model(frame, "y = x1 firm", **{"class": "firm"}))
    assert [(figure.name, len(figure.cells)) for figure in figures[1:]] == [("ResidualPlot", 2), ("FitPlot", 1)]
    assert get_layers(figures[1].cells[1], Points)[0].x.tolist() == (frame["firm"] + 1).to_list()


def test_the_fit_plot_has_its_equation_and_optional_log_axes():
    frame = DATA.with_columns(pl.col("x1") - DATA["x1"].sort()[1])
    linear, logged = get_figures(analyze_model(frame, "y = x1", plots=["fit", "fitloglog"]))
    slope, intercept = np.polyfit(frame["x1"], frame["y"], 1)
    _, _, printed_intercept, _, printed_slope, *_ = linear.subtitle.split()
    assert (float(printed_intercept), float(printed_slope)) == pytest.approx((intercept, slope), abs=1e-5)
    (plot,) = logged.cells
    assert (plot.x_scale, plot.y_scale) == (AxisScale.LOG, AxisScale.LOG)
    assert "omits 2 points" in logged.subtitle
    line = get_layers(plot, Curve)[0]
    assert line.x.min() > 0
    assert line.y == pytest.approx(intercept + slope * line.x)


def test_the_scatter_matrix_and_the_residuals_by_order():
    by_order, matrix = get_figures(analyze_model(DATA, "y = x1", plots=["scattermatrix", "residualbyorder"]))
    (points,) = get_layers(by_order.cells[0], Points)
    assert points.x.tolist() == list(range(1, 61))
    assert points.y == pytest.approx(FIT.resid)
    variables = {name: values.tolist() for name, values in matrix.cells[0].variables}
    assert variables == DATA.select("y", "x1").to_dict(as_series=False)


def test_the_chart_of_r_keeps_the_most_extreme_rows():
    (figure,) = get_figures(analyze_model(DATA, "y = x1", "r"), "StudResCooksDChart")
    (chart,) = figure.cells
    indices, influence = np.array(chart.row_labels, int) - 1, FIT.get_influence()
    student, cooks_d = influence.resid_studentized_internal, influence.cooks_distance[0]
    assert figure.subtitle == "The 50 most extreme of 60 observations"
    assert chart.columns[0].values == pytest.approx(student[indices])
    assert chart.columns[1].values == pytest.approx(cooks_d[indices])
    assert indices[chart.columns[1].flagged_mask].tolist() == np.flatnonzero(cooks_d >= 4 / 60).tolist()
    assert set(np.argsort(-np.abs(student))[:25]) <= set(indices)
