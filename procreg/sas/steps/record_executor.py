"""Execute a DATA step row by row at import, if control flow decides how its data lines are read or it has no input.

All values are constants, so the result is a table to be written beside the job.
"""

from collections import defaultdict, deque
from contextlib import suppress
from typing import override

from procreg.errors import JobError, SourceLocation
from procreg.sas.steps.dataset import SasColumn, SasDataSet
from procreg.sas.steps.declarations import Declarations
from procreg.sas.steps.executor import Assignments, Executor, OutputParser
from procreg.sas.steps.files import SUMMARY_COLUMNS
from procreg.sas.steps.input_layout import RecordLayout
from procreg.sas.steps.records import RecordReader, format_cell
from procreg.sas.steps.sources import InputFile
from procreg.sas.syntax.ast import (
    MISSING,
    Constant,
    Node,
    RowSource,
    SasType,
    Unsupported,
    Variable,
    build_variable,
    collect_nodes,
    infer_type,
    unify_types,
)
from procreg.sas.syntax.data_step_parser import Action
from procreg.sas.syntax.folding import fold_constant
from procreg.sas.syntax.statement import SUPPLY_DATA_HINT, Statement, Token, TokenType


class _EndOfIteration(Exception):
    """DELETE, RETURN or a subsetting IF."""

    def __init__(self, writes_row: bool) -> None:
        self.writes_row = writes_row


class _EndOfStep(Exception):
    """STOP, or INPUT at the end of the data."""


