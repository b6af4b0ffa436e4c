"""Large or badly scaled data, where rounding error is most likely to be visible."""

import numpy as np
import polars as pl
import pytest

from tests.reference.exact import ExactFit, to_floats, to_fractions
from tests.reference.results import analyze_model, approx_array, build_design, get_printed_cells, simulate_data

LARGE = simulate_data(120_000).with_columns(pl.col("x1", "x2", "x3").round(2))


def fit_exactly(data, *regressors):
    ones = np.ones(len(data), object)
    return ExactFit(to_fractions(build_design(data, *regressors)), to_fractions(data["y"]), to_fractions(ones), ones)


@pytest.mark.parametrize("keys", [{}, {"weight": "w", "by": "g"}])
def test_a_large_exact_fit_with_an_aliased_column(keys):
    data = LARGE.with_columns(y=(0.1 * pl.col("x1") - 7.3 * pl.col("x2")).round(4), x4=(pl.col("x1") + 0.7).round(2))
    result = analyze_model(data, "y = x1 x2 x3 x4", "hcc ss1", plots="none", **keys)
    assert [row[1:4] for row in get_printed_cells(result, "ParameterEstimates")] == [
        ["B", "0", "0"],
        ["B", "0.10000", "0"],
        ["1", "-7.30000", "0"],
        ["1", "0", "0"],
        ["0", "0", "."],
    ]
    assert get_printed_cells(result, "DependenceEquations") == [["x4 =", "0.7 * Intercept + x1"]]
    assert "Lower `singular`" not in result.log


@pytest.mark.parametrize("keys", [{}, {"by": "g"}])
@pytest.mark.parametrize(("start", "noise"), [(0, 0.01), (30, 0.01), (300, 0.01), (300, 1000)])
def test_replicates_of_an_ill_conditioned_fit_have_its_exact_estimates(start, noise, keys):
    x = start + np.arange(30.0)
    y = 1e6 + x + x**2 + x**3 + noise * np.random.default_rng(3).normal(size=30)
    data = pl.DataFrame({"x1": x, "x2": x**2, "x3": x**3, "y": np.round(256 * y) / 256})
    fit = fit_exactly(data, "x1", "x2", "x3")
    replicates = pl.DataFrame({"g": np.arange(2000) % 2}).join(data, how="cross")
    estimates = analyze_model(replicates, "y = x1 x2 x3", plots="none", **keys).tables["ParameterEstimates"]["Estimate"]
    for group_estimates in estimates.to_numpy().reshape(-1, 4):
        assert group_estimates == approx_array(fit.estimates, 1e-12)


def test_large_constant_columns_have_zero_variance():
    result = analyze_model(LARGE.with_columns(y=0.1, x2=1e6 / 3), "y = x1 x2", "simple", weight="w", plots="none")
    assert result.tables["SimpleStatistics"]["Variance"].to_list()[2:] == [0, 0]
    assert result.tables["ANOVA"]["SS"].to_list() == [0, 0, 0]
    assert result.tables["ParameterEstimates"]["DF"].to_list() == [1, 1, 0]


def test_timestamp_offsets_lose_no_printed_digit():
    data = simulate_data().with_columns(t=1.7e9 + pl.int_range(30), y=(pl.col("y") * 64).round() / 64 + 1e9)
    tables = analyze_model(data, "y = t d", "influence").tables
    fit = fit_exactly(data, "t", "d")
    errors = np.sqrt(to_floats(fit.inverse.diagonal()) * fit.mse)
    assert tables["ParameterEstimates"]["Estimate"].to_numpy() == approx_array(fit.estimates, 1e-12)
    assert tables["ParameterEstimates"]["StdErr"].to_numpy() == approx_array(errors, 1e-8)
    assert tables["OutputStatistics"]["HatDiagonal"].to_numpy() == approx_array(fit.leverage, 1e-6)
    assert tables["OutputStatistics"]["Residual"].to_numpy() == pytest.approx(to_floats(fit.residuals), abs=1e-6)


@pytest.mark.parametrize("magnitude", [1e3, 1e6])
def test_a_gross_outlier_has_the_rstudent_of_its_refit(magnitude):
    data = simulate_data().with_columns(pl.col("y").round(2) + magnitude * (pl.int_range(30) == 4))
    fit = fit_exactly(data, "x1")
    expected = to_floats(fit.residuals[4]) / np.sqrt(fit.delete_row(4).mse * to_floats(1 - fit.leverage[4]))
    assert analyze_model(data, "y = x1", "influence").tables["OutputStatistics"]["RStudent"][4] == approx_array(
        expected, 1e-6
    )


@pytest.mark.parametrize("magnitude", [1e3, 1e6])
def test_an_extreme_regressor_value_keeps_its_residual_and_influence(magnitude):
    data = simulate_data().with_columns(pl.col("x1").round(2) + magnitude * (pl.int_range(30) == 4))
    fit = fit_exactly(data, "x1")
    expected = to_floats(fit.residuals[4]) / np.sqrt(fit.mse * to_floats(1 - fit.leverage[4]))
    assert analyze_model(data, "y = x1", "r").tables["OutputStatistics"]["StudentResidual"][4] == approx_array(
        expected, 1e-5
    )
