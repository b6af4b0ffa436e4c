"""Comparison of text with a literal that looks like a number, a date or a time."""

import re
from collections.abc import Callable, Sequence

import polars as pl

from procreg.errors import JobError, SourceLocation
from procreg.expressions.ast import ParameterValue
from procreg.expressions.operands import Operand, Vector
from procreg.expressions.tokens import ISO_DATE_PATTERN
from procreg.values.dates import parse_durations, parse_unambiguous_dates
from procreg.values.numbers import DEFAULT_MISSING_CODES, normalize_decimals
from procreg.values.text import replace_with_null

NUMBER_OR_DATE_PATTERN = re.compile(r"[-+]?\d[-\d\s.,/:]*|\d{1,4}[./-]\w+[./-]\d{1,4}([T ].*)?")


def prepare_text_comparison(
    operands: Sequence[Operand], texts: list[pl.Series], is_ordering: bool, location: SourceLocation
) -> list[pl.Series]:
    """Return `texts`, the converted `operands`, in a form that compares as the literals among them suggest.

    As text, 10 sorts before 9, and 9:00 differs from 09:00. So times and dates are parsed, and a number is rejected.
    """
    literals = [str(operand.value) for operand in operands if not isinstance(operand, Vector)]
    if not is_ordering and "" in literals:  # the readers turn empty text into null
        is_column = [isinstance(operand, Vector) and bool(operand.column_name) for operand in operands]
        texts = [text.fill_null("") if fills else text for text, fills in zip(texts, is_column, strict=True)]
    if not is_ordering and any(isinstance(operand, ParameterValue) for operand in operands):
        texts = [normalize_decimals(text) for text in texts]  # the parameter may be a number or a label
    for literal in map(str.strip, literals if is_ordering else literals[:1]):
        cell = pl.Series([literal])
        if ISO_DATE_PATTERN.fullmatch(literal):
            return [_parse_times(text, parse_unambiguous_dates, literal, is_ordering, location) for text in texts]
        if literal.removeprefix("-")[:1].isdigit() and parse_durations(cell).count():
            return [_parse_times(text, parse_durations, literal, is_ordering, location) for text in texts]
        if is_ordering and (NUMBER_OR_DATE_PATTERN.fullmatch(literal) or parse_unambiguous_dates(cell).count()):
            hint = "Write a date as '2026-01-31', a time as '9:30', and a number without quotes."
            raise JobError(location, f"'{literal}' would be compared as text. {hint}")
    return texts


def _parse_times(
    text: pl.Series, parse: Callable[[pl.Series], pl.Series], example: str, is_ordering: bool, location: SourceLocation
) -> pl.Series:
    present = replace_with_null(text, DEFAULT_MISSING_CODES)
    distinct = present.unique().drop_nulls()
    microseconds = text.replace_strict(distinct, parse(distinct).cast(pl.Int64), default=None, return_dtype=pl.Int64)
    if not is_ordering:  # text that is no time stays as it is; no cell starts with a null character
        return ("\0" + microseconds.cast(pl.String)).fill_null(text)
    if microseconds.count() < present.count():
        hint = "For the time of a date use hour(d) and minute(d). List what means missing under `missing:`."
        raise JobError(location, f"some values cannot be read as a time or date like '{example}'. {hint}")
    return microseconds
