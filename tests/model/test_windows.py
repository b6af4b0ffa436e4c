"""`window` against a separate fit of each window's rows, on simulated panels."""

import json

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

import procreg
from procreg.document.figure import Band, Curve
from procreg.listing import windows as window_listing
from procreg.stats import distributions, refine
from tests.reference.exact import ExactFit, to_floats, to_fractions
from tests.reference.results import (
    analyze_model,
    approx_array,
    assert_same_tables,
    build_design,
    get_figures,
    get_layers,
    get_paragraph_text,
    simulate_panel,
)

PANEL = simulate_panel()
DATA = PANEL.filter((pl.col("g") == "a") | ~pl.col("year").is_in([2004, 2005])).sample(fraction=1, shuffle=True, seed=1)
DATA = DATA.with_columns(
    y=pl.when((pl.col("g") == "a") | (pl.col("year") != 2008)).then("y"), w=DATA["w"].clone().scatter([5, 6], 0)
)
SERIES = PANEL[:60].with_columns(pl.col("x1", "y").round(2), t=pl.int_range(60))


@pytest.mark.parametrize(
    ("model", "options", "keys"),
    [
        ("y z = x1 x2", "clb stb vif ss1 covb aic simple corr", {"tests": ["x1 = x2"], "mtests": [""]}),
        ("y = x1 x2", "noint", {"weight": "w", "freq": "f"}),
        ("y = x1 c total x2", "outest", {"class": "c", "derive": {"total": "x1 + x2"}}),
        ("y = x1 x2 z", "selection=stepwise", {"weight": "w"}),
        ("y = x1 x2", "clb", {"restrict": "x1 + x2 = 1"}),
    ],
)
def test_each_window_equals_a_separate_fit(model, options, keys, monkeypatch):
    """The reference is one BY group for each window, and tests/model/test_identities.py equates those with jobs."""
    windows = [
        rows.with_columns(WindowEnd=pl.lit(end, pl.Int64))
        for group, end in DATA["g", "year"].unique().rows()
        if len(rows := DATA.filter(pl.col("year").is_between(end - 2, end), g=group))
    ]
    expected = analyze_model(pl.concat(windows), model, options, by=["g", "WindowEnd"], plots="none", **keys).tables
    monkeypatch.setattr(window_listing, "BATCH_ROWS", 50)
    monkeypatch.setattr(refine, "BATCH_CELLS", 300)
    monkeypatch.setattr(distributions, "BATCH_GROUPS", 12)
    window = {"order": "year", "size": 3, "min_rows": 1}
    actual = dict(analyze_model(DATA, model, options, by="g", window=window, **keys).tables)
    del actual["WindowSummary"]
    actual = {name: table.sort("g", "WindowEnd", maintain_order=True) for name, table in actual.items()}
    assert_same_tables(actual, {name: table[actual[name].columns] for name, table in expected.items()})


def get_window_ends(data, **window):
    result = analyze_model(data, "y = x1", window={"order": "t"} | window)
    return result.tables["NObs"]["WindowEnd"].to_list()


def test_min_rows_defaults_to_size_and_counts_usable_observations():
    data = SERIES[:8].with_columns(SERIES["y"][:8].clone().scatter(5, None))
    assert get_window_ends(data, size=4) == [3, 4]
    assert get_window_ends(data, size=4, min_rows=3) == [2, 3, 4, 5, 6, 7]
    assert get_window_ends(data, size=10**9, min_rows=7) == [7]


@pytest.mark.parametrize(
    "periods",
    [
        ["8", "9", "10", "11"],
        ["30/11/2020", "31/12/2020", "31/01/2021", "28/02/2021"],
        ["2020m9", "2020m10", "2020m11", "2021m1"],
        ["2020-09", "2020-10", "2020-11", "2021-01"],
        ["2020Q3", "2020Q4", "2021Q1", "2021Q2"],
        ["T08", "T09", "T10", "T11"],
    ],
)
def test_periods_in_text_are_ordered_in_time(periods):
    data = SERIES[:5].with_columns(t=pl.Series([*periods, None])).reverse()
    assert get_window_ends(data, size=3, min_rows=1) == periods


@pytest.mark.parametrize("periods", [["May", "June", "July"], ["Q4 2020", "Q1 2021", "Q2 2021"]])
def test_periods_without_a_known_order_are_rejected(periods):
    with pytest.raises(procreg.DataError, match="cannot put values such as"):
        get_window_ends(SERIES[:3].with_columns(t=pl.Series(periods)), size=2)


