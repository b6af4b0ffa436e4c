"""Write a data set as `data: {tables, query, types}`, with a common table expression for each relation."""

import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from procreg.errors import SourceLocation
from procreg.sas.emit.demand import ColumnDemand
from procreg.sas.emit.duckdb_writer import RESERVED_WORDS, DuckDbWriter
from procreg.sas.emit.parameters import JobParams, allocate_name
from procreg.sas.emit.select_writer import FromClause, SelectSpec, SelectWriter, quote_identifier
from procreg.sas.steps.dataset import SasDataSet
from procreg.sas.steps.sources import Aggregation, Concatenation, FitResult, Join, TableSource
from procreg.sas.syntax.ast import Node, RowSource, SasType, SortKey, SubqueryColumn, Variable, infer_type

DECLARED_TYPES = {SasType.NUMBER: "number", SasType.TEXT: "text", SasType.DATE: "date"}
MAX_NAME_LENGTH = 40

type TableDescriber = Callable[[TableSource], tuple[Any, Mapping[Variable, str]]]  # its `data`, and its column names


class QueryWriter:
    """Writes one query. `demand` holds the columns that it needs."""

    def __init__(
        self, demand: ColumnDemand, describe_table: TableDescriber, params: JobParams, location: SourceLocation
    ) -> None:
        self.demand, self.describe_table, self.params, self.location = demand, describe_table, params, location
        self.tables: dict[str, Any] = {}
        self.types: dict[str, str] = {}
        self.definitions: list[str] = []
        self.relation_keys = set(RESERVED_WORDS)
        self.from_clauses: dict[RowSource, FromClause] = {}

    def write(self, data: SasDataSet, outputs: Mapping[str, Node], order: Sequence[SortKey]) -> dict[str, Any]:
        """Return the value of the job's `data` key."""
        select = self._write_select(data, SelectSpec(outputs, data.filters, order=order), data.source.name)
        prefix = "with\n" + ",\n".join(self.definitions) + "\n" if self.definitions else ""
        return {"tables": self.tables, **({"types": self.types} if self.types else {}), "query": f"{prefix}{select}\n"}

    def _allocate_relation_name(self, name: str) -> str:
        identifier = re.sub(r"[^a-z0-9_]+", "_", name.casefold().removeprefix("work."))[:MAX_NAME_LENGTH].strip("_")
        return allocate_name(identifier if identifier[:1].isalpha() else f"data{identifier}", self.relation_keys)

    def _define_relation(self, name: str, select: str) -> str:
        name = self._allocate_relation_name(name)
        self.definitions.append(f"{name} as (\n{textwrap.indent(select, '  ')}\n)")
        return name

    def _create_writer(self, names: Mapping[Variable, str]) -> DuckDbWriter:
        return DuckDbWriter(names, self.params, self.location, self._locate_subquery)

    def _locate_subquery(self, subquery: SubqueryColumn) -> tuple[str, str]:
        relation = self._get_from_clause(subquery.source)
        return relation.text, relation.names[subquery.variable]

    def _write_select(self, data: SasDataSet, spec: SelectSpec, name: str) -> str:
        source = self._get_from_clause(data.source)
        return SelectWriter(spec, self._create_writer, partial(self._define_relation, data.name or name)).write(source)

    def _get_from_clause(self, source: RowSource) -> FromClause:
        if source not in self.from_clauses:
            columns = self.demand.get_columns(source)
            if isinstance(source, Join):
                self.from_clauses[source] = self._write_join(source, columns)
            elif isinstance(source, TableSource) and (
                not isinstance(source, FitResult) or self.demand.needs_fit(source)
            ):
                self.from_clauses[source] = self._add_table(source, columns)
            else:
                self.from_clauses[source] = self._write_relation(source, columns)
        return self.from_clauses[source]

    def _add_table(self, source: TableSource, columns: list[Variable]) -> FromClause:
        name = self._allocate_relation_name(source.name)
        self.tables[name], names = self.describe_table(source)
        for column in columns:
            if column is not source.row_number and (declared_type := DECLARED_TYPES.get(infer_type(column))):
                self.types[f"{name}.{names[column]}"] = declared_type
        identifiers = {column: quote_identifier(names[column]) for column in columns}
        if optional := [f"null as {identifiers[column]}" for column in columns if column.is_optional]:
            name = self._define_relation(
                name, f"select * from {name}\nunion all by name\nselect {', '.join(optional)} where false"
            )
        return FromClause(name, identifiers, name)

    def _write_relation(self, source: RowSource, columns: list[Variable]) -> FromClause:
        names = _name_columns(columns)
        selects: list[tuple[SasDataSet, SelectSpec]]
        if isinstance(source, Concatenation):
            selects = [
                (
                    data,
                    SelectSpec({names[column]: source.definitions[column][index] for column in columns}, data.filters),
                )
                for index, data in enumerate(source.inputs)
            ]
        else:
            assert isinstance(source, Aggregation | FitResult)
            values, keys = (source.definitions, source.keys) if isinstance(source, Aggregation) else (source.kept, None)
            selects = [
                (
                    source.data,
                    SelectSpec({names[column]: values[column] for column in columns}, source.data.filters, keys),
                )
            ]
        texts = [self._write_select(data, spec, source.name) for data, spec in selects]
        name = self._define_relation(source.name, "\nunion all\n".join(texts))
        return FromClause(name, {column: quote_identifier(names[column]) for column in columns}, name)

    def _write_join(self, join: Join, columns: list[Variable]) -> FromClause:
        names: dict[Variable, str] = {}
        references: list[str] = []
        alias_keys = set(RESERVED_WORDS)
        for index, table in enumerate(join.inputs):
            variables = {
                column: join.definitions[column][1] for column in columns if join.definitions[column][0] == index
            }
            relation = self._write_join_input(table.data, list(variables.values()), table.alias)
            alias = allocate_name(table.alias if table.alias.isidentifier() else relation.text, alias_keys)
            alias = quote_identifier(alias)
            names |= {column: f"{alias}.{relation.names[variable]}" for column, variable in variables.items()}
            references.append(relation.text if alias == relation.text else f"{relation.text} as {alias}")
        lines, writer = references[:1], self._create_writer(names)
        for table, reference in zip(join.inputs[1:], references[1:], strict=True):
            if table.condition is None:
                lines.append(f"cross join {reference}")
            else:
                condition = writer.write_wrapped_condition(table.condition)
                lines.append(f"{table.join_type} join {reference}\n  on {condition}")
        return FromClause("\n".join(lines), names)

    def _write_join_input(self, data: SasDataSet, variables: list[Variable], name: str) -> FromClause:
        if not (data.filters or isinstance(data.source, Join)) and all(
            variable.value is None for variable in variables
        ):
            return self._get_from_clause(data.source)
        names = _name_columns(variables)
        spec = SelectSpec({names[variable]: variable for variable in variables}, data.filters)
        relation = self._define_relation(data.name or name, self._write_select(data, spec, name))
        return FromClause(relation, {variable: quote_identifier(names[variable]) for variable in variables}, relation)


def _name_columns(columns: Sequence[Variable]) -> dict[Variable, str]:
    taken_keys: set[str] = set()
    return {column: allocate_name(column.name, taken_keys) for column in columns}
