"""Apply `derive` to a batch."""

from collections.abc import Sequence

import polars as pl

from procreg.expressions.column_types import LABEL, VIEW_SUFFIXES, get_exact_name, get_view_name
from procreg.expressions.evaluator import EvaluationResult, evaluate_expression
from procreg.expressions.operands import Vector
from procreg.expressions.scope import DerivedColumn


def add_derived_columns(
    frame: pl.DataFrame, derived: Sequence[DerivedColumn]
) -> tuple[pl.DataFrame, dict[str, EvaluationResult]]:
    """Return `frame` with the `derived` columns and their views, and the result of each by name."""
    if not derived:
        return frame, {}
    columns, results = index_columns(frame), {}
    for column in derived:
        results[column.name] = result = evaluate_expression(column.expression, columns, len(frame))
        for suffix in VIEW_SUFFIXES:  # those of a source column that this one shadows
            columns.pop(column.name.casefold() + suffix, None)
        columns |= {
            name.casefold(): series.alias(name) for name, series in _split_vector(result.vector, column).items()
        }
    return pl.DataFrame(list(columns.values())), results


def index_columns(frame: pl.DataFrame) -> dict[str, pl.Series]:
    """Return the columns of `frame` by casefolded name, as the evaluator takes them."""
    return {column.name.casefold(): column for column in frame}


def _split_vector(vector: Vector, column: DerivedColumn) -> dict[str, pl.Series]:
    name = column.name
    if vector.label is None:
        parts = {name: vector.values}
    elif column.is_label:
        parts = {name: vector.label, get_view_name(name, vector.column_type): vector.values}
    else:
        parts = {name: vector.values, get_view_name(name, LABEL): vector.label}
    return parts if vector.exact is None else parts | {get_exact_name(name): vector.exact}
