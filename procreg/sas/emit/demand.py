"""Find the columns that a query needs from each file and relation, so that it computes no others."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from procreg.sas.steps.dataset import SasDataSet, SourceSpan
from procreg.sas.steps.sources import Aggregation, Concatenation, FitResult, Join
from procreg.sas.syntax.ast import (
    COMPARISONS,
    Constant,
    Node,
    Operation,
    RowSource,
    SubqueryColumn,
    Variable,
    Window,
    collect_nodes,
    get_origins,
)
from procreg.sas.syntax.operators import is_dot


class ColumnDemand:
    """The transitive dependencies of some expressions. Raises the error of any that is Unsupported."""

    def __init__(self) -> None:
        self.columns: dict[RowSource, set[Variable]] = defaultdict(set)
        self.spans: set[SourceSpan] = set()
        # The result would differ from SAS's if one of these held a special missing value.
        self.missing_sensitive_columns: set[Variable] = set()
        self._pending: set[RowSource] = set()

    def require(self, data: SasDataSet, nodes: Sequence[Node]) -> None:
        """Add what `nodes` need, on the rows of `data`."""
        self._require_rows(data, nodes)
        while self._pending:
            source = max(self._pending, key=lambda pending: pending.serial)
            self._pending.remove(source)
            self._require_inputs(source)

    def get_columns(self, source: RowSource) -> list[Variable]:
        """Return the needed columns of `source`, in the order of their creation."""
        return sorted(self.columns[source], key=lambda variable: variable.serial)

    def needs_fit(self, source: FitResult) -> bool:
        """Return False if only the columns that an OUTPUT data set copies from its input are needed."""
        return source.model_index is None or not self.columns[source].isdisjoint(source.columns.values())

    def add_sort_keys(self, nodes: Iterable[Node]) -> None:
        """Record that rows are grouped or sorted by `nodes`, where SAS tells special missing values apart."""
        self.missing_sensitive_columns.update(*map(get_origins, nodes))

    def _require_rows(self, data: SasDataSet, nodes: Sequence[Node]) -> None:
        self.spans.update(data.lineage)
        self._require_nodes(data.source, [*data.filters, *nodes])

    def _add_columns(self, source: RowSource, columns: set[Variable]) -> None:
        if source not in self.columns or not columns <= self.columns[source]:
            self.columns[source] |= columns
            self._pending.add(source)

    def _require_nodes(self, source: RowSource, roots: Sequence[Node]) -> None:
        nodes = collect_nodes(roots)
        self._add_columns(source, {node for node in nodes if isinstance(node, Variable) and node.value is None})
        for node in nodes:
            if isinstance(node, SubqueryColumn):
                self._add_columns(node.source, {node.variable})
            elif isinstance(node, Window):
                self.add_sort_keys([*node.partition, *(key.node for key in node.order if node.function.name != "rank")])
            elif isinstance(node, Operation) and node.name in COMPARISONS:
                left, right = node.arguments
                if is_dot(left) or is_dot(right) or not (isinstance(left, Constant) or isinstance(right, Constant)):
                    self.add_sort_keys(node.arguments)

    def _require_inputs(self, source: RowSource) -> None:
        if isinstance(source, Join):
            self._require_nodes(source, [table.condition for table in source.inputs if table.condition])
            definitions = [source.definitions[column] for column in self.get_columns(source)]
            for index, table in enumerate(source.inputs):
                self._require_rows(table.data, [variable for owner, variable in definitions if owner == index])
        elif isinstance(source, Concatenation):
            for index, data in enumerate(source.inputs):
                self._require_rows(data, [source.definitions[column][index] for column in self.get_columns(source)])
        elif isinstance(source, Aggregation):
            self.add_sort_keys(source.keys or [])
            values = [source.definitions[column] for column in self.get_columns(source)]
            self._require_rows(source.data, [*(source.keys or []), *values])
        elif isinstance(source, FitResult) and not self.needs_fit(source):
            self._require_rows(source.data, [source.kept[column] for column in self.get_columns(source)])
