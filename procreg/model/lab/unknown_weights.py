"""The weight of an unknown, where `derive` computes the weight from the regressor that the unknown lacks."""

import numpy as np
import polars as pl

from procreg.data.dataset import Dataset
from procreg.data.derived import add_derived_columns
from procreg.data.source import ROW_NUMBER
from procreg.expressions.column_types import VIEW_SUFFIXES
from procreg.expressions.scope import Binding, DerivedColumn, get_column_name
from procreg.model.blocks import get_nonnegative_values
from procreg.stats.arrays import FloatArray


def is_derived_from(column: Binding, operand: Binding) -> bool:
    """Return whether `column` is `operand`, or is computed from it through any number of derived columns."""
    visited, stack = set(), [column]
    while stack:
        column = stack.pop()
        if type(column) is type(operand) and get_column_name(column) == get_column_name(operand):
            return True
        if isinstance(column, DerivedColumn) and column.name not in visited:
            visited.add(column.name)
            stack += column.scope.values()
    return False


def evaluate_weights(dataset: Dataset, row_numbers: pl.Series, variable: Binding, values: FloatArray) -> FloatArray:
    """Return the weight that the rows `row_numbers` would have if `variable` had these `values`. 0 is no weight."""
    derived, name = dataset.roles.derived, get_column_name(variable)
    # Blocks carry only the columns that tables print, and the expression can name any other.
    is_requested = pl.col(ROW_NUMBER).is_in(row_numbers.implode())
    source = pl.concat(dataset.snapshot.read_rows(rows).filter(is_requested) for rows in dataset.plan_partitions())
    frame = row_numbers.to_frame().join(source, on=ROW_NUMBER, how="left", maintain_order="left")
    split_index = 0 if isinstance(variable, str) else [column.name for column in derived].index(name) + 1
    frame, _ = add_derived_columns(frame, derived[:split_index])
    view_names = {name.casefold() + suffix for suffix in VIEW_SUFFIXES}
    frame = frame.drop(column for column in frame.columns if column.casefold() in view_names)
    substitute = pl.Series(name, np.where(np.isfinite(values), values, np.nan), nan_to_null=True)
    frame, _ = add_derived_columns(frame.with_columns(substitute), derived[split_index:])
    return get_nonnegative_values(frame, dataset.roles.weight)
