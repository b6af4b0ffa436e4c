"""Expressions see values as the source stores them, and leave labels as they are."""

import re
from datetime import UTC, datetime, time, timedelta

import polars as pl
import pyreadstat
import pytest
import yaml

import procreg
from procreg.errors import JobError
from tests.support.commands import run_cli

LONG_IDS = [2**62 + offset for offset in (1, 2, 3)]
# The clocks go back between the second and the third, so these are 0, 15, 30 and 45 minutes after 00:30 UTC.
AUTUMN_TIMES = [f"2026-10-25T{text}" for text in ("02:30+02:00", "02:45+02:00", "02:00+01:00", "02:15+01:00")]
AUTUMN_INSTANTS = [datetime(2026, 10, 25, 0, 30, tzinfo=UTC) + timedelta(minutes=15 * index) for index in range(4)]
BERLIN_TIMES = pl.Series(AUTUMN_INSTANTS).dt.convert_time_zone("Europe/Berlin")


@pytest.fixture
def build_job(tmp_path):
    """A list of values is written to a text file, and a Series to Parquet. Each gets a column y."""

    def write_data(columns, **keys):
        frame = pl.DataFrame(columns)
        frame = frame.with_columns(y=pl.int_range(len(frame)) ** 2 % 11 + 0.5)
        if any(isinstance(values, pl.Series) for values in columns.values()):
            frame.write_parquet(path := tmp_path / "data.parquet")
        else:
            frame.write_csv(path := tmp_path / "data.csv", separator="\t")
        return {"name": "job", "data": {"path": str(path), **keys.pop("data", {})}, "model": "y ="} | keys

    return write_data


@pytest.fixture
def select_rows(build_job):
    def run_job(columns, where, **keys):
        job = build_job(columns, where=where, options="p", **keys)
        return sorted(procreg.analyze(job).tables["OutputStatistics"]["_n_"])

    return run_job


@pytest.fixture
def derive_values(build_job):
    def run_job(columns, expression, **keys):
        job = build_job(columns, derive={"result": expression}, keep="result", **keys)
        return procreg.analyze(job).tables["OutputStatistics"].sort("_n_")["result"].to_list()

    return run_job


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("coalesce(flag, '') <> 'bad'", [1, 2]),
        ("flag <> ''", [2, 3]),
        ("flag in ('', 'ok')", [1, 2]),
        ("replace(flag, 'ok', '') is not null", [2, 3]),
        ("${site} = '' or flag = ${site}", [1, 2, 3]),
    ],
)
def test_empty_text_is_not_missing(select_rows, where, expected):
    assert select_rows({"flag": [None, "ok", "bad"]}, where, params={"site": ""}) == expected


def test_empty_text_is_not_a_number(select_rows):
    assert select_rows({"x": [1, 2]}, "nullif(y, '') > 1") == [2]
    with pytest.raises(JobError, match="is null"):
        select_rows({"x": [1, 2]}, "y <> ''")


def test_a_cast_to_date_drops_the_time(select_rows):
    columns = {"d": ["31/01/2026 09:00", "01/02/2026 00:00", "30/01/2026 23:59"]}
    assert select_rows(columns, "cast(d as date) = '2026-01-31'") == [1]
    assert select_rows(columns, "cast(d as timestamp) <= '2026-01-31'") == [3]


@pytest.mark.parametrize("ids", [LONG_IDS, pl.Series(LONG_IDS), pl.Series(LONG_IDS).cast(pl.Decimal(20, 0))])
@pytest.mark.parametrize(
    ("where", "keys", "expected"),
    [
        (f"id <> {LONG_IDS[1]}", {}, [1, 3]),
        ("id > ${p}", {"params": {"p": LONG_IDS[0]}}, [2, 3]),
        ("id = parent", {}, [2]),
        ("id % 2 = 1", {"id": "id"}, [1, 3]),
        (f"next = {LONG_IDS[1]}", {"derive": {"copy": "id", "next": "copy + 1"}}, [1]),
    ],
)
def test_long_integers_compare_exactly(select_rows, ids, where, keys, expected):
    assert select_rows({"id": ids, "parent": ids[::-1]}, where, **keys) == expected


def test_a_long_integer_after_many_rows_compares_exactly(build_job):
    job = build_job({"id": [1] * 200_000 + LONG_IDS}, where=f"id >= {LONG_IDS[1]}")
    assert procreg.analyze(job).tables["NObs"]["NObsUsed"].item() == 2


