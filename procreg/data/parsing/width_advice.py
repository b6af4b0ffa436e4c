"""The error, with its advice, for a row of data that has too few or too many fields."""

from itertools import takewhile

from procreg.data.parsing.dialect import Dialect
from procreg.data.parsing.excerpt import Excerpt, select_cells
from procreg.data.parsing.fixed_width import infer_widths
from procreg.data.parsing.row_shapes import Row, Rows, get_filled_cells, is_numeric, is_text
from procreg.data.parsing.rules import NEEDS_KEY, build_setting
from procreg.errors import DataError, Setting, SourceLocation
from procreg.log import format_count


def explain_row_width(excerpt: Excerpt, line: int) -> DataError:
    """Return the error for the row on `line`."""
    table, width, field_count = excerpt.table, len(excerpt.names), len(excerpt.rows[line])
    location = SourceLocation(table.file_name, line)
    owner = "the header" if table.header.line else "`columns`"
    reason = f"{excerpt.quote_line(line)} has {format_count(field_count, 'field')}, "
    reason += f"but {owner} has {format_count(width, 'name')}."
    # What follows the next line of text may be another table.
    lines = list(takewhile(lambda number: number <= line or excerpt.is_data(number), excerpt.lines))
    irregular = {number: excerpt.rows[number] for number in lines if not excerpt.has_width(excerpt.rows[number])}
    is_uniform = len(irregular) == len(lines) and len(set(map(len, irregular.values()))) == 1
    if is_uniform and not table.header.line:
        fields = {"key": "columns", "summary": reason}
        return DataError(location, f"{reason} List one name for each field.", code=NEEDS_KEY, fields=fields)
    settings = _advise_dialect(excerpt, lines, irregular, is_uniform)
    is_fixed_width = any(setting.key == "widths" for setting in settings)
    if excerpt.follows_gap(line) and list(irregular) == lines[lines.index(line) :] and not is_uniform:
        settings += excerpt.advise_end("If another table starts here", line)
    elif len(irregular) == 1 and excerpt.is_last_line(line) and field_count < width and not is_fixed_width:
        reason += " Is the file cut short?"
        settings.insert(0, table.build_skip_lines("If it is, to leave out this line", [-1]))
    else:
        if field_count > width and not settings:
            reason += " A value that holds the separator needs quotes."
        if 2 * len(irregular) <= len(lines):
            settings += table.advise_skip_lines("If such lines are not data", list(irregular))
    return DataError(location, reason, settings=settings)


def _advise_dialect(excerpt: Excerpt, lines: list[int], irregular: Rows, is_uniform: bool) -> list[Setting]:
    """Return the choices that keep the `irregular` rows, where each would put their values in the right columns."""
    spec, separator, width = excerpt.spec, excerpt.table.separator, len(excerpt.names)
    rows = list(irregular.values())
    if width == 1 and separator == "," and all(len(row) == 2 and row[1].isdecimal() for row in rows):
        return [build_setting("If the comma is part of a number", delimiter="semicolon")]
    if separator != " " and all(len(get_filled_cells(row)) == width and "" in row[:width] for row in rows):
        return [build_setting("If a run of separators counts as one", merge_delimiters=True)]
    settings = []
    has_unique_labels = len({row[0] for row in rows}) == len(rows)
    if is_uniform and len(rows[0]) == width + 1 and has_unique_labels and not (spec.row_names or spec.widths):
        settings.append(build_setting("If the first field is a row name, as R writes it", row_names="row"))
    if (
        separator == " "
        and not (spec.widths or spec.delimiter)
        and (keys := _infer_width_keys(excerpt, lines, irregular))
    ):
        return [*settings, build_setting("If the columns have fixed widths", **keys)]
    if not any(_has_shifted_values(excerpt, row, is_uniform) for row in rows):
        conditions = {
            "fields are missing only at the end of a row": any(len(row) < width for row in rows),
            "the extra fields at the end of a row can be ignored": any(len(row) > width for row in rows),
        }
        purpose = "If " + ", and ".join(condition for condition, applies in conditions.items() if applies)
        settings.append(build_setting(purpose, ragged_rows=True))
    return settings


def _has_shifted_values(excerpt: Excerpt, row: Row, is_uniform: bool) -> bool:
    """A number among the extra fields may have been pushed there by a separator inside 1,200 or 1 200."""
    separator, width = excerpt.table.separator, len(excerpt.names)
    may_split_numbers = separator == "," or (separator == " " and not is_uniform and not excerpt.spec.widths)
    has_extra_number = len(row) > width and is_numeric(row[width])
    return (may_split_numbers and has_extra_number) or any(map(is_text, select_cells(row, excerpt.value_indices)))


def _infer_width_keys(excerpt: Excerpt, lines: list[int], irregular: Rows) -> dict[str, object]:
    """Return the keys for fixed widths, unless these would divide the rows just as `ragged_rows` does."""
    width = len(excerpt.names)
    if not (widths := infer_widths([excerpt.texts[line] for line in lines], width)):
        return {}
    dialect = Dialect(" ", widths)
    fixed_rows = {line: dialect.split_line(excerpt.texts[line]) for line in irregular}
    if all(fixed_rows[line][: min(len(row), width)] == list(row[:width]) for line, row in irregular.items()):
        return {}
    values = (cell for row in fixed_rows.values() for cell in select_cells(row, excerpt.value_indices))
    if any(" " in cell and is_numeric(cell) for cell in values):
        return {}
    has_remainder = any(len(row) > width for row in fixed_rows.values())
    return {"widths": widths, "ragged_rows": True} if has_remainder else {"widths": widths}
