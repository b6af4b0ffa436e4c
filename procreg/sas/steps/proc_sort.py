"""PROC SORT."""

from procreg.errors import JobError
from procreg.sas.steps.grouping import build_sort_keys
from procreg.sas.steps.library import Library
from procreg.sas.steps.procedure_step import DataSetName, ProcedureStep
from procreg.sas.syntax.ast import ONE, Node, build_operation, combine_operands
from procreg.sas.syntax.statement import Statement, build_word

HARMLESS_OPTIONS = ("equals", "force", "tagsort", "threads", "nothreads", "presorted", "sortsize", "overwrite")
DUPLICATE_KEY_OPTIONS = {"nodupkey", "nodupkeys"}
DUPLICATE_ROW_OPTIONS = {"nodup", "nodups", "noduprec", "noduprecs", "noduplicate", "noduplicates"}


def translate_sort(statements: list[Statement], library: Library) -> None:
    """Store the sorted data set, without its duplicates if an option says so."""
    option_names = {*HARMLESS_OPTIONS, *DUPLICATE_KEY_OPTIONS, *DUPLICATE_ROW_OPTIONS, "out", "dupout"}
    step = ProcedureStep(statements, library, option_names, ["by"])
    if not step.by:
        raise JobError(step.location, "PROC SORT needs a BY statement. Add one.")
    data, keys = step.data, build_sort_keys(step.by, step.data)
    source_key = library.resolve_key(step.data_set_names["data"].token)
    data.sort(keys, step.location)
    is_duplicate: Node | None = None
    if step.options.keys() & DUPLICATE_KEY_OPTIONS:
        position = data.build_window("position", "row_number", partition=[key.node for key in keys], order=data.order)
        is_duplicate = build_operation(">", position, ONE)
    elif step.options.keys() & DUPLICATE_ROW_OPTIONS:  # SAS compares each row only with the one before it
        variables = map(data.read_variable, data.list_names(step.location))
        tests = [
            build_operation("=", value, data.build_window(f"previous_{value.name}", "lag", value, order=data.order))
            for value in variables
        ]
        is_duplicate = combine_operands(
            "and", [build_operation(">", data.build_row_number(step.location), ONE), *tests]
        )
    if is_duplicate:
        if duplicates_name := step.data_set_names.get("dupout"):
            duplicates = data.copy()
            duplicates.filters += (is_duplicate,)
            step.store_output(duplicates, duplicates_name)
        data.filters += (build_operation("not", is_duplicate),)
        if step.options.keys() & DUPLICATE_KEY_OPTIONS:
            data.order = tuple(keys)
    step.store_output(data, step.data_set_names.get("out") or DataSetName(build_word(source_key, step.location)))
