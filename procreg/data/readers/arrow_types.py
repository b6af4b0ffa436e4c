"""Convert the Arrow types that polars loads but cannot compute with: pandas periods, extensions, fixed offsets."""

import datetime as dt
import json
import re

import polars as pl

UTC_OFFSET = re.compile(r"([+-])(\d\d):?(\d\d)")
PERIOD_FREQUENCY = re.compile(r"\d*([A-Za-z]+)(?:-([A-Z]{3}))?")
WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
# By pandas frequency, old names included: the nanoseconds in a period, and the format in which pandas prints it.
FIXED_PERIODS = {
    "D": (86_400 * 10**9, "%F"),
    **dict.fromkeys(("h", "H"), (3600 * 10**9, "%F %R")),
    **dict.fromkeys(("min", "T"), (60 * 10**9, "%F %R")),
    **dict.fromkeys(("s", "S"), (10**9, "%F %T")),
    **dict.fromkeys(("ms", "L"), (10**6, "%F %T%.3f")),
    **dict.fromkeys(("us", "U"), (10**3, "%F %T%.6f")),
    **dict.fromkeys(("ns", "N"), (1, "%F %T%.9f")),
}


def convert_arrow_types(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Return `frame` with periods as text, other extension types as their storage, and offsets as time zones."""
    conversions = [
        conversion.alias(name)
        for index, (name, dtype) in enumerate(frame.collect_schema().items())
        if (conversion := _build_conversion(pl.nth(index), dtype)) is not None
    ]
    return frame.with_columns(conversions) if conversions else frame


def _build_conversion(column: pl.Expr, dtype: pl.DataType) -> pl.Expr | None:
    if isinstance(dtype, pl.Extension):
        if dtype.ext_name() == "pandas.period":
            return _format_periods(column.ext.storage(), json.loads(dtype.ext_metadata() or "{}")["freq"])
        return column.ext.storage()
    if isinstance(dtype, pl.Datetime) and (match := UTC_OFFSET.fullmatch(dtype.time_zone or "")):
        # Polars has no zone for such an offset. As text, the value keeps both its local time and its instant.
        sign, hours, minutes = match.groups()
        offset = dt.timedelta(hours=int(sign + hours), minutes=int(sign + minutes))
        local_time = column.to_physical().cast(pl.Datetime(dtype.time_unit)) + offset
        return local_time.dt.to_string(f"%F %T%.f{sign}{hours}:{minutes}")
    return None


def _format_periods(ordinals: pl.Expr, frequency: str) -> pl.Expr:
    """Format periods as pandas prints them: 2026, 2026Q1, 2026-01. Ordinal 0 is the period at the start of 1970."""
    match = PERIOD_FREQUENCY.fullmatch(frequency)
    unit, anchor = match.groups() if match else (frequency, None)
    match unit:
        case "Y" | "A":
            return (ordinals + 1970).cast(pl.String)
        case "Q":
            return pl.format("{}Q{}", ordinals // 4 + 1970, ordinals % 4 + 1)
        case "M":
            return pl.format("{}-{}", ordinals // 12 + 1970, (ordinals % 12 + 1).cast(pl.String).str.zfill(2))
        case "W":  # `anchor` is the last day; week 0 ends on Sunday 1969-12-28, or in the six days after
            last_days = ordinals * 7 - 4 + WEEKDAYS.index(anchor or "SUN")
            return pl.format("{}/{}", (last_days - 6).cast(pl.Date), last_days.cast(pl.Date))
        case "B":  # business days; 1970-01-01 was a Thursday
            return ((ordinals + 3) // 5 * 7 + (ordinals + 3) % 5 - 3).cast(pl.Date).cast(pl.String)
        case _ if unit in FIXED_PERIODS:
            nanoseconds, text_format = FIXED_PERIODS[unit]
            if nanoseconds == 1:
                return ordinals.cast(pl.Datetime("ns")).dt.to_string(text_format)
            return (ordinals * (nanoseconds // 1000)).cast(pl.Datetime("us")).dt.to_string(text_format)
    return ordinals
