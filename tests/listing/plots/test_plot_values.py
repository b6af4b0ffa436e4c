"""The points, lines, bands, cut-offs and labels of every plot, against brute-force fits of simulated data."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats

import procreg
from procreg.document.figure import AbLine, Band, BoxPlots, Curve, Histogram, Points, ReferenceLine, Stems
from tests.reference.brute_force import BruteForceFit
from tests.reference.results import get_figures, get_layers

REGRESSORS = ("x1", "x2", "x3", "x4")
ROLES = {
    "no roles": {},
    "weight": {"weight": "w"},
    "freq": {"freq": "f"},
    "by, weight and freq": {"by": "g", "weight": "w", "freq": "f"},
}
CRITERIA = {
    "rsquare": "R-Square",
    "adjrsq": "Adjusted R-Square",
    "cp": "C(p)",
    "aic": "AIC",
    "bic": "BIC",
    "sbc": "SBC",
}
ALPHA = 0.1


@cache
def simulate_data():
    """Two interleaved groups, each with an outlier, a leverage point, a row that is both, and a missing response."""
    row_count = 44
    rng = np.random.default_rng(11)
    x = rng.uniform(1, 9, (row_count, 4))
    x[:, 1] += 0.8 * x[:, 0]
    x[[10, 11, 20, 21], 0] += 14
    y = 30 + x @ [2, 1, 0.6, 0] + rng.normal(size=row_count)
    y[[6, 7, 20, 21]] += [13, 12, -17, -16]
    y[[2, 3]] = np.nan
    weight, frequency = rng.uniform(0.5, 2, row_count), rng.integers(1, 4, row_count)
    frequency[[6, 7, 10, 11, 20, 21]] = 1
    columns = dict(zip(REGRESSORS, x.T, strict=True)) | {"y": y, "w": weight, "f": frequency}
    columns |= {"g": ["a", "b"] * (row_count // 2), "name": [f"row {index}" for index in range(row_count)]}
    return pl.DataFrame(columns | {"arm": rng.integers(0, 2, row_count)}, nan_to_null=True)


@dataclass
class Group:
    """The rows that one BY group's fit uses, with their observation numbers under `obs`."""

    rows: pl.DataFrame
    roles: dict

    def get_column(self, name):
        return self.rows[name].to_numpy()

    def fit(self, *regressors):
        ones = np.ones(len(self.rows), int)
        weight = self.get_column("w") if "weight" in self.roles else ones
        frequency = self.get_column("f") if "freq" in self.roles else ones
        x = np.column_stack([ones, *map(self.get_column, regressors)]).astype(float)
        return BruteForceFit(x, self.get_column("y"), weight, frequency)

    @property
    def residual_label(self):
        return "Weighted Residual" if "weight" in self.roles else "Residual"


@pytest.fixture(params=ROLES.values(), ids=ROLES)
def roles(request):
    return request.param


def iter_figures(roles, plot, model="y = x1 x2", **options):
    """Yield each BY group with its figure for the request `plot`."""
    data = simulate_data()
    job = {"model": model, "plots": plot, "id": "name", "options": {"alpha": ALPHA} | options} | roles
    figures = get_figures(procreg.analyze(job, data))
    for rows, figure in zip(data.partition_by("g") if "by" in roles else [data], figures, strict=True):
        yield Group(rows.with_row_index("obs", 1).drop_nulls("y"), roles), figure


def get_layer(plot, layer_type):
    (layer,) = get_layers(plot, layer_type)
    return layer


def assert_close(actual, expected, rtol=1e-8):
    np.testing.assert_allclose(np.asarray(actual, float), np.asarray(expected, float), rtol, atol=1e-9, strict=True)


def assert_coordinates(layer, x, y):
    assert_close([layer.x, layer.y], [x, y])


def assert_axis_labels(plot, x_label, y_label):
    assert (plot.x_label, plot.y_label) == (x_label, y_label)


