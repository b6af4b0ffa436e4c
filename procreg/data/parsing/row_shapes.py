"""Tests of what a row of cells looks like: data, a header, units or a comment."""

import re
from collections.abc import Iterable, Mapping, Sequence
from unicodedata import normalize

from procreg.values.numbers import DEFAULT_MISSING_CODES

type Row = Sequence[str]
type Rows = Mapping[int, Row]  # by line number, without blank rows

CELL_SEPARATOR = "\x1f"  # joins the cells of a row that has no text of its own
COMMON_COMMENT_PREFIXES = ("#", "%", "//", "!")
SPREADSHEET_ERROR = r"#(?:N/A|DIV/0!|NAME\?|NULL!|NUM!|REF!|VALUE!)"
MAX_VALUE_LENGTH = 40
NUMERIC_CELL = re.compile(r"\W{0,3}\d[\d\W]*(?:[eE][-+]?\d+)?")  # also 2026-01-31 and $5
VALUE_CELL = re.compile(r"\W{0,3}\d[\d\W]*+(?:[^\W\d]{1,3}+(?![^\W\d])[\d\W]*+){0,2}")  # also 125 b and 14MAR2026
UNIT_CELL = re.compile(
    r"[(\[].*[)\]]|[-=_+|:]+|\S{0,8}[/%°]\S{0,8}|\d+[sdn]|deg\w*|units?|pp[mb]|counts?|Avg|Smp|Tot|"
    r"[kcmµμun]?(?:g|l|L|m|M|mol|s|Pa|V|A|AU|W|J|N|Hz)|sec|min|hr?|days?|yr|years?|K|rpm|bar|psi|ft|lbs?"
)


def is_blank(row: Row) -> bool:
    """Return whether `row` has only whitespace."""
    return not "".join(row).strip()


def normalize_name(cell: str) -> str:
    """Return `cell` as a column name. A name that is wrapped inside its cell has line breaks."""
    return normalize("NFC", " ".join(cell.split()) if "\n" in cell else cell.strip())


def is_numeric(cell: str) -> bool:
    """Return whether `cell` is a number, date or time that has no letters."""
    return len(cell) <= MAX_VALUE_LENGTH and NUMERIC_CELL.fullmatch(cell.strip()) is not None


def is_value(cell: str) -> bool:
    """Return whether `cell` is a number, date or time, perhaps with a unit or flag."""
    return len(cell) <= MAX_VALUE_LENGTH and VALUE_CELL.fullmatch(cell.strip()) is not None


def is_text(cell: str) -> bool:
    """Return whether `cell` is neither a value nor missing."""
    return bool(cell.strip()) and cell.strip() not in DEFAULT_MISSING_CODES and not is_value(cell)


def get_filled_cells(row: Row) -> list[str]:
    """Return the cells of `row` that are not blank, trimmed."""
    return [cell.strip() for cell in row if cell.strip()]


def has_units(row: Row) -> bool:
    """Return whether at least half of the filled cells of `row` are units of measure or rules such as -----."""
    cells = get_filled_cells(row)
    return 2 * sum(UNIT_CELL.fullmatch(cell) is not None for cell in cells) >= len(cells) > 0


def is_header_like(row: Row) -> bool:
    """Return whether `row` has several different cells, most of which are text."""
    cells = get_filled_cells(row)
    return len(set(cells)) > 1 and 2 * sum(map(is_text, cells)) > len(cells)


def is_title(row: Row) -> bool:
    """Return whether `row` has text in its first cell, and nothing else."""
    return bool(row) and is_text(row[0]) and is_blank(row[1:])


def find_comment_prefix(row: Row, prefixes: Iterable[str]) -> str | None:
    """Return the one of `prefixes` that `row` starts with."""
    first_cell = row[0].lstrip() if row else ""
    for prefix in prefixes:
        if first_cell.startswith(prefix) and not re.fullmatch(SPREADSHEET_ERROR, first_cell):
            return prefix
    return None


def is_same_header(row: Row, names: Row) -> bool:
    """Return whether `row` repeats `names`. Concatenated files may each start with a byte order mark."""
    cells = [normalize_name(cell.strip('\ufeff"')).casefold() for cell in get_filled_cells(row)]
    return cells == [name.casefold() for name in names if name]
