"""Readers of the sources that are already in memory: rows in the job, and data frames."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from procreg.data.parsing.cells import ColumnConverter
from procreg.data.parsing.rules import ParseRules
from procreg.data.readers.arrow_types import convert_arrow_types
from procreg.data.readers.base import SAMPLE_ROW_COUNT, RawBlock, Reader, build_row_locator
from procreg.data.readers.python_values import build_series, format_cells
from procreg.data.source import ColumnType
from procreg.errors import DataError, JobError
from procreg.job.sources import FrameData, InlineData
from procreg.log import Log


class InlineReader(Reader):
    """Reads the rows that a job lists under `rows`. Names that differ only in letter case are one column."""

    stores_numbers_as_text = True

    def __init__(self, spec: InlineData, log: Log) -> None:
        super().__init__(spec.location.file, ParseRules(separator=","), log)
        if not any(row.cells for row in spec.rows):
            raise DataError(spec.location, "there are no rows. Give each as {column: value}.")
        self._row_locations = [row.location for row in spec.rows]
        self._rows = [{name.strip().casefold(): cell for name, cell in row.cells.items()} for row in spec.rows]
        names_by_key: dict[str, str] = {}
        for name in (name.strip() for row in spec.rows for name in row.cells):
            names_by_key.setdefault(name.casefold(), name)
        self.field_names = list(names_by_key.values())

    def read_sample(self) -> list[pl.Series]:
        return [
            pl.Series(name, [row.get(name.casefold()) for row in self._rows], pl.String) for name in self.field_names
        ]

    def read_blocks(self, columns: Mapping[str, ColumnConverter]) -> Iterator[RawBlock]:
        yield RawBlock(pl.DataFrame(self.sample), self._row_locations.__getitem__)


class DataFrameReader(Reader):
    """Reads a polars or pandas frame that was passed to the Python API."""

    def __init__(self, spec: FrameData, log: Log) -> None:
        super().__init__(spec.name, ParseRules(), log)
        self._frame: Any = spec.frame.collect() if isinstance(spec.frame, pl.LazyFrame) else spec.frame
        if isinstance(self._frame, pl.DataFrame):
            self._frame = convert_arrow_types(self._frame.lazy()).collect()
        if not (hasattr(self._frame, "columns") and hasattr(self._frame, "head")):
            reason = f"the data is a {type(self._frame).__name__}. Give a polars or pandas DataFrame."
            raise JobError(spec.location, reason)
        self.field_names = [str(name).strip() for name in self._frame.columns]

    def read_sample(self) -> list[pl.Series]:
        head = self._frame.head(SAMPLE_ROW_COUNT)
        return [
            _extract_column(head, index, ColumnType.LABEL).alias(name) for index, name in enumerate(self.field_names)
        ]

    def read_blocks(self, columns: Mapping[str, ColumnConverter]) -> Iterator[RawBlock]:
        cells = [
            _extract_column(self._frame, self.field_names.index(name), converter.column_type).alias(name)
            for name, converter in columns.items()
        ]
        yield RawBlock(pl.DataFrame(cells or None, height=len(self._frame)), build_row_locator(self.name))


def _extract_column(frame: Any, index: int, column_type: ColumnType) -> pl.Series:
    """Convert a pandas column through numpy or Python values, as polars' own conversion needs pyarrow."""
    if isinstance(frame, pl.DataFrame):
        return frame.to_series(index)
    column = frame.iloc[:, index]
    array = column.to_numpy()
    if array.dtype == column.dtype and array.dtype.kind in "biufMm":
        is_temporal = array.dtype.kind in "Mm"
        return pl.Series(array.astype(f"{array.dtype.kind}8[us]") if is_temporal else array)
    if getattr(column.dtype, "numpy_dtype", None) == "float32":  # the nullable Float32
        return pl.Series(column.to_numpy("float32", na_value=math.nan))
    objects: list[Any] = column.astype(object).where(column.notna(), None).tolist()
    values = [value.to_pydatetime() if hasattr(value, "to_pydatetime") else value for value in objects]
    series = build_series("", values, column_type)
    # Polars converts an offset that it has no zone for to UTC. Text keeps the local time as well as the instant.
    is_utc = isinstance(series.dtype, pl.Datetime) and series.dtype.time_zone == "UTC"
    return format_cells("", values) if is_utc and any(value and value.utcoffset() for value in values) else series
