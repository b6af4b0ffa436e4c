"""Read a column in two types: as a label, which keeps its text, and as the value that an expression needs.

The second column is a view, named like `lot#number`. The snapshot stores both, so a rerun needs no parsing rules.
"""

from collections.abc import Iterator, Mapping

import polars as pl

from procreg.data.source import ColumnType, Source, TotalsFilter
from procreg.expressions.column_types import LABEL, TEXT, get_view_name
from procreg.values.text import format_as_text

type Views = Mapping[str, tuple[str, ColumnType]]  # (source column, type) by view name


def find_stored_views(source: Source, view_type: ColumnType) -> list[str]:
    """Return the columns for which `source`, a snapshot, has a view of `view_type`."""
    columns = set(source.columns)
    return [name for name in source.columns if get_view_name(name, view_type) in columns]


def read_with_views(
    source: Source, column_types: Mapping[str, ColumnType], views: Views, totals_filter: TotalsFilter
) -> Iterator[pl.DataFrame]:
    """Yield the batches of `source`, with `views` of any of its columns."""
    stored_columns = set(source.columns)
    requested_types, requested_views = dict(column_types), {}
    renames: dict[str, str] = {}
    text_views = {}
    for view_name, (name, view_type) in views.items():
        if view_name in stored_columns:
            requested_types[view_name] = view_type
        elif view_type is TEXT:
            text_views[view_name] = name
        elif view_type is LABEL:  # a reader converts only from a label, so the two are read in reverse
            value_name = get_view_name(name, column_types[name])
            requested_types[name], requested_views[value_name] = LABEL, (name, column_types[name])
            renames |= {name: view_name, value_name: name}
        else:
            requested_views[view_name] = (name, view_type)

    def complete_batch(batch: pl.DataFrame) -> pl.DataFrame:
        texts = [
            format_as_text(batch[name]).alias(key) for key, name in text_views.items() if batch[name].dtype != pl.String
        ]
        if renames:  # each value takes the position of its column
            order = [name for name in batch.columns if name not in renames or name in column_types]
            batch = batch.rename(renames)
            batch = batch[[*order, *(name for name in batch.columns if name not in order)]]
        return batch.hstack(texts)

    def filter_totals(batch: pl.DataFrame, total_row_mask: pl.Series) -> pl.Series:
        return totals_filter(complete_batch(batch), total_row_mask)

    for batch in source.read_batches(requested_types, filter_totals, requested_views):
        yield complete_batch(batch)
