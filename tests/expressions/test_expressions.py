import math
import sqlite3
from datetime import datetime

import pytest

import procreg
from procreg.errors import JobError

CSV = """y,x,z,lot,word,day,end
1,-3,2,007,Apple,31/01/2026,02/02/2026
2,0,,7,pear,01/02/2026,13/02/2026
4,2.5,0,10,,15/12/2025,15/12/2025
"""


@pytest.fixture
def analyze(tmp_path):
    (tmp_path / "d.csv").write_text(CSV)
    return lambda **keys: procreg.analyze({"data": str(tmp_path / "d.csv"), "model": "y ="} | keys)


@pytest.fixture
def derive_values(analyze):
    return lambda text, **keys: analyze(derive={"v": text}, keep="v", **keys).tables["OutputStatistics"]["v"].to_list()


@pytest.fixture
def select_rows(analyze):
    return lambda text, **keys: analyze(where=text, options="p", **keys).tables["OutputStatistics"]["_n_"].to_list()


@pytest.mark.parametrize(
    "text",
    [
        "x + z * 2 - -1",
        "-x * (z + 1) / 4",
        "x / z",
        "x > 0 or z > 1",
        "x < 1 and z > 1",
        "not z = 2",
        "z is not null",
        "x between -3 and z",
        "x not in (0, z)",
        "case when z > 0 then 1 when x >= 0 then 2 end",
        "case z when 2 then x else 9 end",
        "coalesce(z, x + 1)",
        "nullif(x, 0)",
        "cast(x as integer)",
        "upper(word) || '!'",
        "substr(word, 2, 3)",
        "replace(word, 'p', '.')",
        "length(word)",
    ],
)
def test_expressions_agree_with_sqlite(derive_values, text):
    database = sqlite3.connect(":memory:")
    database.execute("create table d (x real, z real, word text)")
    database.executemany("insert into d values (?, ?, ?)", [(-3, 2, "Apple"), (0, None, "pear"), (2.5, 0, None)])
    assert derive_values(text) == [value for (value,) in database.execute(f"select {text} from d")]
    database.close()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("round(x)", [-3, 0, 3]),
        ("round(2.675, 2)", [2.68] * 3),
        ("round(-125, -1)", [-130] * 3),
        ("mod(x, 2)", [-1, 0, 0.5]),
        ("ln(x)", [None, None, math.log(2.5)]),
        ("least(x, z)", [-3, 0, 0]),
        ("word like '_p%e'", [1, 0, None]),
        ("word like 'a.ple' or word ilike 'PEAR'", [0, 1, None]),
        ("power(10, 18) * 100", [1e20] * 3),
        ('"end" - day', [2, 12, 0]),
        ("year(day) * 100 + month(day)", [202601, 202602, 202512]),
        ("days_between('2026-01-01', day + 1)", [31, 32, -16]),
        ("cast(day as date) + 1", [datetime(2026, 2, 1), datetime(2026, 2, 2), datetime(2025, 12, 16)]),
    ],
)
def test_values(derive_values, text, expected):
    assert derive_values(text) == expected


@pytest.mark.parametrize(
    ("text", "expected_rows"),
    [
        ("ln(x) > 0", [3]),
        ("1 / z > 0", [1]),
        ("_n_ <> 2", [1, 3]),
        ("lot = '7'", [2]),
        ("lot = 7", [1, 2]),
        ("day >= '2026-01-31'", [1, 2]),
        ('day < "end"', [1, 2]),
        ("x < z", [1]),
        ("cast(word as text) > lot", [1, 2]),
        ("WORD is null", [3]),
    ],
)
def test_where(select_rows, text, expected_rows):
    assert select_rows(text) == expected_rows


@pytest.mark.parametrize(
    ("text", "value", "expected_rows"),
    [
        ("lot = ${p}", "007", [1]),
        ("x = ${p}", "2.50", [3]),
        ("lot > ${p}", "9", [3]),
        ("day < ${p}", "2026-01-01", [3]),
    ],
)
def test_a_parameter_takes_the_type_of_the_other_operand(select_rows, text, value, expected_rows):
    assert select_rows(text, params={"p": value}) == expected_rows


def test_a_column_may_be_called_case(analyze):
    keys = {"derive": {"case": "y", "v": "case when case > 0 then case - 1 end + (case - 1)"}, "keep": "v"}
    assert analyze(**keys).tables["OutputStatistics"]["v"].to_list() == [0, 2, 6]


def test_a_derived_column_may_replace_its_source(analyze):
    tables = analyze(derive={"Y": "y * 10", "twice": "y * 2"}, keep="twice").tables
    assert tables["OutputStatistics"].select("Dependent", "DepVar", "twice").rows()[2] == ("y", 40, 80)


def test_the_log_counts_invalid_values_and_rows_left_out(analyze):
    assert "in 2 rows, first in row 1" in analyze(derive={"v": "ln(x)"}).log
    assert "left out 2 rows, 2 of them for a missing or invalid value" in analyze(where="ln(x) > 0").log
    assert "an invalid value" not in analyze(derive={"v": "ln(x)"}, where="x > 0").log
    assert "an invalid value" not in analyze(derive={"v": "case when x > 0 then ln(x) else 0 end"}).log


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("x ** 2", "power(x, 2)"),
        ("log(x)", "ln(x)"),
        ("avg(x)", "only its own row"),
        ("count(*)", "tables, query"),
        ("(select * from read_csv('d.csv'))", "subquery"),
        ("x = null", "is null"),
        ("0 < x < 3", "chained"),
        ("word = pear", "single quotes"),
        ("day > '31/01/2026'", "2026-01-31"),
        ("word > lot", "cast(word as text)"),
        ("power(x)", "number of arguments"),
        ("y = 'n.d.'", "not a number"),
    ],
)
def test_an_invalid_expression_gives_a_hint(derive_values, text, expected_message):
    with pytest.raises(JobError) as caught:
        derive_values(text)
    assert expected_message in str(caught.value)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("day >= 2026-01-10", "would be arithmetic"),
        ("day between '2025-01-01' and 31/01/2026", "would be arithmetic"),
        ("day >= '20260110'", "compared as text"),
        ("day >= 'Jan 10, 2026'", "compared as text"),
        ("lot > '9'", "compared as text"),
        ("day > '9:00'", r"hour\(d\)"),
        ("day >= '2026-01-10T00:00+01:00'", "Leave the zone out"),
        ("round(x, 0.1) > 0", "number of decimals"),
        ("x = 0 or 2.5", r"x in \(1, 2\)"),
        ("word = 'pear' or 'Apple'", "must be a condition"),
    ],
)
def test_a_condition_that_would_keep_the_wrong_rows_is_rejected(select_rows, text, expected_message):
    with pytest.raises(JobError, match=expected_message):
        select_rows(text)


def test_chained_divisions_are_not_a_date(derive_values):
    assert derive_values("y * 3600000/1000/60/60") == [1, 2, 4]


@pytest.mark.parametrize("value", ["yesterday", "", "20260110", "10.01.2026"])
def test_a_date_parameter_takes_only_a_date(value):
    job = {"data": "d.csv", "model": "y =", "params": {"since": "2026-01-01"}, "where": "day >= ${since}"}
    with pytest.raises(JobError, match="'since' is a date"):
        procreg.analyze(job, params={"since": value})