@pytest.mark.parametrize("keys", [{}, {"by": "dose"}, {"model": "y = dose"}])
def test_single_precision_compares_as_stored(select_rows, keys):
    columns = {"dose": pl.Series([0.1, 0.3, 0.4, 0.2], dtype=pl.Float32)}
    assert select_rows(columns, "dose <= 0.3 and dose <> 0.2", **keys) == [1, 2]


@pytest.mark.parametrize("role", ["by", "id", "keep"])
@pytest.mark.parametrize(
    ("labels", "where"),
    [
        (["1.1", "1.10", "007"], "lot > 0"),
        (["1,1", "1,10", "2,5"], "lot > 0 and lot <> '1,100'"),
        (["13/01/2026", "13/1/2026", "14/01/2026"], "year(lot) = 2026"),
        (pl.Series([1, 2, 3]), "lot like '_'"),
        (pl.Series(LONG_IDS), "lot > 0"),
    ],
)
def test_where_does_not_change_a_label(build_job, role, labels, where):
    job = build_job({"lot": labels}, options="p", **{role: "lot"})
    expected = procreg.analyze(job).tables["OutputStatistics"]
    assert procreg.analyze(job | {"where": where}).tables["OutputStatistics"].equals(expected)
    assert sorted(expected["lot"]) == sorted(labels)


@pytest.mark.parametrize(("expression", "expected"), [("lot", ["1.1", "1.10"]), ("'L' || lot", ["L1.1", "L1.10"])])
def test_where_does_not_merge_derived_groups(build_job, expression, expected):
    job = build_job({"lot": ["1.1", "1.10"]}, derive={"g": expression}, by="g", where="lot > 0")
    assert procreg.analyze(job).tables["NObs"]["g"].to_list() == expected


def test_a_class_variable_in_an_expression_keeps_its_levels_in_predictions(build_job):
    columns = {"lot": ["1.1", "1.10"] * 3, "x": [1, 2, 4, 3, 9, 5]}
    job = build_job(columns, model="y = lot z", derive={"z": "x * lot"}, predict={"LOT": "1.10", "x": 2}, options="p")
    tables = procreg.analyze(job | {"class": "lot"}).tables
    assert tables["Predictions"]["PredictedValue"][0] == pytest.approx(tables["OutputStatistics"]["PredictedValue"][1])


@pytest.mark.parametrize("times", [AUTUMN_TIMES, BERLIN_TIMES])
def test_times_with_offsets_subtract_and_compare_as_instants(derive_values, select_rows, times):
    columns = {"t": times, "start": pl.Series(times)[[1] * 4] if isinstance(times, pl.Series) else [times[1]] * 4}
    assert derive_values(columns, "1440 * (t - start)") == pytest.approx([-15, 0, 15, 30])
    assert derive_values(columns, "1440 * days_between('2026-10-25T00:30Z', t)") == pytest.approx([0, 15, 30, 45])
    assert derive_values(columns, "minute(greatest(t, start))") == [45, 45, 0, 15]
    assert derive_values(columns, "hour(t)") == [2] * 4
    assert select_rows(columns, "t > start") == [3, 4]
    assert select_rows(columns, "t >= '2026-10-25T02:45+02:00'") == [2, 3, 4]
    assert select_rows(columns, "later - start > 1", derive={"later": "coalesce(t, start) + 1"}) == [3, 4]


def test_an_origin_without_an_offset_needs_times_with_one_offset(derive_values):
    assert derive_values({"t": AUTUMN_TIMES[:2]}, "24 * (t - '2026-10-25')") == pytest.approx([2.5, 2.75])
    with pytest.raises(JobError, match=r"several UTC offsets.*T00:00\+01:00"):
        derive_values({"t": AUTUMN_TIMES}, "t - '2026-10-25'")


@pytest.mark.parametrize(
    "durations",
    [["0:10:30", "25:00:05"], pl.Series([timedelta(minutes=10, seconds=30), timedelta(hours=25, seconds=5)])],
)
def test_durations_become_numbers(derive_values, select_rows, durations):
    columns = {"t": durations}
    assert derive_values(columns, "hour(t) * 10000 + minute(t) * 100 + second(t)") == [1030, 250005]
    assert derive_values(columns, "epoch(t)", by="t") == [630, 90005]
    assert derive_values(columns, "86400 * (t - '0:10')") == pytest.approx([30, 89405])
    assert select_rows(columns, "t > '9:00'") == select_rows(columns, "t > '9:00' and hour(t) > 0") == [2]
    with pytest.raises(JobError, match="used as a date"):
        derive_values(columns, "year(t)")


