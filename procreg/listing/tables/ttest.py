"""The tables of `ttest`."""

from collections.abc import Iterator

import polars as pl

from procreg.document.formats import SHORT
from procreg.document.table import Column, Item
from procreg.listing.table_builder import TableBuilder
from procreg.model.fit_result import FitResult


def build_two_sample_tables(result: FitResult) -> Iterator[Item]:
    """Yield TTestGroups and TTests."""
    if not (ttest := result.ttest):
        return
    builder, regressor = TableBuilder(ttest.has_samples, 2), ttest.regressor
    levels = pl.Series([sample.level for pair in ttest.samples.values() for sample in pair], dtype=pl.String)
    resolution = builder.flatten(result.summary.root_mse)
    columns = [
        Column("Level", regressor, levels, is_stub=True),
        builder.build_integers("N", "N", ttest.n),
        builder.build_numbers("Mean", "Mean", ttest.means, resolution=resolution),
        builder.build_numbers("StdDev", "Std Dev", ttest.standard_deviations),
        builder.build_numbers("StdErr", "Std Err", ttest.standard_errors),
    ]
    if result.model.lists_extreme_values:
        columns.append(builder.build_numbers("Minimum", "Minimum", ttest.minima, resolution=resolution))
        columns.append(builder.build_numbers("Maximum", "Maximum", ttest.maxima, resolution=resolution))
    yield builder.build_table("TTestGroups", f"{result.dependent} by {regressor}", columns)
    columns = [
        builder.build_texts("Method", "Method", ["Pooled", "Welch"]),
        builder.build_texts("Variances", "Variances", ["Equal", "Unequal"], is_stub=False),
        builder.build_numbers("Difference", "Difference", ttest.tests.estimates),
        builder.build_numbers("DF", "DF", ttest.df, SHORT),
        *builder.build_t_tests(ttest.tests),
        *builder.build_limits(ttest.tests, result.options.alpha),
    ]

    def format_title(group: int) -> str:
        first, second = ttest.samples[group]
        return f"Two-Sample t Tests\nMean at {regressor} = {second.level} less mean at {regressor} = {first.level}"

    yield builder.build_table("TTests", format_title, columns)
