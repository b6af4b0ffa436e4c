"""Restore the column types of a table that procreg wrote as CSV or as a workbook.

A column gets a type only if each of its values is in the form that procreg writes for that type, so `007` and `1.10`
stay text.
"""

from collections.abc import Callable

import polars as pl

INTEGER = r"0|-?[1-9]\d{0,17}"
FLOAT = r"-?(?:(?:0|[1-9]\d{0,15})(?:\.0|\.\d*[1-9])?|[1-9](?:\.\d*[1-9])?e[+-]\d+|inf)"
DATE = r"\d{4}-\d\d-\d\d"
TIME = r"\d\d:\d\d:\d\d(?:\.\d+)?"


def _parse_datetime(text: pl.Expr) -> pl.Expr:
    # A workbook gives a date for a datetime at midnight.
    iso_text = text.str.replace(f"^({DATE})$", "${1}T00:00:00").str.replace(" ", "T")
    return iso_text.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", time_unit="us", strict=False)


# In order of precedence.
PARSER_BY_PATTERN: frozendict[str, Callable[[pl.Expr], pl.Expr]] = frozendict(
    {
        INTEGER: lambda text: text.cast(pl.Int64, strict=False),
        FLOAT: lambda text: text.cast(pl.Float64, strict=False),
        "true|false": lambda text: text == "true",
        DATE: lambda text: text.str.to_date("%Y-%m-%d", strict=False),
        f"{DATE}(?:[T ]{TIME})?": _parse_datetime,
    }
)


def restore_column_types(table: pl.LazyFrame) -> pl.LazyFrame:
    """Return the text table `table` with numbers, booleans, dates and datetimes parsed. This reads it once."""
    columns = [pl.nth(index) for index in range(len(table.collect_schema()))]
    pattern_indices = table.select(
        _find_pattern_index(column).alias(str(index)) for index, column in enumerate(columns)
    ).collect(engine="streaming")
    parsers = list(PARSER_BY_PATTERN.values())
    return table.with_columns(
        parsers[pattern_index](column)
        for column, pattern_index in zip(columns, pattern_indices.row(0), strict=True)
        if pattern_index is not None
    )


def _find_pattern_index(column: pl.Expr) -> pl.Expr:
    """Return the index of the first pattern that parses all of `column`, or null. An empty column counts as FLOAT."""
    candidates = [pl.when(column.count() == 0).then(list(PARSER_BY_PATTERN).index(FLOAT))]
    for index, (pattern, parse) in enumerate(PARSER_BY_PATTERN.items()):
        matching = pl.when(column.str.contains(f"^(?:{pattern})$")).then(column)
        candidates.append(pl.when(parse(matching).count() == column.count()).then(index))
    return pl.coalesce(candidates)
