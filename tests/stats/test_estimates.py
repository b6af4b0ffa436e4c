"""Estimates, their covariances and the tests on them, against statsmodels, numpy and NIST."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import procreg
from tests.reference.results import (
    analyze_model,
    approx_array,
    build_design,
    get_printed_cells,
    get_shared_path,
    simulate_data,
)

DATA = simulate_data(40)
FRAME = pd.DataFrame(DATA.to_dict(as_series=False))
SLOPES = ["x1", "x2", "x3"]
NAMES = ["Intercept", *SLOPES]
MODEL = "y = x1 x2 x3"
X, Y, W = build_design(DATA, *SLOPES), DATA["y"].to_numpy(), DATA["w"].to_numpy()
NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{n}" for n in range(1, 6))]


@pytest.mark.parametrize("name", NIST)
def test_certified_values_of_nist(name):
    directory = get_shared_path("conformance", "nist", name)
    certified = json.loads((directory / "certified.json").read_text())
    actual = procreg.analyze(directory / "job.yaml").tables["ParameterEstimates"]
    for column, key in (("Estimate", "estimates"), ("StdErr", "std_errors")):
        np.testing.assert_allclose(
            actual[column], np.array(certified[key], float), 10 ** (-7 if name == "Filip" else -12.5)
        )


@pytest.mark.parametrize("method", range(4))
def test_consistent_covariances_and_robust_tests(method):
    options = "acov", "clb", {"hccmethod": method}
    tables = analyze_model(DATA, MODEL, *options, weight="w", tests=["x1 = 2, x2 + x3 = 0", "x1 < 2.5"]).tables
    reference = sm.WLS(Y, X, W).fit(cov_type=f"HC{method}", use_t=True)
    assert tables["ACovEst"][NAMES].to_numpy() == approx_array(reference.cov_params())
    actual_columns = tables["ParameterEstimates"]["HCStdErr", "HCProbt", "HCLowerCL", "HCUpperCL"]
    assert actual_columns.to_numpy() == approx_array(
        np.column_stack([reference.bse, reference.pvalues, reference.conf_int()])
    )
    wald = reference.wald_test("x1 = 2, x2 + x3 = 0", use_f=False, scalar=True)
    assert tables["ACovTestANOVA"]["DF", "ChiSq", "ProbChiSq"].row(0) == approx_array([2, wald.statistic, wald.pvalue])
    t = (reference.params[1] - 2.5) / reference.bse[1]
    robust = tables["TestT"].filter(Method=f"HC{method} t")["tValue", "Critical", "Probt"]
    assert robust.row(0) == approx_array([t, stats.t.ppf(0.05, 36), stats.t.cdf(t, 36)])


def test_consistent_errors_are_zero_where_a_class_has_no_variance():
    data = pl.DataFrame({"c": list("ppqqqrr"), "y": [0.7, 0.7, 1.1, 2.3, 0.2, 0.3, 0.3]})
    result = analyze_model(data, "y = c", "hcc", tests=["Intercept + c_p > 0"], **{"class": "c"})
    assert [row[6] for row in get_printed_cells(result, "ParameterEstimates")[:2]] == ["0", "0"]
    assert result.tables["TestT"]["StdErr"][1] == 0


def test_a_restriction_has_the_p_value_of_its_test():
    restricted = analyze_model(DATA, MODEL, restrict="x1 + 2*x2 = 1").tables["ParameterEstimates"]
    assert restricted["Probt"][-1] == approx_array(sm.OLS(Y, X).fit().f_test("x1 + 2*x2 = 1").pvalue)
    assert restricted["Estimate"][:-1].to_numpy() == approx_array(sm.GLM(Y, X).fit_constrained("x1 + 2*x2 = 1").params)


def test_a_redundant_restriction_uses_no_df():
    tables = analyze_model(DATA, MODEL, restrict=["x1 = x2", "x2 = x3", "x1 = x3"]).tables
    assert tables["ParameterEstimates"]["DF"].to_list() == [1, 1, 1, 1, -1, -1, 0]
    assert tables["ANOVA"]["SS"][1] == approx_array(
        sm.OLS(Y, np.column_stack([X[:, 0], X[:, 1:].sum(axis=1)])).fit().ssr
    )


def test_a_restriction_on_columns_of_very_different_scales_aliases_none():
    data = DATA.with_columns(pl.col("x3") * 1e7)
    actual = analyze_model(data, MODEL, restrict="x1 + x2 + x3 = 1").tables["ParameterEstimates"]
    x = build_design(data, *SLOPES)
    free = sm.OLS(Y - x[:, 1], np.column_stack([x[:, 0], x[:, 2] - x[:, 1], (x[:, 3] - x[:, 1]) / 1e7])).fit()
    assert actual["Estimate"].gather([0, 2, 3]).to_numpy() == approx_array(free.params / [1, 1, 1e7])


def test_restricting_every_parameter_keeps_the_total_df():
    assert analyze_model(DATA, "y = x1", restrict="intercept = 40, x1 = 2").tables["ANOVA"]["DF"].to_list() == [
        -1,
        40,
        39,
    ]


@pytest.mark.parametrize(
    ("equations", "hypothesis_matrix", "transform"),
    [
        ("", np.eye(4)[1:], np.eye(3)),
        ("x1, x2", np.eye(4)[1:3], np.eye(3)),
        ("y - z, z - x4, x1 - x2, intercept", [[0, 1, -1, 0], [1, 0, 0, 0]], [[1, 0], [-1, 1], [0, -1]]),
        ("x3", [[0, 0, 0, 1]], np.eye(3)),
    ],
)
@pytest.mark.parametrize("row_count", [40, 9])
def test_multivariate_tests(equations, hypothesis_matrix, transform, row_count):
    actual = analyze_model(DATA[:row_count], "y z x4 = x1 x2 x3", mtests=[equations], weight="w").tables["MultStat"]
    root = np.sqrt(W[:row_count, None])
    model = sm.MANOVA(DATA[:row_count]["y", "z", "x4"].to_numpy() * root, X[:row_count] * root)
    reference = model.mv_test([("test", np.array(hypothesis_matrix, float), np.array(transform, float))]).results[
        "test"
    ]["stat"]
    assert actual["Value", "NumDF", "DenDF", "FValue", "ProbF"].to_numpy() == approx_array(reference, 1e-7)


def test_one_equation_gives_one_exact_f_in_the_smallest_sample():
    actual = analyze_model(DATA[:8], "y z x4 = x1 x2 x3", mtests=["x3"]).tables["MultStat"]
    assert actual["FValue", "NumDF", "DenDF"].to_numpy() == approx_array([[actual["FValue"][0], 3, 2]] * 4)


def test_descriptive_tables():
    tables = analyze_model(DATA, MODEL, "simple corr usscp xpx i", weight="w", var="z").tables
    values, names = build_design(DATA, *SLOPES, "y", "z"), [*NAMES, "y", "z"]
    crossproducts, means = values.T * W @ values, np.average(values, 0, W)
    variances = W @ (values - means) ** 2 / 39
    simple = np.column_stack([W @ values, means, W @ values**2, variances, np.sqrt(variances)])
    assert tables["SimpleStatistics"].drop("Variable").to_numpy() == approx_array(simple)
    assert tables["USSCP"][names].to_numpy() == approx_array(crossproducts)
    assert tables["CrossProducts"][names[:-1]].to_numpy() == approx_array(crossproducts[:-1, :-1])
    assert tables["Corr"][names[1:]].to_numpy() == approx_array(sm.stats.DescrStatsW(values[:, 1:], W).corrcoef)
    reference = sm.WLS(Y, X, W).fit()
    assert tables["InvXPX"]["y"].to_numpy() == approx_array([*reference.params, reference.ssr])


@pytest.mark.parametrize("centered", [False, True])
def test_weighted_collinearity(centered):
    actual = analyze_model(DATA, MODEL, "collin collinoint", weight="w").tables[
        "CollinDiagNoInt" if centered else "CollinDiag"
    ]
    x = ((X - np.average(X, 0, W))[:, 1:] if centered else X) * np.sqrt(W)[:, None]
    x /= np.linalg.norm(x, axis=0)
    values, vectors = np.linalg.eigh(x.T @ x)
    variances = (vectors**2 / values).T[::-1]
    expected = np.column_stack([values[::-1], np.sqrt(values[-1] / values[::-1]), variances / variances.sum(axis=0)])
    assert actual[["Eigenvalue", "ConditionIndex", *NAMES[centered:]]].to_numpy() == approx_array(expected)


def test_sequential_tests():
    actual = analyze_model(DATA, MODEL, "scorr1=seqtests").tables["ParameterEstimates"][1:]
    fits = [sm.OLS(Y, X[:, :size]).fit() for size in (2, 3, 4)]
    expected = [(fit.rsquared, fit.tvalues[-1] ** 2, fit.pvalues[-1]) for fit in fits]
    assert actual["CumRSquare", "TypeIFValue", "TypeIProbF"].to_numpy() == approx_array(expected)


def test_partial_data_are_residuals_on_the_other_terms():
    actual = analyze_model(DATA, MODEL, "partialdata", weight="w").tables["PartialData"]
    for index, name in enumerate(NAMES):
        for prefix, target in (("PartX_", X[:, index]), ("PartY_", Y)):
            assert actual[prefix + name].to_numpy() == approx_array(
                sm.WLS(target, np.delete(X, index, 1), W).fit().resid
            )


def test_the_rows_of_outest():
    options = "tableout covout outseb press edf aic alpha=0.1"
    actual, fit = analyze_model(DATA, MODEL, options).tables["OUTEST"], sm.OLS(Y, X).fit()
    assert actual["_TYPE_"].to_list() == ["PARMS", "STDERR", "T", "PVALUE", "L90B", "U90B", *["COV"] * 4, "SEB"]
    expected = [fit.params, fit.bse, fit.tvalues, fit.pvalues, *fit.conf_int(0.1).T, *fit.cov_params(), fit.bse]
    assert actual[NAMES].to_numpy() == approx_array(expected)
    statistics = [np.sqrt(fit.scale), fit.get_influence().ess_press, -1, 3, 4, 36, fit.rsquared]
    assert actual["_RMSE_", "_PRESS_", "y", "_IN_", "_P_", "_EDF_", "_RSQ_"].row(0) == approx_array(statistics)
    assert actual["_AIC_"][0] == approx_array(fit.aic - 40 * (1 + np.log(2 * np.pi)))
    assert "Intercept" not in analyze_model(DATA, MODEL, "noint outest").tables["OUTEST"]


@pytest.mark.parametrize("omitted", range(4))
def test_incomplete_principal_components(omitted):
    actual = analyze_model(DATA, MODEL, "outvif outseb outstb", {"pcomit": omitted}).tables["OUTEST"][2:]
    means, norms = X[:, 1:].mean(axis=0), X[:, 1:].std(axis=0) * np.sqrt(40)
    scaled = (X[:, 1:] - means) / norms
    retained = np.linalg.eigh(scaled.T @ scaled)[1][:, omitted:]
    fit = sm.OLS(Y, np.column_stack([X[:, 0], scaled @ retained])).fit()
    to_original_units = np.vstack(
        [np.append(1, -means / norms @ retained), np.column_stack([np.zeros(3), retained / norms[:, None]])]
    )
    b, errors = (
        to_original_units @ fit.params,
        np.sqrt((to_original_units @ fit.cov_params() @ to_original_units.T).diagonal()),
    )
    inflation = (errors[1:] * norms) ** 2 / fit.scale
    assert actual["_TYPE_"].to_list() == ["IPCVIF", "IPC", "IPCSEB", "IPCSTB"]
    assert actual[NAMES].to_numpy() == approx_array(
        [[np.nan, *inflation], b, errors, [0, *(b[1:] * X[:, 1:].std(0) / Y.std())]]
    )
    assert actual["_RMSE_"][1] == approx_array(np.sqrt(fit.scale))


def test_ridge_uses_all_of_a_nearly_aliased_column():
    data = DATA.with_columns(x3=pl.col("x1") + 1e-5 * pl.col("x3"))
    actual = analyze_model(data, MODEL, "ridge=0.001").tables["OUTEST"].filter(_TYPE_="RIDGE")
    centered = (x := data[SLOPES].to_numpy()) - x.mean(axis=0)
    assert actual[SLOPES].row(0) == approx_array(
        np.linalg.solve(centered.T @ centered * (1 + 0.001 * np.eye(3)), centered.T @ Y)
    )


@pytest.mark.parametrize(
    ("model", "noint", "formula"),
    [
        ("y = c x1 c*x1", False, "y ~ C(c, Treatment('q')) * x1"),
        ("y = c c*x1", False, "y ~ C(c, Treatment('q')) + C(c):x1"),
        ("y = c g c*g", False, "y ~ C(c, Treatment('q')) * C(g, Treatment('c'))"),
        ("y = c g", True, "y ~ 0 + C(c) + C(g, Treatment('c'))"),
        ("y = x1 x1*x1 x1*x2*x3", False, "y ~ x1 + I(x1**2) + x1:x2:x3"),
    ],
)
def test_classes_and_products(model, noint, formula):
    classes = [declaration for declaration in ({"c": "q"}, "g") if f" {next(iter(declaration))}" in model]
    actual = analyze_model(DATA, model, {"noint": noint}, **({"class": classes} if classes else {})).tables
    reference = smf.ols(formula, FRAME).fit()
    actual_columns = sorted(actual["ParameterEstimates"]["Estimate", "StdErr"].rows())
    assert np.array(actual_columns) == approx_array(sorted(zip(reference.params, reference.bse, strict=True)))


def test_the_comparison_of_models():
    actual = analyze_model(DATA, None, models=["y = x1", MODEL]).tables["ModelComparison"]
    fits, constant = [sm.OLS(Y, X[:, :size]).fit() for size in (2, 4)], 40 * (1 + np.log(2 * np.pi))
    expected = [(fit.df_resid, fit.rsquared_adj, fit.aic - constant, fit.bic - constant) for fit in fits]
    assert actual["ErrorDF", "Adjrsq", "AIC", "SBC"].to_numpy() == approx_array(expected)
