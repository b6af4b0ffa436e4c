"""Conversion of a column to dates or durations, with one order of day and month for the whole column."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import polars as pl

from procreg.data.parsing.number_columns import RowLocator
from procreg.data.parsing.rules import INVALID_CELL, ParseRules, build_setting
from procreg.errors import DataError, Setting, SourceLocation
from procreg.values import dates
from procreg.values.numbers import DEFAULT_MISSING_CODES
from procreg.values.text import find_first_true, format_as_text, quote_cell, replace_with_null, trim_cells

DURATION = pl.Duration("us")
DAY_NUMBER = re.compile(r"\d{5}(\.\d+)?")
TWO_FIELD_DURATION = r"^[-−]?\d+:\d\d$"
THREE_FIELD_DURATION = r"^[-−]?\d+:\d\d:[\d.]+$"
MAX_ADVISED_CODES = 20
type ValueLocator = Callable[[str], SourceLocation]


@dataclass
class DateParser:
    """Parses one column block by block. What an earlier block has determined holds for the later ones."""

    rules: ParseRules
    scan_column: Callable[[], Iterable[pl.Series]]  # a separate pass over the raw cells
    notes: dict[str, None]
    is_single_block: bool = False  # otherwise a later block may have times, so plain dates become Datetime
    order: str | None = None
    dtype: pl.DataType | None = None
    duration_examples: dict[str, str] = field(default_factory=dict)  # by pattern

    def parse(self, cells: pl.Series, locate_row: RowLocator) -> pl.Series:
        """Return `cells` as Date, Datetime or Duration. Raise DataError for a cell that is invalid or ambiguous."""
        if isinstance(cells.dtype, pl.Datetime):
            return cells.dt.replace_time_zone(None).cast(dates.DATETIME)
        if cells.dtype == pl.Time:
            return (cells.cast(pl.Int64) // 1000).cast(DURATION)
        if cells.dtype in (pl.Date, pl.Duration):
            return cells if cells.dtype == pl.Date else cells.cast(DURATION)
        cells = replace_with_null(format_as_text(cells), DEFAULT_MISSING_CODES)
        values = cells.drop_nulls().unique(maintain_order=True)
        self.dtype = self.dtype or self._choose_dtype(values)

        def locate_value(value: str) -> SourceLocation:
            return locate_row(find_first_true(cells == value))

        if self.dtype == DURATION:
            parsed = self._parse_durations(values, locate_value)
        else:
            parsed = self._parse_dates(values, locate_value, locate_row(0))
        if parsed.has_nulls():
            invalid_values = values.filter(parsed.is_null())
            raise self._build_invalid_error(invalid_values, locate_value(invalid_values[0]))
        return cells.replace_strict(values, parsed, default=None, return_dtype=parsed.dtype).cast(self.dtype)

    def _choose_dtype(self, values: pl.Series) -> pl.DataType:
        if values.is_empty() and not self.is_single_block:
            values = next(filter(len, self._scan_values()), values)
        first_values = values.head(100)
        if 2 * dates.parse_durations(first_values).count() > len(first_values):
            return DURATION
        is_plain = self.is_single_block and len(values) and not dates.has_times(values, self.rules.date_format)
        return pl.Date() if is_plain else dates.DATETIME

    def _scan_values(self) -> Iterator[pl.Series]:
        codes = [*self.rules.missing, *DEFAULT_MISSING_CODES]
        for cells in self.scan_column():
            yield replace_with_null(trim_cells(format_as_text(cells).unique()), codes).drop_nulls()

    def _parse_durations(self, values: pl.Series, locate_value: ValueLocator) -> pl.Series:
        if self.rules.date_format not in (dates.HOURS_FORMAT, dates.MINUTES_FORMAT):
            for pattern in (TWO_FIELD_DURATION, THREE_FIELD_DURATION):
                if len(matches := values.filter(values.str.contains(pattern))):
                    self.duration_examples.setdefault(pattern, matches[0])
                    if len(self.duration_examples) > 1:
                        raise self._build_duration_error(locate_value(matches[0]))
            if TWO_FIELD_DURATION in self.duration_examples:
                self.notes["has times of two fields, read as hours and minutes"] = None
        return dates.parse_durations(values, self.rules.date_format)

    def _build_duration_error(self, location: SourceLocation) -> DataError:
        short, long = self.duration_examples[TWO_FIELD_DURATION], self.duration_examples[THREE_FIELD_DURATION]
        settings = [
            Setting("date_format", dates.HOURS_FORMAT, "If it is hours and minutes"),
            Setting("date_format", dates.MINUTES_FORMAT, "If it is minutes and seconds"),
        ]
        return DataError(location, f"'{short}' beside '{long}' could be read in two ways.", settings=settings)

    def _parse_dates(self, values: pl.Series, locate_value: ValueLocator, location: SourceLocation) -> pl.Series:
        date_format, year_cutoff = self.rules.date_format, self.rules.year_cutoff
        candidates = dates.parse_date_candidates(values, date_format, location, year_cutoff)
        order_matters = candidates.to_series(0).ne_missing(candidates.to_series(-1))
        if not self.order and order_matters.any():
            self.order = _choose_order(candidates) or self._scan_for_order(location)
            if not self.order:
                value = values[find_first_true(order_matters)]
                raise dates.build_order_error(value, locate_value(value))
            self.notes[f"has dates with the {self.order}"] = None
        parsed = candidates[self.order or candidates.columns[0]]
        if year_cutoff is None and (is_future := dates.match_future_years(values, parsed, date_format)).any():
            index = find_first_true(is_future)
            raise dates.build_century_error(values[index], parsed[index].year, locate_value(values[index]))
        return parsed

    def _scan_for_order(self, location: SourceLocation) -> str | None:
        """In a sorted file, the first day above 12 can be many blocks away."""
        for values in () if self.is_single_block else self._scan_values():
            if order := _choose_order(dates.parse_date_candidates(values, None, location)):
                return order
        return None

    def _build_invalid_error(self, invalid_values: pl.Series, location: SourceLocation) -> DataError:
        value = invalid_values[0]
        reason = f"{quote_cell(value)} is not {'a time' if self.dtype == DURATION else 'a date'}."
        if DAY_NUMBER.fullmatch(value):
            reason += " If it counts days, as in a spreadsheet or SAS, give the column a date format and save it again."
        elif re.search(r"\d", value) and self.dtype != DURATION:
            reason += " " + self.rules.get_hint("date_format", dates.DATE_FORMAT_HINT)
        settings = []
        has_dates = invalid_values.str.contains(r"[1-9]\d*\D+\d+\D+\d").any()  # perhaps in another order
        if "missing" in self.rules.supported_keys and len(invalid_values) <= MAX_ADVISED_CODES and not has_dates:
            codes = [*self.rules.missing, *invalid_values]
            settings.append(build_setting("If it stands for a missing value", missing=codes))
        return DataError(location, reason, settings=settings, code=INVALID_CELL)


def _choose_order(candidates: pl.DataFrame) -> str | None:
    best, other = sorted(candidates, key=pl.Series.null_count)
    return best.name if best.null_count() < other.null_count() else None
