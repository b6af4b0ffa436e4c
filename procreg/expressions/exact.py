"""The exact form of a value, where a double or a local time loses something that a comparison needs.

An integer beyond 2**53 has an Int128, a single-precision number its Float32, and a time with a UTC offset its
instant. The evaluator applies an operation to these too, and prefers that result where all operands have one.
"""

import re

import polars as pl

from procreg.values.dates import DATETIME
from procreg.values.text import format_as_text

MAX_EXACT_INTEGER = 2**53  # from here on, one double stands for several integers
MAX_LONG_INTEGER = 10**30  # so that no sum overflows an Int128
INTEGER_PATTERN = re.compile(r"[+-]?\d{1,30}", re.ASCII)
UTC_OFFSET_PATTERN = r"(?i)\d:\d\d[\d:.]*\s*(?:[ap]m\s*)?(?:z|utc|(?<sign>[+-])(?<hours>\d\d):?(?<minutes>\d\d)?)$"


def compute_exact_form(values: pl.Series, stored: pl.Series) -> pl.Series | None:
    """Return the exact form of `values`, which were converted from `stored`, or None if `values` lose nothing."""
    if values.dtype == pl.Datetime:
        instants = compute_instants(values, stored)
        return instants if instants.count() else None
    if not values.dtype.is_numeric() or stored.dtype == pl.Float64:
        return None
    if stored.dtype == pl.Float32:
        return stored
    numbers = values.cast(pl.Float64)
    if not has_long_integers(numbers):
        return None
    text = stored.cast(pl.String).str.replace(r"\.0*$", "")
    long_integers = pl.when(numbers.abs() < MAX_LONG_INTEGER).then(text.cast(pl.Int128, strict=False))
    return pl.select(pl.coalesce(long_integers, convert_to_integers(numbers))).to_series()


def format_exact_form(values: pl.Series, exact: pl.Series) -> pl.Series:
    """Return cells from which `compute_exact_form` gives `exact` again. It may be null in some rows."""
    if exact.dtype == pl.Float32:
        return exact.fill_null(values.cast(pl.Float32))
    if exact.dtype == pl.Datetime:
        return format_local_times(values, (values - exact).dt.total_minutes())
    return format_as_text(exact).fill_null(format_as_text(values))


def format_local_times(local_times: pl.Series, offset_minutes: pl.Series) -> pl.Series:
    """Return `local_times` in ISO 8601, each with its UTC offset unless that is null."""
    hours, minutes = (
        part.cast(pl.String).str.zfill(2) for part in (abs(offset_minutes) // 60, abs(offset_minutes) % 60)
    )
    offsets = pl.concat_str(
        pl.when(offset_minutes < 0).then(pl.lit("-")).otherwise(pl.lit("+")), hours, pl.lit(":"), minutes
    )
    return local_times.dt.to_string("%Y-%m-%dT%H:%M:%S%.f") + pl.select(offsets.fill_null("")).to_series()


def has_long_integers(numbers: pl.Series) -> bool:
    """Return whether any of the Float64 `numbers` may be a rounded integer."""
    return (numbers.abs() >= MAX_EXACT_INTEGER).any()


def convert_to_integers(numbers: pl.Series) -> pl.Series:
    """Return the Float64 `numbers` as Int128, or null where one has a fraction or may have been rounded."""
    is_exact = (numbers == numbers.floor()) & (numbers.abs() < MAX_EXACT_INTEGER)
    return pl.select(pl.when(is_exact).then(numbers.cast(pl.Int128, strict=False))).to_series()


def parse_long_integer(literal: float | str) -> pl.Series | None:
    """Return `literal` as one Int128 if it is an integer that a double would round."""
    text = str(literal).strip()
    is_long = INTEGER_PATTERN.fullmatch(text) and abs(int(text)) >= MAX_EXACT_INTEGER
    return pl.Series([int(text)], dtype=pl.Int128) if is_long else None


def compute_instants(local_times: pl.Series, labels: pl.Series) -> pl.Series:
    """Return `local_times` in UTC, or null where the same value in `labels` has no UTC offset or zone."""
    if isinstance(labels.dtype, pl.Datetime) and labels.dtype.time_zone:
        return labels.dt.convert_time_zone("UTC").dt.replace_time_zone(None).cast(DATETIME)
    if labels.dtype != pl.String or local_times.dtype != pl.Datetime:
        return pl.repeat(None, len(labels), dtype=DATETIME, eager=True)
    offsets = labels.str.extract_groups(UTC_OFFSET_PATTERN).struct.unnest()
    hours, minutes = (pl.col(name).cast(pl.Int64).fill_null(0) for name in ("hours", "minutes"))
    offset = pl.duration(minutes=pl.when(pl.col("sign") == "-").then(-1).otherwise(1) * (60 * hours + minutes))
    return offsets.select(pl.when(labels.str.contains(UTC_OFFSET_PATTERN)).then(local_times - offset)).to_series()