class RecordExecutor(Executor):
    """Evaluates each statement on constants. `reader` is None for a step without INPUT."""

    max_statement_count = 200_000

    def __init__(
        self,
        declarations: Declarations,
        statements: list[Statement],
        reader: RecordReader | None,
        parse_output_keys: OutputParser,
        location: SourceLocation,
    ) -> None:
        super().__init__(declarations, statements)
        self.reader, self.parse_output_keys, self.location = reader, parse_output_keys, location
        self.start_columns: dict[str, SasColumn] = {}
        self.layouts: dict[int, RecordLayout] = {}  # by the identity of the keyword's token
        self.queues: dict[int, deque[Node]] = {}  # by the identity of the function's token
        self.outputs: dict[str, list[Assignments]] = defaultdict(list)
        self.iteration = 0

    def run(self, actions: list[Action], implicit_output_keys: list[str]) -> dict[str, SasDataSet]:
        """Return the data set written to each key. `implicit_output_keys` get the end of each iteration."""
        if retain := self.declarations.typed_retain:
            raise JobError(retain.location, f"RETAIN with a list such as {retain.text} is not translated. Name them.")
        with suppress(_EndOfStep):
            self._run_iteration(actions, implicit_output_keys)
            while self.reader:
                self._run_iteration(actions, implicit_output_keys)
        if self.reader and self.reader.special_missing_keys:
            raise JobError(self.location, "this step reads special missing values, as in .R. Write them as a dot.")
        return {key: self._build_table(key, rows) for key, rows in self.outputs.items()}

    def _run_iteration(self, actions: list[Action], implicit_output_keys: list[str]) -> None:
        self.iteration += 1
        if not self.declarations.retains_all:
            self.assignments = {key: column for key, column in self.assignments.items() if key in self.retained}
        self.loop_indices.clear()
        position = (self.reader.line_index, self.reader.column_index) if self.reader else (0, 0)
        writes_row = True
        try:
            for action in actions:
                self.execute(action)
        except _EndOfIteration as end:
            writes_row = end.writes_row
        for key in implicit_output_keys if writes_row else []:
            self.outputs[key].append(dict(self.assignments))
        if self.reader:
            self.reader.end_iteration(position)

    @override
    def read_variable(self, name: Token) -> Node:
        if name.key == "_n_":
            return Constant(float(self.iteration))
        if name.key == "_error_":
            raise JobError(name.location, "_ERROR_ is not translated. Test the variables with MISSING().")
        return super().read_variable(name)

    @override
    def get_start_column(self, name: Token, is_read: bool) -> SasColumn:
        if name.key not in self.start_columns:
            _, initial_value = self.retained.get(name.key, (name, MISSING))
            self.start_columns[name.key] = SasColumn(build_variable(name.text, initial_value))
        return self.start_columns[name.key]

    @override
    def build_current_data(self) -> SasDataSet:
        return SasDataSet(RowSource(name=""), self.start_columns | self.assignments, ())

    @override
    def simplify_value(self, value: Node) -> Node:
        if constant := fold_constant(value):
            return constant
        try:
            collect_nodes([value])
        except JobError as error:
            return Unsupported(error)
        message = "this step computes a value that only a job can. Move that assignment to a later step."
        return Unsupported(JobError(self.location, message))

    def _get_constant(self, value: Node) -> Constant:
        simplified = self.simplify_value(value)
        if isinstance(simplified, Unsupported):
            raise simplified.error
        assert isinstance(simplified, Constant)
        return simplified

    def _require_constant_path(self) -> None:
        """Raise the error of a condition that could not be evaluated, if the current statement is under one."""
        for condition in self.path:
            self._get_constant(condition)

    @override
    def build_lag(self, call: Token, value: Node, distance: int) -> Node:
        if self.path:  # it is not known whether the queue advances
            self.queues[id(call)] = deque([self.simplify_value(self.path[0])] * distance)
        queue = self.queues.setdefault(id(call), deque([MISSING] * distance))
        queue.append(self.simplify_value(value))
        return queue.popleft()

    @override
    def filter_rows(self, condition: Node, location: SourceLocation) -> None:
        self._require_constant_path()
        if not self._get_constant(condition).value:
            raise _EndOfIteration(writes_row=False)

    @override
    def execute_other(self, statement: Statement) -> None:
        keyword = statement.keyword
        if keyword == "call" and statement.peek_matches("symput", "symputx", offset=1):
            return
        self._require_constant_path()
        if keyword == "output":
            for key in self.parse_output_keys(statement):
                self.outputs[key].append(dict(self.assignments))
        elif keyword == "input" and self.reader:
            self._read_record(statement, self.reader)
        elif keyword == "return":
            raise _EndOfIteration(writes_row=True)
        elif keyword == "stop":
            raise _EndOfStep
        else:
            super().execute_other(statement)

    def _read_record(self, statement: Statement, reader: RecordReader) -> None:
        if (layout := self.layouts.get(id(statement.peek()))) is None:
            layout = self.layouts[id(statement.peek())] = self.declarations.parse_input(statement)
            for field in layout.fields:
                self.lengths.setdefault(field.name.key, field.length)
        if (values := reader.read_values(layout)) is None:
            raise _EndOfStep
        for field, value in zip(layout.fields, values, strict=True):
            self.assign(field.name, Constant(value))

    def _build_table(self, name: str, rows: list[Assignments]) -> SasDataSet:
        self.define_variables()
        file = InputFile(name=name, path=Token(TokenType.TEXT, name, self.location))
        columns, cells = {}, []
        for key, start in self.start_columns.items():
            if key in self.temporary_keys:
                continue
            variable = Variable(start.variable.name)
            try:
                values = list(map(self._get_constant, unify_types([row.get(key, start).variable for row in rows])))
            except JobError as error:
                variable = build_variable(variable.name, Unsupported(error))
            else:
                is_text = bool(self.lengths.get(key)) or SasType.TEXT in map(infer_type, values)
                is_date = SasType.DATE in map(infer_type, values)
                variable.type = SasType.TEXT if is_text else SasType.DATE if is_date else SasType.NUMBER
                file.columns[key] = variable
                cells.append([variable.name, *(format_cell(value.value, is_text) for value in values)])
            columns[key] = SasColumn(variable, length=self.lengths.get(key))
        if not cells:
            raise JobError(self.location, f"this step computes no variable that is translated. {SUPPLY_DATA_HINT}")
        file.rows = [list(row) for row in zip(*cells, strict=True)]
        return SasDataSet(file, columns, file.natural_order, is_summary=columns.keys() >= SUMMARY_COLUMNS)
