"""The markup of .ods sheets (OpenDocument 1.3 part 3, section 9.1)."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
lazy import html

from procreg.data.readers.workbook.markup import CellPosition, Formula, SavedValue, SheetMarkup

CONTENT_PART = "content.xml"
TABLE_OR_ROW = re.compile(
    rb'<table:table\s[^>]*?table:name="(?P<sheet_name>[^"]*)"'
    rb"|<table:table-row\b(?P<attributes>[^>]*)(?<!/)>(?P<cells>.*?)</table:table-row>",
    re.DOTALL,
)
CELL_TAG = re.compile(rb"<table:(?:covered-)?table-cell\b((?:[^>\"]|\"[^\"]*\")*)>(<text:p)?")
REPEAT_COUNT = re.compile(rb'\stable:number-(?:rows|columns)-repeated="(\d+)"')
ROW_SPAN = re.compile(rb'table:number-rows-spanned="(\d+)"')
HIDDEN_ATTRIBUTE = re.compile(rb'table:visibility="(?:collapse|filter)"')
FORMULA_ATTRIBUTE = re.compile(rb'table:formula="(?:\w+:)?=?([^"]*)"')
LOCAL_REFERENCE = re.compile(r"\[\.([$\w]+)(?:(:)\.([$\w]+))?\]")


@dataclass
class ScannedSheet:
    """The markup of a sheet, and the original line of each row that `compact_content` retained."""

    markup: SheetMarkup = field(default_factory=SheetMarkup)
    lines: list[int] = field(default_factory=list)
    merged_ranges: list[tuple[tuple[int, int], tuple[int, int]]] = field(default_factory=list)


def compact_content(xml: bytes) -> tuple[bytes, dict[str, ScannedSheet]]:
    """Return `xml` with each run of empty rows cut to one row, and the markup of its sheets by name.

    Calamine would allocate 32 bytes for each cell of the run.
    """
    sheets: dict[str, ScannedSheet] = {}
    sheet, next_line = ScannedSheet(), 1

    def scan_element(element: re.Match[bytes]) -> bytes:
        nonlocal sheet, next_line
        if element["sheet_name"] is not None:
            sheet, next_line = ScannedSheet(), 1
            sheets[html.unescape(element["sheet_name"].decode())] = sheet
            return element[0]
        cells = element["cells"]
        lines = range(next_line, next_line + _get_repeat_count(element["attributes"]))
        next_line = lines.stop
        has_formulas = b"table:formula=" in cells
        if not has_formulas and b"office:" not in cells and b"<text:p" not in cells:
            sheet.lines.append(lines.start)
            return b"<table:table-row><table:table-cell/></table:table-row>"
        sheet.lines += lines
        if HIDDEN_ATTRIBUTE.search(element["attributes"]):
            sheet.markup.hidden_lines.update(lines)
        if has_formulas:
            sheet.markup.formulas += [formula for line in lines for formula in _find_formulas(cells, line)]
        if b"table:number-rows-spanned" in cells:
            sheet.merged_ranges += _find_merged_ranges(cells, lines.start - 1)
        return element[0]

    return TABLE_OR_ROW.sub(scan_element, _expand_empty_rows(xml)), sheets


def _expand_empty_rows(xml: bytes) -> bytes:
    return re.sub(rb"(<table:table-row\b[^>]*)/>", rb"\1></table:table-row>", xml)


def _get_repeat_count(attributes: bytes) -> int:
    repeat_count = REPEAT_COUNT.search(attributes)
    return int(repeat_count[1]) if repeat_count else 1


def _iterate_cells(cells: bytes) -> Iterator[tuple[range, bytes, bool]]:
    """Yield the column indices and the attributes of each cell element of a row, and whether it has text."""
    next_index = 0
    for attributes, paragraph in CELL_TAG.findall(cells):
        column_indices = range(next_index, next_index + _get_repeat_count(attributes))
        next_index = column_indices.stop
        yield column_indices, attributes, bool(paragraph)


def _find_merged_ranges(cells: bytes, row_index: int) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
    for column_indices, attributes, _ in _iterate_cells(cells):
        if row_span := ROW_SPAN.search(attributes):
            yield (row_index, column_indices[0]), (row_index + int(row_span[1]) - 1, column_indices[0])


def _find_formulas(cells: bytes, line: int) -> Iterator[Formula]:
    for column_indices, attributes, has_text in _iterate_cells(cells):
        if not (formula := FORMULA_ATTRIBUTE.search(attributes)):
            continue
        # Any other reference names a sheet, which A1 notation marks with `!`.
        text = LOCAL_REFERENCE.sub(r"\1\2\3", formula[1].decode()).replace("[", "!")
        if b'office:value="0"' in attributes:
            saved_value = SavedValue.PLACEHOLDER
        else:
            saved_value = SavedValue.CALCULATED if has_text or b"value=" in attributes else SavedValue.ABSENT
        for column_index in column_indices:
            position = CellPosition(line, column_index)
            yield Formula(position, text, position, saved_value)