def assert_reference_lines(plot, horizontal=(), vertical=()):
    lines = get_layers(plot, ReferenceLine)
    assert_close(sorted(line.value for line in lines if not line.is_vertical), sorted(horizontal))
    assert_close(sorted(line.value for line in lines if line.is_vertical), sorted(vertical), rtol=1e-5)


def assert_sloped_line(plot, intercept, slope):
    line = get_layer(plot, AbLine)
    assert_close([line.intercept, line.slope], [intercept, slope])


def assert_point_labels(plot, group, x, y, excess, max_count=None):
    """Assert that the rows whose `excess` over a cut-off is above 1 are labelled, the largest first."""
    labelled = [index for index in np.argsort(-excess) if excess[index] > 1][:max_count]
    assert [label.text for label in plot.point_labels] == group.rows["name"].gather(labelled).to_list()
    assert_close([label.x for label in plot.point_labels], x[labelled])
    assert_close([label.y for label in plot.point_labels], y[labelled])


def assert_scatter(plot, group, fit, x, y, max_labels=None):
    assert_coordinates(get_layer(plot, Points), x, y)
    assert_point_labels(plot, group, x, y, np.abs(fit.rstudent) / 2, max_labels)


def assert_stems(plot, group, y, cut_offs, max_labels=None):
    assert_coordinates(get_layer(plot, Stems), group.get_column("obs"), y)
    assert_reference_lines(plot, cut_offs)
    assert_point_labels(plot, group, group.get_column("obs"), y, np.abs(y) / max(cut_offs), max_labels)


def compute_midranks(fit, values):
    return stats.rankdata(fit.repeat_rows(values))[fit.frequency.cumsum() - 1]


def check_residual_by_predicted(plot, group, fit, max_labels=None):
    assert_axis_labels(plot, "Predicted Value", group.residual_label)
    assert_scatter(plot, group, fit, fit.predicted, fit.weighted_residual, max_labels)
    assert_reference_lines(plot, [0])


def check_rstudent_by_predicted(plot, group, fit, max_labels=None):
    assert_axis_labels(plot, "Predicted Value", "RStudent")
    assert_scatter(plot, group, fit, fit.predicted, fit.rstudent, max_labels)
    assert_reference_lines(plot, [-2, 2])


def check_rstudent_by_leverage(plot, group, fit, max_labels=None, outlier_cut_off=2, leverage_cut_off=None):
    leverage_cut_off = leverage_cut_off or 2 * fit.rank / fit.n
    assert_axis_labels(plot, "Leverage", "RStudent")
    assert_reference_lines(plot, [-outlier_cut_off, outlier_cut_off], [leverage_cut_off])
    outlier_excess, leverage_excess = np.abs(fit.rstudent) / outlier_cut_off, fit.leverage / leverage_cut_off
    excess = np.maximum(outlier_excess, leverage_excess)
    assert_point_labels(plot, group, fit.leverage, fit.rstudent, excess, max_labels)
    if max_labels:  # The panel's cell has one series.
        assert_coordinates(get_layer(plot, Points), fit.leverage, fit.rstudent)
        return
    is_outlier, has_high_leverage = outlier_excess > 1, leverage_excess > 1
    masks = {
        "": ~is_outlier & ~has_high_leverage,
        "Outlier": is_outlier & ~has_high_leverage,
        "Leverage": ~is_outlier & has_high_leverage,
        "Outlier and Leverage": is_outlier & has_high_leverage,
    }
    series = {points.legend: points for points in get_layers(plot, Points)}
    assert series.keys() == {legend for legend, mask in masks.items() if mask.any()}
    for legend, points in series.items():
        assert_coordinates(points, fit.leverage[masks[legend]], fit.rstudent[masks[legend]])


def check_qq(plot, group, fit, max_labels=None):
    quantiles = stats.norm.ppf((compute_midranks(fit, fit.weighted_residual) - 3 / 8) / (fit.n + 1 / 4))
    residuals = fit.repeat_rows(fit.weighted_residual)
    assert_axis_labels(plot, "Quantile", group.residual_label)
    assert_scatter(plot, group, fit, quantiles, fit.weighted_residual, max_labels)
    assert_sloped_line(plot, residuals.mean(), residuals.std(ddof=1))


