"""`stability` against statsmodels' analysis of covariance, solved by root finding. All data is simulated."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

import procreg

BATCHES = np.repeat([0, 1, 2], [7, 6, 5])
TIMES = np.array([0, 3, 6, 9, 12, 18, 24, 0, 3, 6, 9, 12, 18, 1, 3, 6, 12, 24], float)
NOISE = 0.3 * np.random.default_rng(5).normal(size=len(TIMES))
STUDIES = {
    "CICS": 100 - 0.2 * TIMES + NOISE,
    "DICS": 100 - 0.2 * TIMES + NOISE - np.array([0, 2, 1])[BATCHES],
    "DIDS": 100 - np.array([0.2, 0.1, 0.3])[BATCHES] * TIMES + NOISE,
}


def build_columns(y, **other_columns):
    return {"x": TIMES, "y": y, "lot": np.array(["A", "B", "C"])[BATCHES], **other_columns}


def build_design(pooling_model, batches, times):
    indicators, times = np.eye(3)[batches], np.asarray(times, float)[:, None]
    intercepts = np.ones_like(times) if pooling_model == "CICS" else indicators
    return np.hstack([intercepts, indicators * times if pooling_model == "DIDS" else times])


def predict_limits(fit, pooling_model, batch, times, alpha):
    return fit.get_prediction(build_design(pooling_model, [batch] * len(times), times)).conf_int(alpha=alpha)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("sides", ["lower", "upper", "both"])
@pytest.mark.parametrize("pooling_model", STUDIES)
def test_tests_and_shelf_life_match_statsmodels(analyze, pooling_model, sides, is_weighted):
    y, weights = STUDIES[pooling_model], 1 / (1 + TIMES / 50 * is_weighted)
    fits = {name: sm.WLS(y, build_design(name, BATCHES, TIMES), weights).fit() for name in STUDIES}
    f_values = np.array([fits["DICS"].ssr - fits["DIDS"].ssr, fits["CICS"].ssr - fits["DICS"].ssr]) / 2
    f_values /= fits["DIDS"].scale

    def get_margin(time, batch):
        return (
            predict_limits(fits[pooling_model], pooling_model, batch, [time], 0.05 if sides == "both" else 0.1)[0, 0]
            - 95
        )

    crossing_times = [optimize.brentq(get_margin, 0, 200, (batch,)) for batch in range(3)]
    limits = {"lower": {"lower": 95}, "upper": {"upper": -95}, "both": {"lower": 95, "upper": 110}}[sides]
    columns = build_columns(-y if sides == "upper" else y, w=weights)
    weight_keys = {"weight": "w"} if is_weighted else {}
    tables = analyze(columns, options={"stability": {"batch": "lot", **limits}}, **weight_keys).tables
    assert tables["Poolability"].select("Source", "DF", "FValue", "ProbF").rows() == [
        pytest.approx((source, 2, f_value, stats.f.sf(f_value, 2, 12)))
        for source, f_value in zip(["Slopes", "Intercepts"], f_values, strict=True)
    ]
    assert tables["BatchEstimates"]["ShelfLife"].to_list() == pytest.approx(crossing_times)
    limiting_batch = None if pooling_model == "CICS" else "ABC"[np.argmin(crossing_times)]
    assert tables["ShelfLife"].select("PoolingModel", "ShelfLife", "LimitingBatch", "LimitingSide").rows() == [
        pytest.approx((pooling_model, min(crossing_times), limiting_batch, "upper" if sides == "upper" else "lower"))
    ]


def test_by_groups_equal_separate_jobs(analyze):
    frames = [pl.DataFrame(build_columns(y, study=name)) for name, y in STUDIES.items()]
    empty = pl.DataFrame(build_columns(TIMES * np.nan, study="A"))
    options = {"stability": {"batch": "lot", "lower": 95}}
    tables = analyze(pl.concat([*frames, empty]).sort("x", "lot"), by="study", options=options).tables
    for name in ("Poolability", "BatchEstimates", "ShelfLife"):
        expected = [*analyze(frame, options=options).tables[name].rows() for frame in frames]
        assert tables[name].drop("study").rows() == [pytest.approx(row) for row in expected]


def test_pool_alpha_decides_the_model(analyze):
    options = {"stability": {"batch": "lot", "lower": 95, "pool_alpha": 0.999}}
    assert analyze(build_columns(STUDIES["CICS"]), options=options).tables["ShelfLife"]["PoolingModel"][0] == "DIDS"


@pytest.mark.parametrize(("batch_key", "limiting_batch"), [({}, None), ({"batch": "lot"}, "A")])
def test_a_single_batch_has_no_poolability_test(analyze, batch_key, limiting_batch):
    y = STUDIES["CICS"]
    tables = analyze(build_columns(y), where="lot = 'A'", options={"stability": {"lower": 96, **batch_key}}).tables
    fit = sm.OLS(y[:7], sm.add_constant(TIMES[:7])).fit()
    expected = optimize.brentq(lambda time: predict_limits(fit, "CICS", 0, [time], 0.1)[0, 0] - 96, 0, 99)
    assert tables["Poolability"].is_empty()
    assert tables["ShelfLife"].select("ShelfLife", "LimitingBatch", "Extrapolation", "Note").rows() == [
        pytest.approx((expected, limiting_batch, "no", None))
    ]


@pytest.mark.parametrize(
    ("limits", "shelf_life", "extrapolation", "note"),
    [
        ({"upper": 105}, np.inf, "yes", "The limit is never reached"),
        ({"upper": 99}, 0, "no", "Outside the specification at time 0"),
        ({"lower": 101}, 0, "no", "Outside the specification at time 0"),
        ({"lower": 90}, 50, "yes", "Beyond the observed times"),
    ],
)
def test_an_irregular_shelf_life_is_explained(analyze, list_figures, limits, shelf_life, extrapolation, note):
    result = analyze(build_columns(100 - 0.2 * TIMES), options={"stability": {"batch": "lot", **limits}})
    assert result.tables["ShelfLife"].select("PoolingModel", "ShelfLife", "Extrapolation", "Note").rows() == [
        pytest.approx(("CICS", shelf_life, extrapolation, note))
    ]
    assert len(list_figures(result, "StabilityPlot")) == 1


def test_the_limit_of_a_slightly_rising_line_still_meets_a_lower_bound(analyze):
    fit = sm.OLS(NOISE, sm.add_constant(TIMES)).fit()
    y = 100 + NOISE + (fit.bse[1] - fit.params[1]) * TIMES  # its slope has t = 1
    fit = sm.OLS(y, sm.add_constant(TIMES)).fit()
    expected = optimize.brentq(lambda time: predict_limits(fit, "CICS", 0, [time], 0.1)[0, 0] - 99, 0, 1e4)
    table = analyze(build_columns(y), options={"stability": {"lower": 99}}).tables["ShelfLife"]
    assert table["ShelfLife"][0] == pytest.approx(expected)


def test_a_batch_with_one_time_needs_a_common_slope(analyze):
    options = {"stability": {"batch": "lot", "lower": 95, "pool_alpha": 0.01}}
    job_keys = {"where": "lot <> 'B' or x = 0", "options": options}
    tables = analyze(build_columns(STUDIES["DICS"]), **job_keys).tables
    assert tables["Poolability"]["DF"].to_list() == [1, 2]
    assert tables["ShelfLife"].select("PoolingModel", "LimitingBatch").row(0) == ("DICS", "B")
    result = analyze(build_columns(STUDIES["DIDS"]), **job_keys)
    assert result.tables["ShelfLife"]["ShelfLife"].to_list() == [None]
    assert "a batch has only one value of x" in result.log


def test_a_row_without_a_batch_is_an_error_with_a_fix(analyze):
    columns, options = build_columns(STUDIES["CICS"]), {"stability": {"batch": "lot", "lower": 95}}
    columns["lot"] = [None if index == 4 else name for index, name in enumerate(columns["lot"].tolist())]
    with pytest.raises(procreg.DataError, match=r"""_n_ = 5.*`where: '"lot" is not null'`"""):
        analyze(columns, options=options)
    assert analyze(columns, options=options, where='"lot" is not null').tables["BatchEstimates"]["N"].sum() == 17


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["stability"], "lower, upper"),
        ({"stability": {"batch": "lot"}}, "needs a specification limit"),
        ({"stability": {"lower": 5, "upper": 5}}, "must be less than upper"),
        ({"stability": {"lower": 5, "batch": "lots"}}, "no column 'lots'"),
        ({"stability": {"lower": 5}, "noint": True}, "with an intercept"),
    ],
)
def test_an_invalid_option_is_refused(analyze, options, message):
    with pytest.raises(procreg.JobError, match=message):
        analyze(build_columns(STUDIES["CICS"]), options=options)


def test_the_plot_shows_each_batch_with_its_limit_and_crossing(analyze, list_figures):
    y = STUDIES["DIDS"]
    fit = sm.OLS(y, build_design("DIDS", BATCHES, TIMES)).fit()
    result = analyze(build_columns(y), options={"stability": {"batch": "lot", "lower": 95}})
    (figure,) = list_figures(result, "StabilityPlot")
    assert [plot.heading[0] for plot in figure.cells[0].plots] == ["A", "B", "C"]
    for batch, plot in enumerate(figure.cells[0].plots):
        points, line, limit, specification, crossing = plot.layers
        assert (points.x.tolist(), points.y.tolist()) == (
            TIMES[batch == BATCHES].tolist(),
            y[batch == BATCHES].tolist(),
        )
        expected = predict_limits(fit, "DIDS", batch, line.x, 0.1)
        assert line.y == pytest.approx(expected.mean(axis=1))
        assert limit.y == pytest.approx(expected[:, 0])
        assert [*specification.y, *crossing.y] == [95, 95, 95]
        assert predict_limits(fit, "DIDS", batch, crossing.x, 0.1)[0, 0] == pytest.approx(95)
