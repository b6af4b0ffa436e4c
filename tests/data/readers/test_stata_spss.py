"""Stata and SPSS files. pandas writes the Stata files, independently of ReadStat."""

import datetime as dt
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

import procreg
from procreg.data.readers import readstat
from tests.support.readers import DATE, LABEL, NUMBER, TEXT, assert_contains, get_error_message, read_source

SURVEY = pd.DataFrame({"arm": [1, 2, 3, 4, 9], "x": [1.5, 2, 3, 4, 5], "y": [2, None, 5, 4, 7], "site": list("abcdé")})
VARIABLE_LABELS = {"x": "Dose (µg)", "arm": "Treatment arm"}
VALUE_LABELS = {"arm": {1: "Placebo", 2: "Active", 3: "Active", 9: "Refused"}}


@pytest.fixture(autouse=True, params=["by row", "columnar"])
def select_parser(request, monkeypatch):
    """Run each test with the parser for small files, and with the one for the numbers of large files."""
    if request.param == "columnar":
        monkeypatch.setattr(readstat, "MIN_COLUMNAR_READ_BYTES", 0)


@pytest.fixture(params=["114.dta", "118.dta", "plain.sav", "compressed.zsav"])
def survey_path(request, tmp_path):
    path = tmp_path / request.param
    if path.suffix == ".dta":
        options = {"variable_labels": VARIABLE_LABELS, "value_labels": VALUE_LABELS, "version": int(path.stem)}
        SURVEY.to_stata(path, write_index=False, **options)
    else:
        options = {"column_labels": VARIABLE_LABELS, "variable_value_labels": VALUE_LABELS}
        pyreadstat.write_sav(SURVEY, str(path), compress=path.suffix == ".zsav", **options)
    return str(path)


def test_values_and_variable_labels(survey_path):
    result = read_source(survey_path, {"x": NUMBER, "y": NUMBER, "site": LABEL})
    assert (result["x"], result["y"], result["site"]) == ([1.5, 2, 3, 4, 5], [2, None, 5, 4, 7], list("abcdé"))
    assert result.source.labels == VARIABLE_LABELS


def test_value_labels_name_groups_without_merging_them(survey_path):
    for column_type in (LABEL, TEXT):
        labels = read_source(survey_path, {"arm": column_type})["arm"]
        assert labels == ["Placebo", "Active (2)", "Active (3)", "4", "Refused"]
    assert read_source(survey_path, {"arm": NUMBER})["arm"] == [1, 2, 3, 4, 9]
    assert read_source({"path": survey_path, "missing": 9}, {"arm": LABEL})["arm"][-1] is None


@pytest.mark.parametrize("condition", ["arm = 1", "arm = 'Placebo'", "arm < 2"])
def test_where_takes_a_code_or_a_label_and_the_group_keeps_its_label(tmp_path, condition):
    frame = pd.DataFrame({"arm": [1, 2] * 3, "x": [1, 2, 4, 7, 3, 5], "y": [2, 9, 3, 1, 8, 6]})
    frame.to_stata(tmp_path / "a.dta", value_labels={"arm": {1: "Placebo", 2: "Active"}})
    job = {"data": str(tmp_path / "a.dta"), "where": condition, "by": "arm", "model": "y = x"}
    assert procreg.analyze(job).tables["NObs"].select("arm", "NObsUsed").rows() == [("Placebo", 3)]


def test_truncated_file_is_rejected(survey_path, csv):
    content = Path(survey_path).read_bytes()
    name = f"cut{Path(survey_path).suffix}"
    assert_contains(get_error_message(csv(content[: len(content) * 5 // 6], name)), name, "cut short")


@pytest.mark.parametrize(
    ("unit", "stored", "expected"),
    [
        ("td", 24_241, dt.date(2026, 5, 15)),
        ("tw", 3451, dt.date(2026, 5, 14)),
        ("tm", 796, dt.date(2026, 5, 1)),
        ("tq", 265, dt.date(2026, 4, 1)),
        ("th", 132, dt.date(2026, 1, 1)),
        ("tc", (24_241 * 24 + 6) * 3_600_000, dt.datetime(2026, 5, 15, 6)),
        ("ty", 2026, 2026),
    ],
)
def test_stata_date_formats(tmp_path, unit, stored, expected):
    path = str(tmp_path / "a.dta")
    pd.DataFrame({"t": pd.to_datetime(["2026-05-15 06:00", None])}).to_stata(path, convert_dates={"t": unit})
    assert read_source(path, {"t": LABEL})["t"] == [expected, None]
    assert read_source(path, {"t": NUMBER})["t"] == [stored, None]


def test_stata_float_keeps_single_precision(tmp_path):
    path = str(tmp_path / "a.dta")
    pd.DataFrame({"dose": np.array([0.3], np.float32)}).to_stata(path)
    assert (
        read_source(path, {"dose": LABEL}).frame["dose"].equals(pl.Series([0.3], dtype=pl.Float32), check_dtypes=True)
    )


def test_spss_dates_and_times(tmp_path):
    values = {"day": dt.date(2026, 3, 4), "at": dt.datetime(2026, 3, 4, 6, 30), "time": dt.time(6, 30)}
    pyreadstat.write_sav(pd.DataFrame([values]), str(tmp_path / "a.sav"))
    result = read_source(str(tmp_path / "a.sav"), {"day": DATE, "at": DATE, "time": LABEL})
    assert result.frame.drop("_n_").to_dicts() == [values]


def test_spss_declared_missing_values_are_missing_and_logged(tmp_path):
    frame = pd.DataFrame({"x": [1, 99, 3], "y": [-8, 2, 4]})
    pyreadstat.write_sav(frame, str(tmp_path / "a.sav"), missing_ranges={"x": [99], "y": [{"lo": -np.inf, "hi": -1}]})
    result = read_source(str(tmp_path / "a.sav"))
    assert (result["x"], result["y"]) == ([1, None, 3], [None, 2, 4])
    assert_contains(result.log.text, "declares 99 as missing", "declares -inf to -1 as missing")
