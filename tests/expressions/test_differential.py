"""Random expressions, evaluated by procreg and by DuckDB.

Where the two are meant to differ, a template has a second text, which tells DuckDB what procreg computes.
docs/expressions.md lists each of these differences.
"""

import random
from datetime import datetime
from string import Formatter

import duckdb
import polars as pl
import pytest

from procreg.errors import SourceLocation
from procreg.expressions.evaluator import evaluate_expression
from procreg.expressions.functions import FUNCTIONS
from procreg.expressions.parser import parse_expression

ROW_COUNT = 40
EXPRESSIONS_PER_SEED = 100
MAX_DEPTH = 3
COLUMN_VALUES = {
    "x": [-3.0, -0.5, 0.0, 1.0, 2.5, 7.0, None],
    "y": [-2.0, 0.0, 0.25, 1.0, 2.5, 1000.0, None],
    "s": ["a", "Apple", "pear tree", "é%_b", "a.b", "it's", None],
    "t": ["a", "A", "p", "%a%", "_pple", None],
    "d": [datetime(2026, 1, 31), datetime(2026, 1, 31, 15, 30, 45), datetime(1969, 12, 31, 23, 15), None],
    "e": [datetime(2024, 2, 29), datetime(2026, 1, 31, 9), datetime(2026, 1, 31), None],
    "id": [2**53, 2**53 + 1, 2**53 + 2, -(2**62) - 1, 7, None],
    "single": [0.1, 0.3, 2.5, None],
}
DTYPES = {"id": pl.Int64, "single": pl.Float32}


def mask_invalid(text):
    """An invalid value is null, where DuckDB has an infinity or NaN."""
    return text, f"null_if_invalid({text})"


def cast_to_double(text):
    """DuckDB's integer types would overflow or select other overloads."""
    return text, f"({text})::double"


# Each field names the type of a random subexpression. Digits make the fields of one type distinct.
LEAVES = {
    "number": ["x", "y", *(cast_to_double(literal) for literal in ["0", "1", "2", "-1", "0.5", "2.5"])],
    "integer": ["-3", "-1", "0", "1", "2", "5"],
    "text": ["s", "t", "'a'", "'p'", "'%p%'", "'it''s'", "' a '", "lower('')"],
    "date": ["d", "e", "timestamp '2026-01-31 09:00'", ("date '2026-01-31'", "timestamp '2026-01-31'")],
    "condition": ["(x > 0)", "(s is null)", "(d < '2026-01-31')", "(s = 'a')"],
    "long": ["id", "9007199254740993", "9007199254740992", "7", "-4611686018427387905"],
    "single": ["single"],
    "operator": ["=", "<>", "<", "<=", ">", ">="],
}
SELECTORS = [
    "coalesce({0}, {1})",
    "nullif({0}, {1})",
    "least({0}, {1})",
    "greatest({0}, {1})",
    "case when {{condition}} then {0} end",
    "case when {{condition}} then {0} when {{condition1}} then {1} else {2} end",
    "case {0} when {1} then {2} else {1} end",
]
COMPARISONS = [
    "({0} {{operator}} {1})",
    "({0} between {1} and {2})",
    "({0} not between {1} and {2})",
    "({0} in ({1}, {2}))",
    "({0} not in ({1}, {2}, null))",
    "({0} is not null)",
]
# DuckDB's last bits differ from polars', which a comparison or floor() would amplify. These appear only at the root.
INEXACT_FUNCTIONS = ["ln", "log10", "log2", "exp", "atan", "sin", "cos", "tan", "asin", "acos", "sinh", "cosh", "tanh"]
DATE_FIELDS = ["year", "quarter", "month", "day", "hour", "minute", "second", "epoch"]


def specialize_templates(templates, value_type):
    return [template.format(*(f"{{{value_type}{index}}}" for index in range(3))) for template in templates]


