"""Faults that users of other tools have met. The values are arithmetic under SAS's documented rules."""

import numpy as np
import polars as pl
import pytest

from tests.reference.results import (
    FIVE_POINTS,
    analyze_model,
    approx_array,
    build_design,
    get_blocks,
    get_paragraph_text,
    get_printed_cells,
    simulate_data,
)


def append_row(**row):
    return pl.concat([FIVE_POINTS.with_columns(w=1), pl.DataFrame(row)], how="diagonal_relaxed")


def test_the_default_tables():
    result = analyze_model(FIVE_POINTS, "y = x")
    assert get_printed_cells(result, "ANOVA") == [
        ["Model", "1", "3.60000", "3.60000", "4.50", "0.1240"],
        ["Error", "3", "2.40000", "0.80000", "", ""],
        ["Corrected Total", "4", "6.00000", "", "", ""],
    ]
    assert get_printed_cells(result, "FitStatistics")[0] == ["Root MSE", "0.89443", "R-Square", "0.6000"]
    assert get_printed_cells(result, "ParameterEstimates") == [
        ["Intercept", "1", "2.20000", "0.93808", "2.35", "0.1007"],
        ["x", "1", "0.60000", "0.28284", "2.12", "0.1240"],
    ]


def test_a_multiple_of_a_regressor_is_set_to_zero():
    result = analyze_model(FIVE_POINTS.with_columns(x2=2 * pl.col("x")), "y = x x2")
    assert [row[:4] for row in get_printed_cells(result, "ParameterEstimates")] == [
        ["Intercept", "1", "2.20000", "0.93808"],
        ["x", "B", "0.60000", "0.28284"],
        ["x2", "0", "0", "."],
    ]
    assert get_printed_cells(result, "DependenceEquations") == [["x2 =", "2 * x"]]


def test_a_total_rounded_to_six_decimals_is_aliased():
    data = simulate_data().select("y", a="x1", b="x2", total=pl.col("x1") + pl.col("x2")).select(pl.all().round(6))
    result = analyze_model(data, "y = a b total")
    assert [row[1] for row in get_printed_cells(result, "ParameterEstimates")] == ["1", "B", "B", "0"]
    assert get_printed_cells(result, "DependenceEquations") == [["total =", "a + b"]]
    assert "Lower `singular`" in result.log


def test_an_exact_fit_prints_no_rounding_error():
    result = analyze_model(FIVE_POINTS.with_columns(y=0.1 * pl.col("x")), "y = x", "r")
    assert get_printed_cells(result, "ParameterEstimates") == [
        ["Intercept", "1", "0", "0", ".", "."],
        ["x", "1", "0.10000", "0", "Infty", "<.0001"],
    ]
    assert {tuple(row[4:]) for row in get_printed_cells(result, "OutputStatistics")} == {("0", "0", ".", "", ".")}
    assert "The fit is exact" in get_paragraph_text(result)


def test_a_constant_dependent_has_no_r_square():
    result = analyze_model(FIVE_POINTS.with_columns(y=0.1), "y = x")
    assert get_printed_cells(result, "FitStatistics")[0] == ["Root MSE", "0", "R-Square", "."]
    assert get_printed_cells(result, "ParameterEstimates")[1] == ["x", "1", "0", "0", ".", "."]
    assert "is constant" in get_paragraph_text(result)


def test_small_numbers_are_not_an_exact_fit():
    result = analyze_model(FIVE_POINTS.with_columns(y=1e-6 * pl.col("y")), "y = x")
    assert get_printed_cells(result, "FitStatistics")[0][3] == "0.6000"
    assert get_printed_cells(result, "ParameterEstimates")[1][2:5] == ["6E-7", "2.828427E-7", "2.12"]


def test_a_row_of_weight_zero_uses_no_degree_of_freedom():
    result = analyze_model(append_row(x=6, y=99, w=0), "y = x", weight="w")
    assert [row[1] for row in get_printed_cells(result, "NObs")] == ["6", "5"]
    assert get_printed_cells(result, "ANOVA")[1][1] == "3"
    assert get_printed_cells(result, "ParameterEstimates")[1][3] == "0.28284"


def test_weighted_influence():
    rows = analyze_model(FIVE_POINTS.with_columns(w=1 / pl.col("x") ** 2), "y = x", "influence", weight="w").tables[
        "OutputStatistics"
    ]
    assert rows["HatDiagonal"].round(4).to_list() == [0.9014, 0.2045, 0.2361, 0.3015, 0.3565]
    assert rows["RStudent"].round(4).to_list() == [-3.0910, 1.4652, 0.8117, -0.8812, -0.6840]


def test_influence_of_many_rows_equals_real_deletion():
    data = simulate_data(50_000)
    rows = analyze_model(data, "y = x1 x2", "influence", plots="none").tables["OutputStatistics"]
    x, y = build_design(data, "x1", "x2"), data["y"].to_numpy()
    for row in (0, 31_234, 49_999):
        b, (sse,), *_ = np.linalg.lstsq(np.delete(x, row, 0), np.delete(y, row))
        dfbetas = (np.linalg.lstsq(x, y)[0] - b) / np.sqrt(sse / 49_996 * np.linalg.inv(x.T @ x).diagonal())
        assert rows.select("^DFB_.*$").row(row) == approx_array(dfbetas, 1e-6)


def test_criteria_have_the_definitions_of_sas():
    result = analyze_model(FIVE_POINTS, "y = x", "aic", "sbc")
    assert result.tables["FitStatistics"].select("AIC", "SBC").row(0) == pytest.approx((0.33015, -0.45097), abs=5e-6)
    assert get_printed_cells(result, "FitCriteria") == [["0.3302", "-0.45097"]]


@pytest.mark.parametrize(("last", "mean"), [(0.0625, "0.01563"), (-0.0625, "-0.01563")])
def test_a_tie_rounds_away_from_zero(last, mean):
    result = analyze_model(pl.DataFrame({"y": [0.0, 0, 0, last]}), "y =")
    assert get_printed_cells(result, "FitStatistics")[1][:2] == ["Dependent Mean", mean]


def test_a_row_without_y_is_predicted():
    row = get_printed_cells(analyze_model(append_row(x=6), "y = x", "clm", "cli"), "OutputStatistics")[-1]
    assert row == ["6", ".", "5.8000", "0.9381", "2.8146", "8.7854", "1.6751", "9.9249", "."]


def test_all_models_use_the_same_rows():
    result = analyze_model(FIVE_POINTS.with_columns(z=pl.Series([1, 0, 1, 0, None])), None, models=["y = x", "y = x z"])
    assert result.tables["NObs"]["NObsUsed"].to_list() == [4, 4]
    assert result.tables["ParameterEstimates"]["Estimate"][:2].to_numpy() == approx_array([2, 0.7])
    assert "because z is missing: _n_ = 5" in result.log


def test_a_group_of_one_row_is_not_an_error():
    groups = {"C": FIVE_POINTS[:1], "A": FIVE_POINTS, "B": FIVE_POINTS.with_columns(pl.col("y") + 10)}
    result = analyze_model(
        pl.concat(rows.with_columns(g=pl.lit(g)) for g, rows in groups.items()), "y = x", "all", by="g"
    )
    assert result.tables["ParameterEstimates"].filter(Variable="Intercept")["Estimate"].to_numpy() == approx_array(
        [2.2, 12.2, 2]
    )
    assert "WARNING: Model MODEL1, y: the sample is too small in 1 BY group (g=C)" in result.log
    assert sum("too small for this model" in getattr(block, "text", "") for block in get_blocks(result)) == 1
