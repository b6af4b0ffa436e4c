"""Tables of the rows and variables, which no model affects."""

from collections.abc import Iterator, Sequence

import numpy as np

from procreg.document.formats import BEST, FOUR_DECIMALS, NumberFormat
from procreg.document.table import Column, Table
from procreg.listing.table_builder import TableBuilder
from procreg.model.design import Term
from procreg.model.job_fit import JobFit
from procreg.model.reduction import ReducedData
from procreg.stats.arrays import BoolArray, FloatArray


def build_observation_counts(data: ReducedData, is_stored: bool = True) -> Table:
    """Return NObs."""
    builder, counts = TableBuilder(np.ones(data.group_count, bool)), data.counts
    columns = [
        builder.build_integers("NObsRead", "Number of Observations Read", counts.read),
        builder.build_integers("NObsUsed", "Number of Observations Used", counts.used),
        builder.build_integers(
            "NObsMiss",
            "Number of Observations with Missing Values",
            counts.missing,
            overrides=builder.build_override(counts.missing == 0),
        ),
    ]
    if data.design.calibration_terms:
        columns.append(builder.build_integers("NObsUnknown", "Number of Observations of Unknowns", counts.unknown))
    if data.roles.freq:
        columns += [
            builder.build_integers("SumFreqsRead", "Sum of Frequencies Read", counts.frequencies_read),
            builder.build_integers("SumFreqsUsed", "Sum of Frequencies Used", data.moments.n),
        ]
    return builder.build_table(
        "NObs", "", columns, toc_label="Number of Observations", pair_counts=(len(columns),), is_stored=is_stored
    )


def has_labels(terms: Sequence[Term]) -> bool:
    """Return whether any term but the intercept has a label."""
    return any(term.label for term in terms if term.factors)


def build_term_columns(builder: TableBuilder, terms: Sequence[Term], is_labeled: bool) -> list[Column]:
    """Return Variable, and Label if `is_labeled`."""
    columns = [builder.build_texts("Variable", "Variable", [term.name for term in terms])]
    if is_labeled:
        columns.append(builder.build_texts("Label", "Label", [term.label for term in terms], is_stored=False))
    return columns


def build_square_table(
    name: str, title: str, terms: Sequence[Term], values: FloatArray, format: NumberFormat, term_mask: BoolArray
) -> Table:
    """Return a table with a row and a column for each term. `term_mask` is (groups, terms), or (groups,) for all."""
    builder = TableBuilder(term_mask, len(terms))
    columns = build_term_columns(builder, terms, has_labels(terms))
    columns += builder.build_matrix([term.name for term in terms], values, format, builder.row_mask)
    return builder.build_table(name, title, columns)


def build_descriptive_tables(job_fit: JobFit) -> Iterator[Table]:
    """Yield SimpleStatistics, USSCP and Corr."""
    results, terms, has_rows = job_fit.descriptive, job_fit.plan.design.terms, job_fit.data.has_rows
    if simple := results.simple:
        builder = TableBuilder(has_rows, len(terms))
        columns = [
            *build_term_columns(builder, terms, has_labels(terms)),
            builder.build_numbers("Sum", "Sum", simple.sums),
            builder.build_numbers("Mean", "Mean", simple.means),
            builder.build_numbers("UncorrectedSS", "Uncorrected SS", simple.uncorrected_ss),
            builder.build_numbers("Variance", "Variance", simple.variances),
            builder.build_numbers("StdDev", "Standard Deviation", simple.standard_deviations),
        ]
        yield builder.build_table("SimpleStatistics", "Descriptive Statistics", columns)
    if results.crossproducts is not None and any(options.usscp for options in job_fit.plan.options):
        title = "Uncorrected Sums of Squares and Crossproducts"
        yield build_square_table("USSCP", title, terms, results.crossproducts, BEST, has_rows)
    if results.correlations is not None:
        yield build_square_table("Corr", "Correlation", terms[1:], results.correlations, FOUR_DECIMALS, has_rows)


def build_outsscp(job_fit: JobFit) -> Iterator[Table]:
    """Yield SAS's OUTSSCP= data set, which is stored and not printed."""
    crossproducts, data = job_fit.descriptive.crossproducts, job_fit.data
    if crossproducts is None or not any(options.outsscp for options in job_fit.plan.options):
        return
    names = [term.name for term in data.design.terms]
    builder = TableBuilder(data.has_rows, len(names) + 1)
    counts = np.broadcast_to(data.moments.n[:, None, None], (data.group_count, 1, len(names)))
    values = np.concatenate([crossproducts, counts], axis=1)
    columns = [
        builder.build_texts("_TYPE_", "_TYPE_", ["SSCP"] * len(names) + ["N"]),
        builder.build_texts("_NAME_", "_NAME_", [*names, ""]),
        *builder.build_matrix(names, values, BEST, np.ones((data.group_count, len(names)), bool)),
    ]
    yield builder.build_table("OUTSSCP", "", columns, is_printed=False)
