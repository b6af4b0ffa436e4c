"""The reader of SPSS files."""

import datetime as dt
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, override

import polars as pl
import pyreadstat

from procreg.data.parsing.cells import ColumnConverter
from procreg.data.readers.base import RawBlock
from procreg.data.readers.python_values import format_cell
from procreg.data.readers.readstat import SECONDS_PER_DAY, ReadStatReader, convert_days, convert_seconds, convert_time

SPSS_EPOCH = dt.date(1582, 10, 14)  # dates and timestamps count seconds from it
DATE_FORMATS = frozenset({"DATE", "ADATE", "EDATE", "JDATE", "SDATE", "QYR", "MOYR", "WKYR"})
DATETIME_FORMATS = frozenset({"DATETIME", "YMDHMS"})
TIME_FORMATS = frozenset({"TIME", "DTIME", "MTIME"})


class SpssReader(ReadStatReader):
    """Reads a .sav or .zsav file. The values that it declares as missing are missing."""

    format_name = "an SPSS file"

    def get_parser(self) -> Callable[..., Any]:
        return pyreadstat.read_sav

    def apply_format(self, numbers: pl.Series, format_text: str) -> pl.Series | None:
        format_name = format_text.rstrip("0123456789.")
        if format_name in DATE_FORMATS:
            return convert_days(numbers / SECONDS_PER_DAY, SPSS_EPOCH)
        if format_name in DATETIME_FORMATS:
            return convert_seconds(numbers, SPSS_EPOCH)
        return convert_time(numbers) if format_name in TIME_FORMATS else None

    @override
    def read_blocks(self, columns: Mapping[str, ColumnConverter]) -> Iterator[RawBlock]:
        for name in columns:
            if ranges := self._missing_ranges.get(self.stored_names[name]):
                codes = ", ".join(_format_range(bounds["lo"], bounds["hi"]) for bounds in ranges)
                self.log_note(f"{self.name}, column '{name}': the file declares {codes} as missing.")
        return super().read_blocks(columns)

    @cached_property
    def _missing_ranges(self) -> Mapping[str, list[dict[str, object]]]:
        _, metadata = self.parse_content(metadataonly=True, user_missing=True)
        return dict(metadata.missing_ranges)


def _format_range(minimum: object, maximum: object) -> str:
    return format_cell(minimum) if minimum == maximum else f"{format_cell(minimum)} to {format_cell(maximum)}"