def check_observed_by_predicted(plot, group, fit, max_labels=None):
    assert_axis_labels(plot, "Predicted Value", "y")
    assert_scatter(plot, group, fit, fit.predicted, fit.y, max_labels)
    assert_sloped_line(plot, 0, 1)
    assert plot.has_equal_limits


def check_cooks_d(plot, group, fit, max_labels=None):
    assert_axis_labels(plot, "Observation", "Cook's D")
    assert_stems(plot, group, fit.cooks_d, [4 / fit.n], max_labels)


def check_histogram(plot, group, fit, max_labels=None):
    residuals = fit.repeat_rows(fit.weighted_residual)
    bars, curve = get_layer(plot, Histogram), get_layer(plot, Curve)
    assert_axis_labels(plot, group.residual_label, "Percent")
    assert_close(bars.edges, np.linspace(residuals.min(), residuals.max(), len(bars.edges)))
    counts = np.bincount(np.searchsorted(bars.edges[1:-1], residuals))
    assert_close(bars.heights, 100 * counts / fit.n)
    density = stats.norm.pdf(curve.x, residuals.mean(), residuals.std(ddof=1))
    assert_close(curve.y, 100 * (bars.edges[1] - bars.edges[0]) * density)


def check_residual_fit_spread(cell, group, fit, max_labels=None):
    expected = {"Fit–Mean": fit.predicted - fit.repeat_rows(fit.predicted).mean(), "Residual": fit.residual}
    assert [plot.heading for plot in cell.plots] == list(expected)
    for plot, values in zip(cell.plots, expected.values(), strict=True):
        assert_coordinates(get_layer(plot, Points), (compute_midranks(fit, values) - 0.5) / fit.n, values)


def check_box_plot(plot, group, fit):
    ((_, values),) = get_layer(plot, BoxPlots).samples
    assert plot.y_label == group.residual_label
    assert_close(np.sort(values), np.sort(fit.repeat_rows(fit.weighted_residual)))


def check_scale_location(plot, group, fit):
    y = np.sqrt(np.abs(fit.student))
    assert_scatter(plot, group, fit, fit.predicted, y)
    slope, intercept = np.polyfit(fit.repeat_rows(fit.predicted), fit.repeat_rows(y), 1)
    assert_sloped_line(plot, intercept, slope)


def check_dffits(plot, group, fit):
    cut_off = 2 * np.sqrt(fit.rank / fit.n)
    assert_axis_labels(plot, "Observation", "DFFITS")
    assert_stems(plot, group, fit.dffits, [-cut_off, cut_off])


def check_statistics_inset(inset, fit):
    expected = {"Observations": fit.n, "Parameters": fit.rank, "Error DF": fit.error_df, "MSE": fit.mse}
    expected |= {"R-Square": fit.r_square, "Adj R-Square": fit.adjusted_r_square}
    assert {name: float(text) for name, text in inset.rows} == pytest.approx(expected, rel=1e-3)


PANEL_CHECKS = {
    "residualbypredicted": check_residual_by_predicted,
    "rstudentbypredicted": check_rstudent_by_predicted,
    "rstudentbyleverage": check_rstudent_by_leverage,
    "qq": check_qq,
    "observedbypredicted": check_observed_by_predicted,
    "cooksd": check_cooks_d,
    "residualhistogram": check_histogram,
    "rf": check_residual_fit_spread,
}
SINGLE_PLOT_CHECKS = PANEL_CHECKS | {
    "boxplot": check_box_plot,
    "scalelocation": check_scale_location,
    "dffits": check_dffits,
}