def test_a_stored_time_of_day_compares_with_a_literal(select_rows):
    assert select_rows({"t": pl.Series([time(9), time(14, 30)])}, "t >= '2 PM'") == [2]


def test_a_time_literal_beside_minutes_and_seconds_needs_three_fields(select_rows):
    columns, data = {"t": ["2:10", "2:50"]}, {"date_format": "%M:%S"}
    with pytest.raises(JobError, match="Write '0:02:30'"):
        select_rows(columns, "t > '2:30'", data=data)
    assert select_rows(columns, "t > '0:02:30'", data=data) == [2]


def test_arithmetic_on_a_date_needs_no_other_hint(derive_values):
    columns = {"d": ["30/01/2026", "31/01/2026"], "e": [None, "2026-03-01"]}
    assert derive_values(columns, "coalesce(e, d) + 1") == [datetime(2026, 1, 31), datetime(2026, 3, 2)]
    with pytest.raises(JobError, match=r"the column 'd' is a date.*days_between"):
        derive_values(columns, "ln(d)")


def test_sas_datetimes_subtract_in_days(tmp_path):
    frame = pl.DataFrame({"t": [86400.0, 129600.0], "start": [0.0, 0.0]})  # seconds since 1960
    pyreadstat.write_xport(frame, tmp_path / "data.xpt", variable_format=dict.fromkeys(frame.columns, "DATETIME20."))
    job = {"data": str(tmp_path / "data.xpt"), "derive": {"days": "t - start"}, "model": "days ="}
    assert procreg.analyze(job).tables["FitStatistics"]["DependentMean"].item() == pytest.approx(1.25)


def test_types_come_from_the_whole_column(build_job, select_rows):
    columns = {"a": [None] * 1500 + [10, 9, 2], "b": [None] * 1500 + [9, 10, 5]}
    estimates = procreg.analyze(build_job(columns, model="y = _numeric_")).tables["ParameterEstimates"]
    assert estimates["Variable"].to_list() == ["Intercept", "a", "b"]
    assert select_rows(columns, "a < b") == [1502, 1503]


@pytest.mark.parametrize(
    ("values", "units_per_row"),
    [
        (["13/01/2026", "14/01/2026", "15/01/2026", "16/01/2026"], 1),
        (AUTUMN_TIMES, 1 / 96),
        (BERLIN_TIMES, 1 / 96),
        (["0:00:10", "0:00:20", "0:00:30", "0:00:40"], 10),
    ],
)
def test_the_advice_for_a_date_as_a_regressor_works(build_job, values, units_per_row):
    job = build_job({"Sample time": values}, model='y = "Sample time"')
    with pytest.raises(JobError) as caught:
        procreg.analyze(job)
    advice = yaml.safe_load(re.search(r"`(derive: .*)`", str(caught.value))[1])
    slope = procreg.analyze(job | advice).tables["ParameterEstimates"]["Estimate"][1]
    assert slope == pytest.approx(3 / units_per_row)  # y is 0.5, 1.5, 4.5, 9.5


def test_the_advice_keeps_a_date_that_where_uses(build_job):
    job = build_job({"d": ["2026-01-01", "2026-01-02"]}, model="y = d", where="d > '2025-01-01'")
    with pytest.raises(JobError, match=r"d_days: .days_between.* use that column"):
        procreg.analyze(job)


@pytest.mark.parametrize(
    ("columns", "keys"),
    [
        ({"a": ["1,1", "1,10", "3"], "b": [2, 2, 2]}, {"by": "a", "where": "a < b"}),
        ({"id": LONG_IDS}, {"where": f"id <> {LONG_IDS[1]}"}),
        ({"x": pl.Series([0.1, 0.3, 0.4], dtype=pl.Float32)}, {"where": "x <= 0.3", "model": "y = _all_"}),
        ({"t": AUTUMN_TIMES}, {"derive": {"h": "epoch(t)"}, "model": "y = h", "predict": {"t": AUTUMN_TIMES[0]}}),
    ],
)
def test_a_rerun_gives_the_same_results(build_job, tmp_path, columns, keys):
    result = procreg.run(build_job(columns, **keys), out=tmp_path / "out", formats=["text"], plots=False)
    verification = run_cli("verify", result.folder, "--rerun")
    assert verification.status == 0, verification
