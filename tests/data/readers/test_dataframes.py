"""Data frames passed to the Python API."""

import datetime as dt
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest

import procreg
from tests.support.readers import DATE, LABEL, NUMBER, XY, assert_contains, get_error_message, read_source


@pytest.mark.parametrize(
    ("cells", "expected_text"),
    [
        ([1.0, float("inf")], "row 2, column 'y': 'inf' is infinite"),
        (["1", "<LOQ"], "row 2, column 'y': '<LOQ'"),
        ([dt.date(2026, 1, 1)] * 2, "dates"),
        ([[1], [2]], "cannot be used"),
    ],
)
def test_non_numeric_cells_are_rejected(cells, expected_text):
    assert_contains(get_error_message(pl.DataFrame({"x": [1, 2], "y": cells})), expected_text)


def test_booleans_decimals_and_nan_convert_to_numbers():
    frame = pl.DataFrame({"x": [True, False], "y": [Decimal("0.1"), None], "z": [float("nan"), 1.0]})
    assert read_source(frame, {**XY, "z": NUMBER}).frame.rows() == [(1, 1, 0.1, None), (2, 0, None, 1)]


def test_boolean_among_numbers_is_rejected():
    assert_contains(get_error_message(pd.DataFrame({"x": [1, 2], "y": [2.5, True]})), "row 2", "'TRUE'")


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_pandas_timestamps_keep_their_local_time(zone):
    frame = pd.DataFrame({"at": pd.to_datetime(["2026-01-05 10:00", None]).tz_localize(zone)}, index=[7, 3])
    assert read_source(frame, {"at": DATE}).frame.rows() == [(1, dt.datetime(2026, 1, 5, 10)), (2, None)]


def test_pandas_timestamps_with_a_fixed_offset_keep_their_local_time():
    frame = pd.DataFrame({"at": pd.to_datetime(["2026-01-05 23:00+05:30", None]), "x": 1, "y": 2})
    assert read_source(frame, {"at": DATE})["at"] == [dt.datetime(2026, 1, 5, 23), None]


def test_nullable_pandas_columns_keep_their_stored_types():
    frame = pd.DataFrame({"dose": pd.array([0.3, None], "Float32"), "lot": pd.array([2**60 + 1, None], "Int64")})
    result = read_source(frame, {"dose": LABEL, "lot": LABEL})
    assert result.frame["dose"].equals(pl.Series([0.3, None], dtype=pl.Float32), check_dtypes=True)
    assert result["lot"] == [2**60 + 1, None]


def test_pandas_period_defines_by_groups():
    months = pd.period_range("2026-01", periods=2, freq="M").repeat(3)
    frame = pd.DataFrame({"month": months, "x": [1, 2, 3, 1, 2, 3], "y": [1, 3, 2, 5, 7, 6]})
    counts = procreg.analyze({"model": "y = x", "by": "month"}, data=frame).tables["NObs"]
    assert counts.select("month", "NObsUsed").rows() == [("2026-01", 3), ("2026-02", 3)]
