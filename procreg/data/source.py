"""The protocol of a data source: it lists its columns, then reads those that a job uses, typed by their role."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Literal, Protocol

import polars as pl

from procreg.errors import DataError, SourceLocation
from procreg.expressions.column_types import ROW_NUMBER, ColumnType

__all__ = [
    "BATCH_CELLS",
    "ROW_NUMBER",
    "ColumnType",
    "NotNumericError",
    "Source",
    "TemporalType",
    "TotalsFilter",
    "ignore_total_rows",
]

BATCH_CELLS = 2_000_000  # the approximate size of a batch, so that memory does not grow with the row count

# Given a batch and a mask of its suspected total rows, returns the mask of those that the job would fit as data.
type TotalsFilter = Callable[[pl.DataFrame, pl.Series], pl.Series]
# A timestamp is a date with a time, an instant also has a UTC offset or zone, and a time of day is a duration.
type TemporalType = Literal["date", "timestamp", "instant", "duration"]


class NotNumericError(DataError):
    """A column that is read as a number has only text or dates. The caller knows its role, and adds the advice."""

    def __init__(
        self, location: SourceLocation, reason: str, column: str = "", temporal_type: TemporalType | None = None
    ) -> None:
        super().__init__(location, reason)
        self.column = column
        self.temporal_type = temporal_type


def ignore_total_rows(_: pl.DataFrame, total_row_mask: pl.Series) -> pl.Series:
    """The TotalsFilter of rows that are not fitted."""
    return total_row_mask.clear()


class Source(Protocol):
    """An open data source."""

    @property
    def name(self) -> str:
        """The name for messages: the path, or a database URL without its password."""

    @property
    def columns(self) -> Sequence[str]:
        """The trimmed column names, in source order, without ROW_NUMBER."""

    @property
    def labels(self) -> Mapping[str, str]:
        """The variable labels that the source stores."""

    @property
    def hashes(self) -> Mapping[str, str]:
        """SHA-256 of the bytes that were read, by file name relative to the job. Complete after `read_batches`."""

    @property
    def float32_columns(self) -> Collection[str]:
        """The columns that the source stores in single precision."""

    def estimate_numeric_columns(self) -> Sequence[str]:
        """Return the columns in which at least half of the first values are numbers."""

    def find_numeric_columns(self, names: Collection[str] | None = None) -> Sequence[str]:
        """Return those of `names`, by default all columns, in which at least half of all values are numbers."""

    def read_batches(
        self,
        column_types: Mapping[str, ColumnType],
        totals_filter: TotalsFilter | None = None,
        views: Mapping[str, tuple[str, ColumnType]] = frozendict(),
    ) -> Iterator[pl.DataFrame]:
        """Yield ROW_NUMBER (Int64, counting data rows from 1), then the columns of `column_types` in source order.

        Each of `views` follows, under its key: a column that `column_types` has as LABEL, converted to another type.
        There is at least one batch, and all have the same schema. A source that has a ROW_NUMBER column keeps it.
        A suspected total row raises DataError, unless `totals_filter` shows that it is not fitted as data.
        """
