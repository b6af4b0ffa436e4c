"""Tests of the assumptions, transformations, t tests and predictions, against scipy and statsmodels."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

from tests.reference.results import analyze_model, approx_array, build_design, get_printed_cells, simulate_data

DATA = simulate_data(40)
X, Y, W = build_design(DATA, "x1", "x3"), DATA["y"].to_numpy(), DATA["w"].to_numpy()


@pytest.mark.parametrize("row_count", [40, 5001])
def test_assumptions(row_count):
    data = simulate_data(row_count)
    actual = analyze_model(data, "y = x1 x3", "assumptions").tables["AssumptionTests"]
    residuals = sm.OLS(data["y"].to_numpy(), x := build_design(data, "x1", "x3")).fit().resid
    normality = stats.shapiro(residuals) if row_count <= 5000 else stats.jarque_bera(residuals)
    expected = [tuple(normality), sm.stats.het_breuschpagan(residuals, x)[:2]]
    assert actual["Statistic", "Prob"].to_numpy() == approx_array(expected, 1e-7)


def test_weighted_durbin_watson_p_values_against_simulation():
    actual = analyze_model(DATA, "y = x1 x3", "dwprob", weight="w").tables["DWStatistic"]
    x, errors = X * np.sqrt(W)[:, None], np.random.default_rng(1).normal(size=(100_000, 40))
    simulated_d = sm.stats.durbin_watson(errors - errors @ x @ np.linalg.pinv(x), axis=1)
    assert actual["ProbLT"][0] == pytest.approx((simulated_d < actual["DW"][0]).mean(), abs=0.006)


def test_box_cox_and_the_inverse_response():
    y = np.exp(Y / 12)
    actual = analyze_model(DATA.with_columns(y=y), "y = x1 x3", "transform", weight="w").tables["Transformations"]
    predicted = sm.WLS(y, X, W).fit().fittedvalues

    def compute_likelihood(power):
        return -20 * np.log(sm.WLS(stats.boxcox(y, power), X, W).fit().ssr / 40) + (power - 1) * np.log(y).sum()

    def compute_rss(power):
        return sm.WLS(predicted, sm.add_constant(stats.boxcox(y, power)), W).fit().ssr

    best = [
        optimize.minimize_scalar(cost, (-1, 1), tol=1e-10).x for cost in (compute_rss, lambda p: -compute_likelihood(p))
    ]
    assert actual["Lambda"].to_list() == pytest.approx([1, 0.5, 0, *best], abs=2e-6)
    assert actual["LogLikelihood"].to_numpy() == approx_array([compute_likelihood(power) for power in actual["Lambda"]])
    assert actual["InverseResponseRSS"].to_numpy() == approx_array([compute_rss(power) for power in actual["Lambda"]])
    deviances = [
        2 * (compute_likelihood(best[1]) - compute_likelihood(limit)) for limit in actual["LowerCL", "UpperCL"].row(-1)
    ]
    assert deviances == approx_array([stats.chi2.ppf(0.95, 1)] * 2, 1e-6)


def test_a_power_outside_the_search_range_is_clipped():
    data = DATA.with_columns(y=(pl.col("x1") + pl.col("w") / 9) ** 0.1)
    assert analyze_model(data, "y = x1", "transform").tables["Transformations"]["Lambda"][3:].to_list() == [5, 5]


@pytest.mark.parametrize(("keys", "first"), [({}, 1), ({"class": "d"}, 0), ({"class": [{"d": 0}]}, 1)])
def test_two_sample_tests_with_frequencies(keys, first):
    tables = analyze_model(DATA, "y = d", "ttest", freq="f", **keys).tables
    samples = [np.repeat(rows["y"], rows["f"]) for rows in (DATA.filter(d=first), DATA.filter(d=1 - first))]
    for actual, equal in zip(
        tables["TTests"]["tValue", "Probt", "DF", "LowerCL", "UpperCL"].rows(), (True, False), strict=True
    ):
        reference = stats.ttest_ind(*samples, equal_var=equal)
        assert actual == approx_array(
            [reference.statistic, reference.pvalue, reference.df, *reference.confidence_interval()]
        )
    assert tables["TTests"]["Difference"][0] == approx_array(tables["ParameterEstimates"]["Estimate"][1])
    assert tables["TTestGroups"]["StdErr"].to_numpy() == approx_array([stats.sem(sample) for sample in samples[::-1]])


def test_predictions_take_the_weight_of_a_new_row_and_mark_extrapolation():
    corner = {"x1": DATA["x1"].max(), "x3": DATA["x3"].min()}  # inside both ranges, and far from every row
    new_rows = [{"x1": 5, "x3": 0, "w": 4}, {"x1": 50, "x3": 0, "w": 1}, corner | {"w": 0.5}]
    actual = analyze_model(DATA, "y = x1 x3", weight="w", predict=new_rows).tables["Predictions"]
    rows = pl.DataFrame(new_rows)
    fit = sm.WLS(Y, X, W).fit()
    reference = [fit.get_prediction(build_design(row, "x1", "x3"), weights=row["w"][0]) for row in rows.iter_slices(1)]
    actual_columns = actual["PredictedValue", "StdErrMeanPredict", "LowerCLMean", "UpperCLMean", "LowerCL", "UpperCL"]
    assert actual_columns.to_numpy() == approx_array(
        np.vstack([prediction.summary_frame() for prediction in reference])
    )
    assert actual["Extrapolation"].to_list() == ["no", "yes", "yes"]


def test_rows_to_predict_use_the_fit_of_their_by_group():
    new_rows = [{"g": "c", "x1": 4}, {"g": "a", "x1": 6}]
    actual = analyze_model(DATA, "y = x1", by="g", predict=new_rows).tables["Predictions"]
    coefficients = [np.polyfit(*DATA.filter(g=group)["x1", "y"], 1) for group in "ac"]
    assert actual["PredictedValue"].to_numpy() == approx_array(
        [np.polyval(coefficients[0], 6), np.polyval(coefficients[1], 4)]
    )


def test_a_weighted_refit_is_the_fit_of_the_other_rows():
    data = pl.concat([DATA, DATA[:1].with_columns(x1=12.0, y=20.0, w=2.0)])
    tables = analyze_model(data, "y = x1 x3", "refit", weight="w").tables
    assert tables["Flags"].filter(Leverage="bad")["Observation"].to_list() == [41]
    reference = sm.WLS(Y, X, W).fit()
    assert tables["RefitEstimates"]["Estimate", "StdErr"].to_numpy() == approx_array(
        np.column_stack([reference.params, reference.bse])
    )


def test_interpretation_matches_the_tables():
    data = pl.DataFrame({"x": [1, 2, 3, 4, 5], "y": [-2, -4, -5, -4, -5]})
    assert dict(
        get_printed_cells(analyze_model(data, "y = x", "interpret", tests={"falls": "x < 0"}), "Interpretation")
    ) == {
        "Equation": "Predicted y = -2.2 - 0.6 * x",
        "Correlation": "Pearson's r between x and y is -0.7746.",
        "x": "Where x is 1 higher, predicted y is 0.6 lower (95% limits -1.50013 to 0.30013, p = 0.1240).",
        "R-Square": "The model accounts for 60.00% of the variation of y about its mean.",
        "Test falls": "At the 5% level there is not enough evidence that x < 0 (p = 0.0620).",
    }


def test_slopes_of_functionally_dependent_terms_are_not_interpreted_alone():
    keys = {"class": "c", "derive": {"square": "x1 * x1"}}
    statements = dict(
        get_printed_cells(analyze_model(DATA, "y = x1 square x2 x3 x2*x3 c", "interpret", **keys), "Interpretation")
    )
    assert [name for name, text in statements.items() if "Read it with" in text] == [
        "x1",
        "square",
        "x2",
        "x3",
        "x2*x3",
    ]
    assert statements["c_p"].startswith("Where c is p and not r, predicted y is")
