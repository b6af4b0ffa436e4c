"""Writes the result tables as the sheets of one Excel workbook, a row at a time."""

import math
from collections.abc import Iterator, Mapping
from datetime import date, datetime, time
from itertools import chain, count, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from xlsxwriter import Workbook  # type: ignore[import-untyped]
from xlsxwriter.exceptions import FileCreateError  # type: ignore[import-untyped]

from procreg.errors import JobError, SourceLocation
from procreg.results.tables import ResultTable

MAX_SHEET_ROWS = 1_048_576
MAX_SHEET_NAME_LENGTH = 31
MIN_YEAR = 1900  # Excel has no earlier dates
MAX_EXACT_INTEGER = 2**53
COLUMN_WIDTH = 14
CREATION_TIME = datetime(2000, 1, 1)  # fixed, so that equal tables give equal bytes
NUMBER_FORMATS_BY_TYPE = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss"}

SheetRow = tuple[Any, ...]


class _RoundTripFloat(float):
    """A float that formats with all its digits. XlsxWriter asks for 16, one too few to read a double back."""

    def __format__(self, _: str) -> str:
        return repr(self).upper()


def write_workbook(tables: Mapping[str, ResultTable], path: Path) -> None:
    """Write a sheet for each of `tables`, and further sheets for a table that is too long for one."""
    with TemporaryDirectory(dir=path.parent) as scratch_directory:
        options = {"constant_memory": True, "tmpdir": scratch_directory, "use_zip64": True, "remove_timezone": True}
        try:
            with Workbook(path, options) as workbook:
                workbook.set_properties({"created": CREATION_TIME})
                _write_sheets(workbook, tables)
        except FileCreateError as error:
            raise error.args[0] from None  # the underlying OSError


def _write_sheets(workbook: Any, tables: Mapping[str, ResultTable]) -> None:
    formats_by_type = {
        value_type: workbook.add_format({"num_format": number_format})
        for value_type, number_format in NUMBER_FORMATS_BY_TYPE.items()
    }
    header_format = workbook.add_format({"bold": True})
    for name, table in tables.items():
        for sheet_name, header, rows in _split_into_sheets(name, table):
            sheet = workbook.add_worksheet(sheet_name)
            sheet.freeze_panes(1, 0)
            sheet.set_column(0, len(header) - 1, COLUMN_WIDTH)
            sheet.set_row(0, None, header_format)
            _write_rows(sheet, chain([header], rows), formats_by_type)


def _split_into_sheets(name: str, table: ResultTable) -> Iterator[tuple[str, SheetRow, Iterator[SheetRow]]]:
    """Yield each sheet's name, header and rows. The rows must be consumed before the next sheet is requested."""
    batches = table.iter_batches()
    first_batch = next(batches)
    rows = (row for batch in chain([first_batch], batches) for row in batch.iter_rows())
    for sheet_number in count(1):
        first_row = list(islice(rows, 1))
        if sheet_number > 1 and not first_row:
            return
        suffix = f" ({sheet_number})" if sheet_number > 1 else ""
        sheet_name = name[: MAX_SHEET_NAME_LENGTH - len(suffix)] + suffix
        yield sheet_name, tuple(first_batch.columns), chain(first_row, islice(rows, MAX_SHEET_ROWS - 2))


def _write_rows(sheet: Any, rows: Iterator[SheetRow], formats_by_type: Mapping[Any, Any]) -> None:
    for row_index, row in enumerate(rows):
        for column_index, value in enumerate(row):
            if value is not None and _write_cell(sheet, row_index, column_index, value, formats_by_type) != 0:
                raise JobError(
                    SourceLocation("tables.xlsx", key_path=f"sheet {sheet.name}, column {column_index + 1}"),
                    "Excel allows at most 16,384 columns, and 32,767 characters in a cell. Set archive.tables to csv.",
                )


def _write_cell(sheet: Any, row_index: int, column_index: int, value: Any, formats_by_type: Mapping[Any, Any]) -> Any:
    """Return XlsxWriter's status, which is 0 if the value was written in full."""
    value_type = type(value)
    if value_type is float and math.isfinite(value):
        return sheet.write_number(row_index, column_index, _RoundTripFloat(value))
    if value_type is int and abs(value) <= MAX_EXACT_INTEGER:
        return sheet.write_number(row_index, column_index, value)
    if value_type is bool:
        return sheet.write_boolean(row_index, column_index, value)
    if value_type in formats_by_type and getattr(value, "year", MIN_YEAR) >= MIN_YEAR:
        return sheet.write_datetime(row_index, column_index, value, formats_by_type[value_type])
    text = str(value)
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would treat it as its own rich text markup
        return sheet.write_rich_string(row_index, column_index, text[0], text[1], text[2:])
    return sheet.write_string(row_index, column_index, text)