@pytest.mark.parametrize("plot", SINGLE_PLOT_CHECKS)
def test_single_diagnostic_plot(roles, plot):
    for group, figure in iter_figures(roles, plot):
        (cell,) = figure.cells
        SINGLE_PLOT_CHECKS[plot](cell, group, group.fit("x1", "x2"))


def test_diagnostics_panel(roles):
    for group, figure in iter_figures(roles, "diagnostics"):
        fit = group.fit("x1", "x2")
        *cells, inset = figure.cells
        for cell, check_cell in zip(cells, PANEL_CHECKS.values(), strict=True):
            check_cell(cell, group, fit, max_labels=5)
        check_statistics_inset(inset, fit)


def test_reference_lines_follow_the_cut_offs_of_flags(roles):
    flags = {"leverage": 0.12, "outlier": 1.5, "cooksd": 0.03}
    for group, figure in iter_figures(roles, "rstudentbyleverage", flags=flags):
        fit = group.fit("x1", "x2")
        check_rstudent_by_leverage(figure.cells[0], group, fit, outlier_cut_off=1.5, leverage_cut_off=0.12)
    for group, figure in iter_figures(roles, "cooksd", flags=flags):
        assert_stems(figure.cells[0], group, group.fit("x1", "x2").cooks_d, [0.03])


def test_dfbetas_panel(roles):
    for group, figure in iter_figures(roles, "dfbetas"):
        fit = group.fit("x1", "x2")
        assert [plot.heading for plot in figure.cells] == ["Intercept", "x1", "x2"]
        for plot, values in zip(figure.cells, fit.dfbetas.T, strict=True):
            assert_stems(plot, group, values, [-2 / np.sqrt(fit.n), 2 / np.sqrt(fit.n)])


def test_residuals_by_regressor(roles):
    for group, figure in iter_figures(roles, "residuals"):
        fit = group.fit("x1", "x2")
        for plot, name in zip(figure.cells, ["x1", "x2"], strict=True):
            assert_axis_labels(plot, name, group.residual_label)
            assert_scatter(plot, group, fit, group.get_column(name), fit.weighted_residual)
            assert_reference_lines(plot, [0])


def test_partial_regression_plots(roles):
    for group, figure in iter_figures(roles, "partial"):
        fit = group.fit("x1", "x2")
        assert [plot.heading for plot in figure.cells] == ["Intercept", "x1", "x2"]
        for index, plot in enumerate(figure.cells):
            other_columns = np.delete(fit.x, index, axis=1)
            partial_x = fit.refit(x=other_columns, y=fit.x[:, index]).residual
            assert_scatter(plot, group, fit, partial_x, fit.refit(x=other_columns).residual)
            assert_sloped_line(plot, 0, fit.estimates[index])


def check_polynomial_curves(plot, group, fit):
    x = group.get_column("x1")
    assert_axis_labels(plot, "x1", "y")
    assert_scatter(plot, group, fit, x, fit.y)
    band, (line, *prediction_limits) = get_layer(plot, Band), get_layers(plot, Curve)
    assert_close([line.x[0], line.x[-1]], [x.min(), x.max()])
    design = np.vander(line.x, fit.rank, increasing=True)
    assert_close(line.y, design @ fit.estimates)
    assert_close([band.x, band.lower, band.upper], [line.x, *fit.compute_limits(design, ALPHA)])
    assert band.legend == "90% Confidence Limits"
    if "weight" in group.roles:  # The limits of a new observation depend on its weight.
        assert not prediction_limits
        return
    assert prediction_limits[0].legend == "90% Prediction Limits"
    for curve, expected in zip(prediction_limits, fit.compute_limits(design, ALPHA, individual=True), strict=True):
        assert_coordinates(curve, line.x, expected)


def test_fit_plot(roles):
    for group, figure in iter_figures(roles, "fit", "y = x1"):
        check_polynomial_curves(figure.cells[0], group, group.fit("x1"))
        check_statistics_inset(figure.inset, group.fit("x1"))


