"""Advice for the cells that are not numbers: `strip` where a number has a prefix or suffix, `missing` otherwise."""

import re
from collections.abc import Iterable, Sequence

import polars as pl

from procreg.data.parsing.row_shapes import UNIT_CELL
from procreg.data.parsing.rules import ACCOUNTING_NEGATIVE, ParseRules, build_setting
from procreg.data.source import NotNumericError
from procreg.errors import DataError, Setting
from procreg.values.numbers import NumberNotation
from procreg.values.text import trim_cells

MAX_COLLECTED_CELLS = 100_000
MAX_ADVISED_CODES = 50
MAX_ADVISED_NUMBERS = 5  # more cells than this with a number in them are hardly codes
MAX_ADVISED_AFFIXES = 12
DOLLAR_THOUSANDS = re.compile(r"^-?[$£]-?[1-9]\d{0,2},\d{3}(?!\d)")
# A prefix is a currency or a footnote mark: after < or >, the number is a limit and not the value.
AFFIXED_NUMBER = re.compile(
    r"[-+−]?(?P<prefix>[A-Z]{0,2}[$€£¥₹₩₽*~≈]+|[A-Z]{3}(?=\s))?\s*"
    r"(?P<number>[-+−]?[.,]?\d(?:[\d.,'’\s]*\d)?)\s*(?P<suffix>[^\d\s\-−.,)][^\d]{0,11})?"
)
NUMBER = re.compile(r"[-+−]?\d*(?:[.,'’\s]\d{3})*(?:[.,]\d+)?")
MULTIPLIER = re.compile(r"\d(?:[kKMB]|bn|mn)$|\b(?i:thousand|million|billion|mio|bn)\b")


def find_invalid_numbers(columns: Iterable[pl.Series], rules: ParseRules) -> list[str]:
    """Return the distinct cells of `columns` that are neither numbers nor missing, up to MAX_COLLECTED_CELLS."""
    invalid_cells: dict[str, None] = {}
    for cells in columns:
        if cells.dtype == pl.String:
            is_plain = cells.cast(pl.Float64, strict=False).is_not_null()
            values = cells.filter(~is_plain).unique(maintain_order=True)
            prepared = rules.prepare_numbers(values)
            if not prepared.str.contains("(?i)^(true|false)$").all() or is_plain.any():
                invalid = values.filter(~NumberNotation().match_numbers(prepared))
                invalid_cells.update(dict.fromkeys(trim_cells(invalid)))
        if len(invalid_cells) > MAX_COLLECTED_CELLS:
            break
    return list(invalid_cells)


def advise_on_invalid_numbers(error: DataError, invalid_cells: Sequence[str], rules: ParseRules) -> DataError:
    """Return `error`, which is about one cell, with the settings that resolve all of `invalid_cells`."""
    cell, column, has_numbers = str(error.fields["cell"]), str(error.fields["column"]), error.fields["has_numbers"]
    invalid_cells = invalid_cells or [cell]
    if not has_numbers and _find_affixes(cell) is None:
        return NotNumericError(error.place, f"{error.reason.removesuffix('.')}, and the column has none.", column)
    settings = _advise_notation(invalid_cells, rules, bool(has_numbers)) if "strip" in rules.supported_keys else []
    max_code_count = MAX_ADVISED_NUMBERS if settings else MAX_ADVISED_CODES
    if "missing" in rules.supported_keys and len(invalid_cells) <= max_code_count and has_numbers:
        purpose = "If such cells stand for missing values"
        settings.append(build_setting(purpose, missing=[*rules.missing, *invalid_cells]))
    hint = "Correct such cells in the data, or convert the column with cast(... as double) under `derive`."
    return DataError(error.place, error.reason if settings else f"{error.reason} {hint}", settings=settings)


def _advise_notation(invalid_cells: Sequence[str], rules: ParseRules, has_numbers: bool) -> list[Setting]:
    """Return the choice that reads the cells that contain a number, and takes the others for missing."""
    affixes_by_cell = {cell: affixes for cell in invalid_cells if (affixes := _find_affixes(cell)) is not None}
    affixes = list(dict.fromkeys(affix for affixes in affixes_by_cell.values() for affix in affixes))
    codes = [cell for cell in invalid_cells if cell not in affixes_by_cell]
    if not affixes_by_cell or len(affixes) > MAX_ADVISED_AFFIXES or len(codes) > MAX_ADVISED_CODES:
        return []
    units = [affix for affix in affixes if affix.isalpha() and UNIT_CELL.fullmatch(affix)]
    if len(units) > 1 and any(len(unit) > 1 for unit in units):  # single letters may be flags
        return []
    purpose = "To read such cells as the number that they contain" + ", if all are in one unit" * (len(affixes) > 1)
    if "%" in affixes and has_numbers:
        purpose += ", if the numbers without % are percentages too"
    keys: dict[str, object] = {"strip": [*rules.strip, *affixes]} if affixes else {}
    if any(re.match(ACCOUNTING_NEGATIVE, cell) for cell in affixes_by_cell):
        purpose += ", with brackets or a final minus for a negative one"
        keys["accounting_negatives"] = True
    if codes:
        keys["missing"] = [*rules.missing, *codes]
    if not rules.notation.declared_decimal and any(map(DOLLAR_THOUSANDS.search, affixes_by_cell)):
        keys["thousands"] = ","
    return [build_setting(purpose, **keys)] if keys else []


def _find_affixes(cell: str) -> list[str] | None:
    """Return the prefix and suffix of the number in `cell`, or None if it has no number that they leave intact."""
    cell = re.sub(ACCOUNTING_NEGATIVE, r"-\1\2\3", cell)
    match = AFFIXED_NUMBER.fullmatch(cell)
    if not match or MULTIPLIER.search(cell) or not NUMBER.fullmatch(match["number"]):
        return None
    return [affix.strip() for affix in (match["prefix"], match["suffix"]) if affix]
