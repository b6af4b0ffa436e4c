"""`cluster` and `neweywest` against statsmodels, on simulated panels."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats

import procreg
from tests.reference.results import (
    analyze_model,
    approx_array,
    assert_same_tables,
    build_design,
    get_paragraph_text,
    get_printed_cells,
    simulate_panel,
)

DATA = simulate_panel()
MODEL = "y = x1 x2"
NAMES = ["Intercept", "x1", "x2"]
ESTIMATORS = {
    "Clustered by firm": {"cluster": "firm"},
    "Clustered by firm and year": {"cluster": ["firm", "year"]},
    "Newey-West (lag 0)": {"neweywest": 0},
    "Newey-West (lag 3)": {"neweywest": 3},
}


def fit_reference(data, options, x, weight=1.0):
    model = sm.WLS(data["y"].to_numpy(), x, weight)
    if "neweywest" in options:
        return model.fit(cov_type="HAC", cov_kwds={"maxlags": options["neweywest"], "use_correction": True}, use_t=True)
    clusters = data.select(pl.col(options["cluster"]).rank("dense").cast(pl.Int64)).to_numpy().squeeze()
    return model.fit(cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True)


@pytest.mark.parametrize("method", ESTIMATORS)
@pytest.mark.parametrize("variant", ["weight", "noint", "by and freq"])
def test_covariances_limits_and_tests_match_statsmodels(method, variant):
    options, names = ESTIMATORS[method], NAMES[variant == "noint" :]
    keys = {"weight": {"weight": "w"}, "noint": {}, "by and freq": {"by": "g", "freq": "f", "weight": "w"}}[variant]
    tests = ["x1 = 1, x2 = 0", "x1 > 0.9"]
    result = analyze_model(DATA, MODEL, "acov clb", options, {"noint": variant == "noint"}, tests=tests, **keys)
    for rows in DATA.partition_by("g") if "by" in keys else [DATA]:
        tables = {
            name: table.filter(g=rows["g"][0]) if "by" in keys else table for name, table in result.tables.items()
        }
        if "freq" in keys:
            rows = rows[np.repeat(np.arange(len(rows)), rows["f"])]
        x = build_design(rows, "x1", "x2")[:, -len(names) :]
        reference = fit_reference(rows, options, x, rows["w"].to_numpy() if keys else 1.0)
        assert tables["ACovEst"][names].to_numpy() == approx_array(reference.cov_params())
        actual = tables["ParameterEstimates"]["HCStdErr", "HCtValue", "HCProbt", "HCLowerCL", "HCUpperCL"]
        expected = [reference.bse, reference.tvalues, reference.pvalues, reference.conf_int()]
        assert actual.to_numpy() == approx_array(np.column_stack(expected))
        assert set(tables["ParameterEstimates"]["CovarianceMethod"]) == {method}
        wald = reference.wald_test("x1 = 1, x2 = 0", use_f=False, scalar=True)
        assert tables["ACovTestANOVA"]["ChiSq", "ProbChiSq"].row(0) == approx_array([wald.statistic, wald.pvalue])
        t_value, df = (reference.params[-2] - 0.9) / reference.bse[-2], getattr(reference, "df_resid_inference", None)
        df = df or reference.df_resid
        one_sided = tables["TestT"].filter(Method=f"{method} t")["tValue", "DF", "Probt"]
        assert one_sided.row(0) == approx_array([t_value, df, stats.t.sf(t_value, df)])


@pytest.mark.parametrize("options", ESTIMATORS.values(), ids=ESTIMATORS)
def test_classes_and_aliased_columns_leave_the_covariance_of_the_others(options):
    data = DATA.with_columns(total=pl.col("x1") + pl.col("x2"), is_p=(pl.col("c") == "p").cast(pl.Float64))
    actual = analyze_model(data, "y = x1 x2 total c", options, **{"class": "c"}).tables["ParameterEstimates"]
    reference = fit_reference(data, options, build_design(data, "x1", "x2", "is_p"))
    assert actual["HCStdErr"].to_numpy() == approx_array(np.insert(reference.bse, 3, np.nan))


@pytest.mark.parametrize(("method", "options"), [*ESTIMATORS.items(), ("HC0", "hcc")])
def test_interpret_states_the_robust_p_values_and_names_their_method(method, options):
    result = analyze_model(DATA, MODEL, "interpret", options, tests={"joint": "x1 = 1, x2 = 0"})
    sentences = dict(get_printed_cells(result, "Interpretation"))
    assert f"({method}, p = {result.tables['ACovTestANOVA']['ProbChiSq'][0]:.4f})" in sentences["Test joint"]
    assert f"({method}, 95% limits" in sentences["x2"]
    assert f"p = {result.tables['ParameterEstimates']['HCProbt'][2]:.4f}" in sentences["x2"]


@pytest.mark.parametrize("missing", [None, "NA", "."])
def test_a_row_without_a_cluster_is_excluded_and_counted(missing):
    data = DATA.cast({"year": pl.String})
    result = analyze_model(data.with_columns(data["year"].scatter([3, 9], missing)), MODEL, "cluster=year")
    expected = analyze_model(DATA.with_row_index().filter(~pl.col("index").is_in([3, 9])), MODEL, "cluster=year")
    assert_same_tables(*({"estimates": run.tables["ParameterEstimates"]} for run in (result, expected)))
    assert result.tables["NObs"]["NObsMiss"].to_list() == [2]
    assert "2 rows left out of the fit because year is missing: _n_ = 4, 10" in result.log


def test_few_clusters_give_a_warning():
    assert "year has only 12 clusters" in analyze_model(DATA, MODEL, "cluster=year").log
    assert "WARNING" not in analyze_model(DATA, MODEL, "cluster=firm").log


def test_one_cluster_is_an_error_unless_another_by_group_has_more():
    with pytest.raises(procreg.JobError, match="at least 2 clusters, and g has one value in each BY group"):
        analyze_model(DATA, MODEL, "cluster=g", by="g")
    derive = {"unit": "case when g = 'a' then 0 else year end"}
    result = analyze_model(DATA, MODEL, {"cluster": ["unit", "firm"]}, by="g", derive=derive)
    assert result.tables["ParameterEstimates"]["HCStdErr"].is_null().to_list() == [True] * 3 + [False] * 3
    assert "unit has one cluster in 1 BY group (g=a)" in result.log


def test_negative_eigenvalues_of_a_two_way_covariance_are_set_to_zero():
    options = {"cluster": ["c", "g"]}
    result = analyze_model(DATA, MODEL, "acov", options)
    eigenvalues, eigenvectors = np.linalg.eigh(
        fit_reference(DATA, options, build_design(DATA, "x1", "x2")).cov_params()
    )
    assert eigenvalues[0] < 0
    expected = eigenvectors * np.maximum(eigenvalues, 0) @ eigenvectors.T
    assert result.tables["ACovEst"][NAMES].to_numpy() == approx_array(expected)
    assert "not positive semidefinite" in result.log
    assert "negative eigenvalues" in get_paragraph_text(result)


def test_the_indicators_of_the_clusters_themselves_have_no_clustered_variance():
    estimates = analyze_model(DATA, "y = c", "cluster=c", **{"class": "c"}).tables["ParameterEstimates"]
    assert estimates["HCStdErr"].to_list() == [0, 0]


def test_newey_west_does_not_expand_large_frequencies():
    """With runs far longer than the lag, each autocovariance is the variance, and the weights sum to lag + 1."""
    data = DATA.with_columns(pl.col("f") * 10**9)
    long_run, short_run = (
        analyze_model(data, MODEL, {"neweywest": lag}, freq="f").tables["ParameterEstimates"]["HCStdErr"]
        for lag in (3, 0)
    )
    assert long_run.to_numpy() == approx_array(2 * short_run, 1e-7)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("hcc cluster=firm", "hcc needs a model without `cluster`"),
        ("hcc neweywest=0", "hcc needs a model without `neweywest`"),
        ("cluster=firm neweywest=2", "neweywest needs a model without `cluster`"),
        ("cluster=firm spec hccmethod=3", "hccmethod needs a model without `cluster`"),
        ({"cluster": ["firm", "year", "g"]}, "one or two variables, not 3"),
        ({"cluster": ["firm", "FIRM"]}, "'firm' is in this list twice"),
        ("cluster=frim", "no column 'frim'. Did you mean 'firm'"),
        ("neweywest", "write `neweywest: VALUE`"),
    ],
)
def test_invalid_options_are_rejected_with_the_reason(options, reason):
    with pytest.raises(procreg.JobError, match=reason):
        analyze_model(DATA, MODEL, options)
