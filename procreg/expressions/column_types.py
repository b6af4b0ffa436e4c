"""The types of columns and literals."""

from enum import Enum

from procreg.expressions.ast import Literal, ParameterValue
from procreg.expressions.tokens import DECIMAL_PATTERN, ISO_DATE_PATTERN

ROW_NUMBER = "_n_"


class ColumnType(Enum):
    """How a job uses a column, which determines how it is read. The values are worded for error messages."""

    NUMBER = "a number"  # Float64, finite or null
    TEXT = "text"  # String, trimmed; an empty cell is null, while NA and . stay text
    DATE = "a date"  # Date; Datetime in local time; Duration for a time of day or a duration
    LABEL = "a label"  # BY, ID, CLASS, KEEP: as TEXT from text; a typed source keeps its dtype


NUMBER, TEXT, DATE, LABEL = ColumnType


def get_literal_type(literal: Literal) -> ColumnType | None:
    """Return None for null, a parameter and quoted text, which take the type of the other operands."""
    return NUMBER if isinstance(literal.value, float | int) else None


def get_default_type(literal: Literal) -> ColumnType:
    """Return the type of `literal` where no other operand determines it."""
    if not isinstance(literal.value, str):
        return NUMBER
    text = literal.value.strip()
    if isinstance(literal, ParameterValue) and DECIMAL_PATTERN.fullmatch(text):
        return NUMBER
    return DATE if ISO_DATE_PATTERN.fullmatch(text) else TEXT


def get_view_name(column_name: str, view_type: ColumnType) -> str:
    """Return the name of the column that holds `column_name` read a second time, as `view_type`."""
    return f"{column_name}#{view_type.name.lower()}"


def get_export_name(column_name: str, view_type: ColumnType) -> str:
    """Return the name of a view that is read only for later steps, and that the step's expressions do not see."""
    return f"{column_name}#later_{view_type.name.lower()}"


def is_view_name(name: str) -> bool:
    """Return whether `name` has the form of a view's name."""
    return name.endswith(VIEW_SUFFIXES)


def remove_view_suffixes(message: str) -> str:
    """Return `message` with the name of its column in place of each quoted name of a view."""
    for suffix in VIEW_SUFFIXES:
        message = message.replace(f"{suffix}'", "'")
    return message


def get_exact_name(column_name: str) -> str:
    """Return the name of the column that holds the exact form of the derived column `column_name`."""
    return f"{column_name}#exact"


VIEW_SUFFIXES = (
    *(get_name("", view_type) for get_name in (get_view_name, get_export_name) for view_type in ColumnType),
    get_exact_name(""),
)
