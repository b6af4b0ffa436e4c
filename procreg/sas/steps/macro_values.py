"""Macro variables that CALL SYMPUT or SELECT INTO compute from the data, as subqueries."""

from procreg.errors import SourceLocation
from procreg.sas.steps.aggregates import build_formatted_number
from procreg.sas.steps.dataset import SasDataSet
from procreg.sas.steps.sources import Aggregation
from procreg.sas.syntax.ast import ONE, Node, SasType, SubqueryColumn, build_operation, infer_type


def build_macro_value(
    name: str, value: Node, rows: SasDataSet, width: int, location: SourceLocation, *, takes_last_row: bool
) -> SubqueryColumn | None:
    """Return `value` on the first or last of `rows`, rounded to `width` characters; None unless it is a number."""
    if infer_type(value) is not SasType.NUMBER:
        return None
    rows = rows.copy()
    if not (isinstance(rows.source, Aggregation) and rows.source.keys == []):
        position = rows.build_window("row_count", "count") if takes_last_row else ONE
        rows.filters += (build_operation("=", rows.build_row_number(location), position),)
    source = Aggregation(name=name, data=rows, keys=None)
    return SubqueryColumn(source, source.add_column(name, build_formatted_number(value, width)))
