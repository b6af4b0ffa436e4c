"""The `derive` and `where` that compute a data set from one table, row by row."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from procreg.errors import SourceLocation
from procreg.sas.emit.duckdb_writer import QUERY_ONLY_OPERATIONS
from procreg.sas.emit.expression_writer import RESERVED_WORDS, TRUE, ExpressionWriter
from procreg.sas.emit.parameters import JobParams, allocate_name, quote_name
from procreg.sas.syntax.ast import (
    MISSING,
    Node,
    Operation,
    SubqueryColumn,
    Variable,
    Window,
    build_conjunction,
    build_variable,
    collect_nodes,
    collect_variables,
    iterate_variables,
    replace_variables,
)


def is_row_wise(roots: Sequence[Node]) -> bool:
    """Return whether `derive` and `where` can compute `roots`. Raise the error of an Unsupported dependency."""
    return not any(
        isinstance(node, Window | SubqueryColumn)
        or (isinstance(node, Operation) and node.name in QUERY_ONLY_OPERATIONS)
        or (isinstance(node, Variable) and node.value is None and node.is_optional)
        for node in collect_nodes(roots)
    )


def build_derivations(
    outputs: Mapping[str, Variable],
    filters: Sequence[Node],
    table_names: Mapping[Variable, str],
    params: JobParams,
    location: SourceLocation,
) -> dict[str, Any]:
    """Return the keys `derive` and `where`. `table_names` has the name of each column of the table."""
    finals = [
        variable
        if table_names.get(variable, variable.name).casefold() == name.casefold()
        else build_variable(name, variable)
        for name, variable in outputs.items()
    ]
    needed = sorted(collect_variables([*finals, *filters]), key=lambda variable: variable.serial)
    # A variable that has not been assigned yet is written as null.
    unassigned = {variable: MISSING for variable in needed if variable.value == MISSING and variable not in finals}
    derived = [variable for variable in needed if variable.value is not None and variable not in unassigned]
    columns = {variable: table_names[variable] for variable in needed if variable.value is None}
    table_keys = {name.casefold() for name in table_names.values()}
    names = _name_derived(derived, {final: table_names.get(final, final.name) for final in finals}, table_keys)
    copies = _name_copies(names, columns, filters, table_keys)
    quoted_names = {variable: quote_name(name, RESERVED_WORDS) for variable, name in (columns | names | copies).items()}
    writer = ExpressionWriter(quoted_names, params, location)
    derive = {name: quote_name(columns[column], RESERVED_WORDS) for column, name in copies.items()}
    for variable in derived:
        derive[names[variable]] = writer.write_value(replace_variables(variable.value or MISSING, unassigned)).text
    where = writer.write_condition(replace_variables(build_conjunction(filters), unassigned))
    return {"derive": derive, "where": "" if where == TRUE else where.text}


def _name_derived(
    derived: list[Variable], final_names: Mapping[Variable, str], table_keys: Collection[str]
) -> dict[Variable, str]:
    """A job derives each name once, so the earlier values of a variable get numbered names."""
    owners = {variable.name.casefold(): variable for variable in derived}
    owners |= {name.casefold(): variable for variable, name in final_names.items()}
    taken_keys = {*owners, *table_keys}
    return {
        variable: variable.name
        if owners[variable.name.casefold()] is variable
        else allocate_name(variable.name, taken_keys)
        for variable in derived
    }


def _name_copies(
    derived_names: Mapping[Variable, str],
    columns: Mapping[Variable, str],
    filters: Sequence[Node],
    table_keys: Collection[str],
) -> dict[Variable, str]:
    """Name a copy of each of the table's `columns` that is still needed after a derived column has taken its name."""
    shadowing_serials = {name.casefold(): variable.serial for variable, name in derived_names.items()}
    last_uses = {used: variable.serial for variable in derived_names for used in iterate_variables(variable.value)}
    filtered = {used for condition in filters for used in iterate_variables(condition)}
    taken_keys = {*shadowing_serials, *table_keys}
    return {
        column: allocate_name(name, taken_keys)
        for column, name in columns.items()
        if (serial := shadowing_serials.get(name.casefold())) is not None
        and (column in filtered or last_uses.get(column, 0) > serial)
    }
