"""Numbers, labels and dates in their common notations."""

import datetime as dt

import polars as pl
import pytest

from procreg.data.source import NotNumericError
from procreg.errors import DataError, SourceLocation
from procreg.values.dates import compute_date_sort_key
from tests.support.advice import follow_advice, get_choices
from tests.support.readers import DATE, LABEL, NUMBER, TEXT, assert_contains, get_error_message, read_source


@pytest.fixture
def column(csv):
    def write_column(cells, separator=";", **keys):
        rows = "".join(f'{row}{separator}"{cell}"\n' for row, cell in enumerate(cells))
        return csv(f"x{separator}y\n{rows}", **keys)

    return write_column


def test_a_fraction_after_many_whole_numbers(csv):
    text = "x,y\n" + "".join(f"{row},{row % 9}\n" for row in range(90_000)) + "1,2.6\n"
    assert read_source(csv(text))["y"][-2:] == [89_999 % 9, 2.6]


@pytest.mark.parametrize(
    ("cells", "keys", "numbers"),
    [
        (["1,5", "−3,5"], {}, [1.5, -3.5]),
        (["1,234", "2,5"], {}, [1.234, 2.5]),
        (["0,125", "1,234"], {}, [0.125, 1.234]),
        (["1.234,5", "2.000"], {}, [1234.5, 2000]),
        (["1,234.5", "2,000"], {}, [1234.5, 2000]),
        (["1,234,567", "2,000"], {}, [1234567, 2000]),
        (["1\u00a0234,5", "2 000"], {}, [1234.5, 2000]),
        (["1'234.5"], {}, [1234.5]),
        (["1E3", "+.5", "2.", "1e−2"], {}, [1000, 0.5, 2, 0.01]),
        (["1,5E-01"], {}, [0.15]),
        ([".", "NA", "", "NaN", "n/a", "1"], {}, [None] * 5 + [1]),
        (["1,234"], {"thousands": ","}, [1234]),
        (["1,234"], {"decimal": ","}, [1.234]),
        (["1.234"], {"thousands": "."}, [1234]),
        (["1.234"], {"separator": ","}, [1.234]),
        (["<LOQ", "-999.0", "1.5"], {"missing": ["<LOQ", "-999"]}, [None, None, 1.5]),
    ],
)
def test_numbers(column, cells, keys, numbers):
    assert read_source(column(cells, **keys))["y"] == numbers


@pytest.mark.parametrize(
    ("cells", "substrings"),
    [
        (["5", "1,234"], ["thousands: ','", "decimal: ','"]),
        (["5", "1.234"], ["thousands: '.'"]),
        (["2.5", "1,234"], ["thousands: ','"]),
        (["2,5", "1.234"], ["thousands: '.'"]),
        (["2.5", "3,5"], ["`decimal`"]),
        (["1", "<LOQ"], ["missing: ['<LOQ']"]),
        (["1", "#DIV/0!"], ["missing:"]),
        (["1", "inf"], ["infinite", "missing:"]),
        (["1", "-Infinity"], ["infinite"]),
        (["1", "1e999"], ["too large"]),
        (["1", "12 34"], ["not a number"]),
        (["1", "0x10"], ["not a number"]),
        (["1", "(4.75)"], ["accounting_negatives: true"]),
        (["1", "12%"], ["strip: ['%']"]),
    ],
)
def test_invalid_or_ambiguous_numbers(column, cells, substrings):
    assert_contains(get_error_message(column(cells)), "line 3", "column 'y'", f"'{cells[1]}'", *substrings)


def test_other_columns_vouch_for_a_decimal_mark_but_not_for_thousands(csv):
    assert read_source(csv("x;y\n1,5;1,234\n"))["y"] == [1.234]
    assert_contains(get_error_message(csv('x,y\n1.5,"1,234"\n')), "thousands")
    assert_contains(get_error_message(csv("x;y\n1,5;1.234\n")), "thousands")