@pytest.mark.parametrize("size", [8, 70])
@pytest.mark.parametrize("disturbance", ["offset", "huge value"])
def test_offsets_and_departed_huge_values_cost_no_accuracy(disturbance, size):
    data = PANEL[: 2 * size + 9].with_columns((pl.col("x1", "y") * 64).round() / 64, t=pl.int_range(2 * size + 9))
    if disturbance == "offset":
        data = data.with_columns(pl.col("x1", "y") + 2**30)
    else:
        data = data.with_columns(pl.col("x1", "y") + 1e18 * pl.col("t").is_in([0, 3, 2 * size + 8]))
    estimates = analyze_model(data, "y = x1", window={"order": "t", "size": size}).tables["ParameterEstimates"]
    for end in (size + 3, 2 * size - 1, 2 * size, 2 * size + 7):
        rows, ones = data[end - size + 1 : end + 1], np.ones(size, object)
        fit = ExactFit(to_fractions(build_design(rows, "x1")), to_fractions(rows["y"]), to_fractions(ones), ones)
        standard_errors = np.sqrt(to_floats(fit.inverse.diagonal()) * fit.mse)
        actual = estimates.filter(WindowEnd=end)["Estimate", "StdErr"].to_numpy()
        assert actual == approx_array(np.column_stack([to_floats(fit.estimates), standard_errors]), 1e-11)


def test_the_listing_summarizes_and_plots_every_window():
    data = SERIES.with_columns(step=(pl.col("t") >= 30).cast(pl.Float64))
    result = analyze_model(data, "y = x1 step", "alpha=0.1", window={"order": "t", "size": 20})
    fits = [
        sm.OLS(rows["y"].to_numpy(), build_design(rows, "x1", *["step"] * (rows["step"].n_unique() - 1))).fit()
        for rows in (data[start : start + 20] for start in range(41))
    ]
    slopes, limits = np.array([fit.params[1] for fit in fits]), np.array([fit.conf_int(0.1)[1] for fit in fits])
    summary = result.tables["WindowSummary"].drop("Model", "Dependent", "Variable")
    statistics = [slopes.mean(), slopes.std(ddof=1), slopes.min(), slopes.max(), slopes[-1], fits[-1].bse[1]]
    assert summary.row(1) == approx_array([41, *statistics])
    assert summary["Windows"][2] == 19
    assert "41 windows of 20 periods of t, with at least 20 observations, ending from 19 to 59" in get_paragraph_text(
        result
    )
    assert "not full rank in 22 windows (t=19;" in result.log
    (figure,) = get_figures(result)
    assert [plot.heading for plot in figure.cells] == ["Intercept", "x1", "step"]
    (curve,), (band,) = get_layers(figure.cells[1], Curve), get_layers(figure.cells[1], Band)
    assert [figure.cells[1].x_tick_labels[int(x)] for x in curve.x] == list(map(str, range(19, 60)))
    assert np.column_stack([curve.y, band.lower, band.upper]) == approx_array(np.column_stack([slopes, limits]))
    assert np.isfinite(get_layers(figure.cells[2], Curve)[0].y).sum() == 19


def test_checks_see_every_window_and_results_json_only_the_summary(tmp_path):
    checks = {"size": {"table": "NObs", "require": "NObsUsed > 0", "where": "WindowEnd = 2008"}}
    window = {"order": "year", "size": 1, "min_rows": 5}
    job = {"name": "rolling", "model": "y = x1", "by": "g", "window": window, "checks": checks}
    result = procreg.run(job, data=DATA, out=tmp_path, formats=["text"], plots=False)
    assert result.tables["Checks"]["g", "Result"].rows() == [("b", "FAIL"), ("a", "pass")]
    assert json.loads((result.folder / "results.json").read_text())["tables"].keys() == {"Checks", "WindowSummary"}
    assert len(pl.read_csv(result.folder / "tables/FitStatistics.csv")) == 12 + 9


@pytest.mark.parametrize(
    ("options", "keys", "reason"),
    [
        ("hcc", {}, "hcc needs a job without `window`"),
        ("neweywest=2", {}, "neweywest needs a job without `window`"),
        ("absorb=firm", {}, "absorb needs a job without `window`"),
        ("clb", {"plots": "fit"}, "fit needs a job without `window`"),
        ("clb", {"predict": [{"x1": 1}]}, "`predict` needs one fit"),
        ("clb", {"window": {"order": "t", "size": 61}}, "no window has 61 observations; the largest has 60"),
    ],
)
def test_what_needs_a_single_fit_is_rejected_with_the_reason(options, keys, reason):
    with pytest.raises(procreg.JobError, match=reason):
        analyze_model(SERIES, "y = x1", options, **{"window": {"order": "t", "size": 20}} | keys)