def test_prediction_panel(roles):
    for group, figure in iter_figures(roles, "predictions", "y = x1 x1*x1"):
        x = group.get_column("x1")
        fit = group.fit().refit(x=np.vander(x, 3, increasing=True))
        residual_plot, fit_plot = figure.cells
        assert_scatter(residual_plot, group, fit, x, fit.weighted_residual)
        check_polynomial_curves(fit_plot, group, fit)


def test_ridge_trace(roles):
    constants = [0, 0.05, 0.4]
    for group, figure in iter_figures(roles, "ridge", "y = x1 x2 x3", ridge=constants):
        fit = group.fit("x1", "x2", "x3")
        covariance = np.cov(fit.x[:, 1:].T, fit.y, fweights=fit.frequency, aweights=fit.weight)
        correlation = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
        inverses = [np.linalg.inv(correlation[:3, :3] + constant * np.eye(3)) for constant in constants]
        expected = {
            "Variance Inflation": [(inverse @ correlation[:3, :3] @ inverse).diagonal() for inverse in inverses],
            "Standardized Coefficient": [inverse @ correlation[:3, 3] for inverse in inverses],
        }
        for plot, (label, values) in zip(figure.cells, expected.items(), strict=True):
            assert_axis_labels(plot, "Ridge Parameter", label)
            assert [curve.legend for curve in get_layers(plot, Curve)] == ["x1", "x2", "x3"]
            for curve, expected_y in zip(get_layers(plot, Curve), np.transpose(values), strict=True):
                assert_coordinates(curve, constants, expected_y)


def compute_criterion(name, fit, full_fit):
    n, p, sse = fit.n, fit.rank, fit.sse
    deviance, q = n * np.log(sse / n), n * full_fit.mse / sse
    return {
        "rsquare": fit.r_square,
        "adjrsq": fit.adjusted_r_square,
        "cp": sse / full_fit.mse + 2 * p - n,
        "aic": deviance + 2 * p,
        "bic": deviance + 2 * (p + 2) * q - 2 * q**2,
        "sbc": deviance + p * np.log(n),
    }[name]


def get_stars(plot):
    (stars,) = [points for points in get_layers(plot, Points) if points.is_highlighted]
    return stars


def check_subset_criterion(plot, group, name):
    full_fit = group.fit(*REGRESSORS)
    subsets = [subset for size in range(1, 5) for subset in combinations(REGRESSORS, size)]
    fits = sorted((group.fit(*subset) for subset in subsets), key=lambda fit: fit.sse)
    (points,) = [points for points in get_layers(plot, Points) if not points.is_highlighted]
    assert plot.x_label == "Number of Parameters"
    expected = sorted((fit.rank, compute_criterion(name, fit, full_fit)) for fit in fits)
    assert_close(sorted(zip(points.x, points.y, strict=True)), expected)
    ranks = [2, 3, 4, 5]
    best_fits = [next(fit for fit in fits if fit.rank == rank) for rank in ranks]
    assert_coordinates(get_stars(plot), ranks, [compute_criterion(name, fit, full_fit) for fit in best_fits])


def test_criteria_panel_stars_the_best_subset_of_each_size(roles):
    for group, figure in iter_figures(roles, "criteria", "y = x1 x2 x3 x4", selection="cp"):
        assert [plot.y_label for plot in figure.cells] == list(CRITERIA.values())
        for plot, name in zip(figure.cells, CRITERIA, strict=True):
            check_subset_criterion(plot, group, name)


@pytest.mark.parametrize("name", CRITERIA)
def test_single_criterion_plot(name):
    for group, figure in iter_figures({"by": "g"}, name, "y = x1 x2 x3 x4", selection="rsquare"):
        (plot,) = figure.cells
        assert plot.y_label == CRITERIA[name]
        check_subset_criterion(plot, group, name)
        if name == "cp":
            assert [(line.intercept, line.slope) for line in get_layers(plot, AbLine)] == [(0, 1), (-4, 2)]