def test_codes_read_as_missing_are_counted(column):
    assert_contains(read_source(column(["<LOQ", "1", "<LOQ"], missing="<LOQ")).log.text, "2 cells of '<LOQ'")


def test_a_column_of_text_is_told_apart(column):
    with pytest.raises(NotNumericError) as raised:
        read_source(column(["F", "M"]))
    assert raised.value.column == "y"


@pytest.mark.parametrize("column_type", [LABEL, TEXT])
def test_labels_keep_their_spelling(column, column_type):
    cells = ["007", "7", "7.0", "NA", "", " a ", "e\u0301", "é", "b\0"]
    labels = ["007", "7", "7.0", "NA", None, "a", "é", "é", "b"]
    assert read_source(column(["a", *cells]), {"x": NUMBER, "y": column_type})["y"][1:] == labels


def test_numeric_columns_are_not_hidden_by_a_stray_cell(csv):
    source = read_source(csv("id,x,y,day\na,1,<LOQ,2026-01-01\nb,2,3,2026-01-02\n"), {"x": NUMBER}).source
    assert source.find_numeric_columns() == ["x", "y"]


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-03-14", "2026/3/14", "20260314", "14/03/2026", "3/14/2026", "14.03.2026", "14/03/26", "14-03-2026"),
        *("14MAR2026", "14 Mar 2026", "14-Mar-26", "March 14, 2026"),
    ],
)
def test_dates(column, cell):
    assert read_source(column([cell, "", "."]), {"y": DATE})["y"] == [dt.date(2026, 3, 14), None, None]


@pytest.mark.parametrize(
    "cell", ["2026-03-14 13:05", "2026-03-14T13:05:00+02:00", "3/14/2026 1:05 PM", "14MAR2026:13:05:00"]
)
def test_times(column, cell):
    assert read_source(column([cell]), {"y": DATE})["y"] == [dt.datetime(2026, 3, 14, 13, 5)]


@pytest.mark.parametrize(
    "cells",
    [
        ["2026-01-01", "03/04/2026"],
        ["2026-01-01", "2026-02-30"],
        ["2026-01-01", "26-01-15"],
        ["14/03/2026", "03/15/2026"],
    ],
)
def test_invalid_or_ambiguous_dates(column, cells):
    assert_contains(get_error_message(column(cells), {"y": DATE}), "line ", "column 'y'", "date_format")


@pytest.mark.parametrize(
    ("cell", "date_format", "day"),
    [("03/04/2026", "%d/%m/%Y", (4, 3)), ("03/04/2026", "%m/%d/%Y", (3, 4)), ("26-01-15", "%y-%m-%d", (1, 15))],
)
def test_date_format_settles_it(column, cell, date_format, day):
    assert read_source(column([cell], date_format=date_format), {"y": DATE})["y"] == [dt.date(2026, *day)]


@pytest.mark.usefixtures("small_chunks")
def test_a_late_date_settles_the_order_of_the_early_ones(column):
    result = read_source(column(["03/04/2026"] * 300 + ["04/13/2026"]), {"y": DATE})
    assert result["y"] == [dt.datetime(2026, 3, 4)] * 300 + [dt.datetime(2026, 4, 13)]
    assert_contains(result.log.text, "month first")


@pytest.mark.usefixtures("small_chunks")
def test_a_time_after_many_plain_dates(column):
    result = read_source(column(["2026-03-14"] * 300 + ["2026-03-15 06:30"]), {"y": DATE})
    assert result["y"][-2:] == [dt.datetime(2026, 3, 14), dt.datetime(2026, 3, 15, 6, 30)]


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        ("9:30", 34200),
        ("2 PM", 50400),
        ("25:30:00.5", 91800.5),
        ("-0:05", -300),
        ("75:10.5", 4510.5),
        ("1 day, 0:00:09", 86409),
    ],
)
def test_times_of_day_and_durations(column, cell, seconds):
    assert read_source(column([cell, ""]), {"y": DATE})["y"] == [dt.timedelta(seconds=seconds), None]