TEMPLATES = {
    "number": [
        "({number} + {number1} * {number2} - {number3})",
        "(- {number} - {number1} - {number2})",
        mask_invalid("({number} / {number1})"),
        "({number} % 2)",
        "mod({number}, -0.5)",
        *(f"{name}({{number}})" for name in ["abs", "floor", "ceil", "trunc", "round"]),
        "round({number}, -1)",
        cast_to_double("sign({number})"),
        cast_to_double("length({text})"),
        mask_invalid("sqrt({number})"),
        ("cast({number} as integer)", "trunc({number})"),  # DuckDB rounds
        ("({condition} + 0)", "({condition})::double"),  # a condition is a number
        *(cast_to_double(f"{name}({{date}})") for name in DATE_FIELDS),
        *specialize_templates(SELECTORS, "number"),
    ],
    "text": [
        "({text} || {text1})",
        "concat({text}, {text1})",
        *(f"{name}({{text}})" for name in ["lower", "upper", "trim"]),
        "substr({text}, {integer})",
        "substr({text}, {integer}, {integer1})",
        "left({text}, {integer})",
        "right({text}, {integer})",
        "replace({text}, {text1}, {text2})",
        "replace({text}, 'p', '')",
        "coalesce({text}, '')",
        ("cast(round(x) as text)", "round(x)::bigint::text"),  # DuckDB writes 7.0
        "('n' || id + 1)",
        *specialize_templates(SELECTORS, "text"),
    ],
    "date": [
        ("cast({date} as date)", "({date})::date::timestamp"),
        "cast({date} as timestamp)",
        ("({date} + 1.5)", "({date} + interval 36 hour)"),  # a number is added as days
        ("({date} - {integer})", "({date} - to_days({integer}))"),
        *specialize_templates(SELECTORS, "date"),
    ],
    "long": [
        ("({long} - {long1})", "({long}::hugeint - {long1})"),
        ("({long} + 1)", "({long}::hugeint + 1)"),
        "({long} % 10)",
        "abs({long})",
        *specialize_templates(SELECTORS, "long"),
    ],
    "single": ["abs({single})", "(- {single})", "coalesce({single}, 0.3)", "nullif({single}, 0.1)"],
    "condition": [
        "({condition} and {condition1} or {condition2})",
        "({condition} or not {condition1} and {condition2})",
        "(not {number} {operator} {number1})",
        "({text} like {text1})",
        "({text} not ilike {text1})",
        "({single} {operator} 0.3)",
        "({single} in (0.1, 0.3))",
        ("(s = '')", "(coalesce(s, '') = '')"),  # an empty cell is read as null
        *(
            template
            for name in ["number", "text", "date", "long"]
            for template in specialize_templates(COMPARISONS, name)
        ),
    ],
    "root": [
        *["{number}", "{text}", "{date}", "{condition}"] * 12,
        *["cast({long} as text)"] * 4,
        *(mask_invalid(f"{name}({{number}})") for name in INEXACT_FUNCTIONS),
        mask_invalid("power({number}, {number1} * pi())"),
        ("({date} - {date1})", "epoch({date} - {date1}) / 86400"),  # a difference is in days
        ("days_between({date}, {date1})", "epoch({date1} - {date}) / 86400"),
    ],
}


def generate_expression(generator, value_type, depth):
    """Return the text of a random expression for procreg, and its text for DuckDB."""
    is_leaf = value_type not in TEMPLATES or (value_type in LEAVES and (depth <= 0 or generator.random() < 0.2))
    template = generator.choice(LEAVES[value_type] if is_leaf else TEMPLATES[value_type])
    text, reference = (template, template) if isinstance(template, str) else template
    fields = sorted({field for _, field, _, _ in Formatter().parse(text) if field})
    parts = {field: generate_expression(generator, field.rstrip("0123"), depth - 1) for field in fields}
    return (
        text.format_map({field: part[0] for field, part in parts.items()}),
        reference.format_map({field: part[1] for field, part in parts.items()}),
    )


@pytest.mark.parametrize("seed", range(3))
def test_random_expressions_agree_with_duckdb(tmp_path, seed):
    generator = random.Random(seed)
    columns = {
        name: pl.Series(name, generator.choices(values, k=ROW_COUNT), DTYPES.get(name))
        for name, values in COLUMN_VALUES.items()
    }
    pl.DataFrame(columns).write_parquet(tmp_path / "data.parquet")
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.read_parquet(str(tmp_path / "data.parquet")).create("data")
        connection.execute("create macro null_if_invalid(v) as case when isfinite(v) then v end")
        for _ in range(EXPRESSIONS_PER_SEED):
            text, reference = generate_expression(generator, "root", MAX_DEPTH + 1)
            expression = parse_expression(text, {}, SourceLocation("test"))
            actual = evaluate_expression(expression, columns, ROW_COUNT).values.to_list()
            expected = [value for (value,) in connection.execute(f"select {reference} from data").fetchall()]
            expected = [pytest.approx(value, rel=1e-12) if isinstance(value, float) else value for value in expected]
            assert actual == expected, text


def test_every_function_has_a_template():
    templates = str(TEMPLATES)
    assert [name for name in FUNCTIONS if f"{name}(" not in templates] == []