def test_criteria_panel_stars_the_best_step(roles):
    for group, figure in iter_figures(roles, "criteria", "y = x1 x2 x3 x4", selection="forward", slentry=0.999):
        entered = []
        for _ in REGRESSORS:
            sse_after_entry = {name: group.fit(*entered, name).sse for name in REGRESSORS if name not in entered}
            entered.append(min(sse_after_entry, key=sse_after_entry.get))
        fits = [group.fit(*entered[:step]) for step in range(5)]
        for plot, name in zip(figure.cells, CRITERIA, strict=True):
            expected = [compute_criterion(name, fit, fits[-1]) for fit in fits]
            best_step = np.argmax(expected) if name in ("rsquare", "adjrsq") else np.argmin(expected)
            assert_axis_labels(plot, "Step", CRITERIA[name])
            assert_coordinates(get_layer(plot, Curve), range(5), expected)
            assert_coordinates(get_stars(plot), [best_step], [expected[best_step]])


def find_best_power(compute_cost):
    return optimize.minimize_scalar(compute_cost, bounds=(-5, 5), options={"xatol": 1e-9}).x


def fit_inverse_response(fit, power):
    return fit.refit(x=np.column_stack([fit.x[:, 0], stats.boxcox(fit.y, power)]), y=fit.predicted)


def test_inverse_response_plot(roles):
    for group, figure in iter_figures(roles, "inverseresponse", transform=True):
        fit, (plot,) = group.fit("x1", "x2"), figure.cells
        assert_axis_labels(plot, "y", "Predicted Value")
        assert_coordinates(get_layer(plot, Points), fit.y, fit.predicted)
        best_power = find_best_power(lambda power, fit=fit: fit_inverse_response(fit, power).sse)
        for curve, power in zip(get_layers(plot, Curve), [best_power, 1, 0.5, 0], strict=True):
            intercept, slope = fit_inverse_response(fit, power).estimates
            assert float(curve.legend.split("=")[1]) == pytest.approx(power, abs=1e-3)
            assert_close(curve.y, intercept + slope * stats.boxcox(curve.x, power), rtol=1e-5)


def compute_log_likelihood(fit, power):
    sse = fit.refit(y=stats.boxcox(fit.y, power)).sse
    return -fit.n / 2 * np.log(sse / fit.n) + (power - 1) * fit.frequency @ np.log(fit.y)


def test_box_cox_plot(roles):
    for group, figure in iter_figures(roles, "boxcox", transform=True):
        fit, (plot,) = group.fit("x1", "x2"), figure.cells
        best_power = find_best_power(lambda power, fit=fit: -compute_log_likelihood(fit, power))
        maximum = compute_log_likelihood(fit, best_power)
        threshold = maximum - stats.chi2.isf(ALPHA, 1) / 2

        def compute_excess(power, fit=fit, threshold=threshold):
            return compute_log_likelihood(fit, power) - threshold

        curve, star = get_layer(plot, Curve), get_stars(plot)
        assert_close(curve.y, [compute_log_likelihood(fit, power) for power in curve.x], rtol=1e-6)
        assert [*star.x, *star.y] == pytest.approx([best_power, maximum], abs=1e-4)
        limits = [optimize.brentq(compute_excess, best_power, end) for end in (-5, 5) if compute_excess(end) < 0]
        assert_reference_lines(plot, [threshold], limits)


@pytest.mark.parametrize("roles", [{}, {"by": "g", "freq": "f"}])
def test_two_sample_box_plot(roles):
    for group, figure in iter_figures(roles, "ttest", "y = arm", ttest=True):
        fit, (plot,) = group.fit("arm"), figure.cells
        arm, y = fit.repeat_rows(fit.x[:, 1]), fit.repeat_rows(fit.y)
        samples = dict(get_layer(plot, BoxPlots).samples)
        assert_axis_labels(plot, "arm", "y")
        assert list(samples) == ["0", "1"]
        for level, values in samples.items():
            assert_close(np.sort(values), np.sort(y[arm == int(level)]))