def test_two_fields_beside_three_need_date_format(column):
    data = column(["59:30", "1:00:15"])
    assert get_choices(data, {"y": DATE}) == [{"date_format": "%H:%M"}, {"date_format": "%M:%S"}]
    durations = read_source(data | {"date_format": "%M:%S"}, {"y": DATE})["y"]
    assert [duration.total_seconds() for duration in durations] == [3570, 3615]


@pytest.mark.parametrize(
    ("cell", "temporal_type"),
    [
        ("14MAR2026", "date"),
        ("2026-03-14 9:30", "timestamp"),
        ("2026-03-14T09:30+02:00", "instant"),
        ("0:10:00", "duration"),
    ],
)
def test_a_date_read_as_a_number_reports_its_type(column, cell, temporal_type):
    with pytest.raises(NotNumericError) as raised:
        read_source(column([cell]))
    assert raised.value.temporal_type == temporal_type


@pytest.mark.parametrize(
    ("cells", "keys"),
    [
        (["21/04/68", "30/07/94"], {}),
        (["21APR68", "30JUL94"], {}),
        (["68.04.21", "94.07.30"], {"date_format": "%y.%m.%d"}),
    ],
)
def test_a_two_digit_year_in_the_future_needs_year_cutoff(column, cells, keys):
    data = column(cells, **keys)
    past, future = (read_source(data | choice, {"y": DATE})["y"] for choice in get_choices(data, {"y": DATE}))
    assert past == [dt.date(1968, 4, 21), dt.date(1994, 7, 30)]
    assert future == [dt.date(2068, 4, 21), dt.date(1994, 7, 30)]


def test_accounting_negatives(column):
    data = column(["$1,200.50", "($4.75)", "$(3)", "2.5-"])
    keys = {"strip": ["$"], "accounting_negatives": True, "thousands": ","}
    assert follow_advice(data, [keys])["y"] == [1200.5, -4.75, -3, -2.5]


def test_strip_keeps_the_sign_and_accepts_no_cell_without_a_number(column):
    keys = {"strip": ["$", "%", "e"], "thousands": ","}
    assert read_source(column(["-$1,200", "$-5", "12.5 %", "1e3", "7 e"], **keys))["y"] == [-1200, -5, 12.5, 1000, 7]
    assert_contains(get_error_message(column(["1", "$"], **keys)), "'$' is not a number")


@pytest.mark.usefixtures("small_chunks")
def test_numeric_columns_depend_on_all_rows(csv):
    rows = "".join(f"{row},{row if row > 1100 else ''},{row if row < 1100 else 'lot A'}\n" for row in range(2500))
    assert read_source(csv(f"x,sparse,lot\n{rows}"), {"x": NUMBER}).source.find_numeric_columns() == ["x", "sparse"]


@pytest.mark.usefixtures("small_chunks")
def test_numbers_after_many_booleans(column):
    assert_contains(get_error_message(column(["TRUE"] * 300 + ["2.5"] * 300)), "TRUE")


def test_a_day_number_is_no_date(column):
    assert_contains(get_error_message(column(["46000"]), {"y": DATE}), "line 2", "counts days")


def test_the_order_of_labels_that_are_dates():
    def sort_indices(*labels, date_format=None):
        key = compute_date_sort_key(pl.Series(labels), date_format, SourceLocation("f"))
        return key if key is None else key.arg_sort().to_list()

    assert sort_indices("15JAN2026", "01DEC2025", None) == [2, 1, 0]
    assert sort_indices("02/02/2026", "01/02/2026") == [1, 0]
    assert sort_indices("01/02/2026", "02/01/2026", date_format="%d/%m/%Y") == [1, 0]
    assert sort_indices("2026-01-01", "lot 7") is None
    assert sort_indices("01-02-03", "02-01-03") is None
    with pytest.raises(DataError, match="date_format"):
        sort_indices("01/02/2026", "02/01/2026")
