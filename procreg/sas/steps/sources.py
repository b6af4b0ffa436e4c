"""Where the rows of a data set come from: a file, a relation over other data sets, or the results of a fit.

A relation's columns are created on demand, and a job's query computes only those that its fit depends on.
"""

from dataclasses import dataclass, field
from typing import Any

from procreg.sas.syntax.ast import Node, RowSource, SasType, SortKey, Variable, build_column, unify_types
from procreg.sas.syntax.statement import Token
lazy from procreg.sas.steps.dataset import SasDataSet
lazy from procreg.sas.steps.proc_reg import RegStep


def _build_row_number() -> Variable:
    return Variable("_n_", type=SasType.NUMBER, may_be_missing=False)


@dataclass(eq=False, kw_only=True)
class TableSource(RowSource):
    """A source that a job can name as its `data`. `natural_order` is the order in which the job reads it."""

    columns: dict[str, Variable] = field(default_factory=dict)  # by case-folded name
    row_number: Variable = field(default_factory=_build_row_number)
    natural_order: tuple[SortKey, ...] = ()

    def __post_init__(self) -> None:
        self.natural_order += (SortKey(self.row_number),)


@dataclass(eq=False, kw_only=True)
class InputFile(TableSource):
    """A file that the job reads, or `rows` to be written beside it."""

    path: Token  # relative to the job
    keys: dict[str, Any] = field(default_factory=dict)  # the other keys of the job's `data`
    row_keys: dict[str, Any] = field(default_factory=dict)  # those that matter only if rows are counted or computed
    rows: list[list[str]] | None = None  # the header first
    read_error: str = ""  # why the file's columns are not known


@dataclass(eq=False, kw_only=True)
class FitResult(TableSource):
    """A result table of one model of a PROC REG step, or of all its models if `model_index` is None."""

    step: RegStep
    table: str
    data: SasDataSet  # the rows that were fitted
    group_keys: list[Node]  # the values of its BY groups
    model_index: int | None = None
    dependent_index: int = 0
    kept: dict[Variable, Node] = field(default_factory=dict)  # the columns copied from `data`


@dataclass
class JoinInput:
    """One table of a Join, and how it is joined to those before it."""

    data: SasDataSet
    alias: str
    join_type: str = "cross"
    condition: Node | None = None  # over the Join's columns


@dataclass(eq=False, kw_only=True)
class Join(RowSource):
    """A FROM clause."""

    inputs: list[JoinInput] = field(default_factory=list)
    definitions: dict[Variable, tuple[int, Variable]] = field(default_factory=dict)
    _columns: dict[tuple[int, Variable], Variable] = field(default_factory=dict)

    def get_column(self, input_index: int, variable: Variable) -> Variable:
        """Return the column that holds `variable` of `inputs[input_index]`."""
        definition = input_index, variable
        if definition not in self._columns:
            self._columns[definition] = column = build_column(variable.name, variable)
            self.definitions[column] = definition
        return self._columns[definition]


@dataclass(eq=False, kw_only=True)
class Concatenation(RowSource):
    """The rows of several data sets: UNION ALL."""

    inputs: list[SasDataSet]
    definitions: dict[Variable, list[Node]] = field(default_factory=dict)

    def add_column(self, name: str, values: list[Node]) -> Variable:
        """Return a new column that holds `values[i]` on the rows of `inputs[i]`."""
        values = unify_types(values) if len({id(value) for value in values}) > 1 else values
        self.definitions[column := build_column(name, *values)] = values
        return column


@dataclass(eq=False, kw_only=True)
class Aggregation(RowSource):
    """One row for each distinct value of `keys`, or one in all without keys; or, if `keys` is None, a projection."""

    data: SasDataSet
    keys: list[Node] | None
    definitions: dict[Variable, Node] = field(default_factory=dict)

    def add_column(self, name: str, value: Node) -> Variable:
        """Return a new column that holds `value`: a key, or an aggregate function of the columns of `data`."""
        self.definitions[column := build_column(name, value)] = value
        return column
