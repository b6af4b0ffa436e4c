"""The table of the RSQUARE, ADJRSQ and CP methods."""

from collections.abc import Iterator
from itertools import compress

import numpy as np
import polars as pl

from procreg.document.formats import GENERAL, format_integer
from procreg.document.table import Column, Item, Table
from procreg.job.plots import CRITERIA
from procreg.listing.table_builder import build_note
from procreg.listing.tables.criteria import CRITERION_COLUMNS, build_criterion_column, list_requested_criteria
from procreg.model.fit_result import FitResult
from procreg.model.selection import Selection
from procreg.stats.arrays import rank_in_group

UNDEFINED_CP_NOTE = "C(p) is undefined, as the model with all regressors leaves no error. Subsets are ranked by SSE."


def format_method_title(method: str) -> str:
    """Return the heading of a subset method, as in `C(p) Selection Method`."""
    return f"{CRITERION_COLUMNS[method].header} Selection Method"


def build_subset_summary(result: FitResult, selection: Selection) -> Iterator[Item]:
    """Yield SubsetSelSummary."""
    options, names, first_slope = result.options, result.model.parameter_names, int(result.fit.spec.has_intercept)
    criteria = dict.fromkeys([options.selection, "rsquare", *list_requested_criteria(options)])
    slope_names, slope_mask = names[first_slope:], selection.members[:, first_slope:]
    variables = pl.Series([" ".join(compress(slope_names, row)) for row in slope_mask.tolist()], dtype=pl.String)
    has_plots = not {"criteria", *CRITERIA}.isdisjoint(result.model.plots)
    columns = [
        Column(
            "ModelIndex",
            "Model Index",
            rank_in_group(selection.group) + 1,
            format_integer,
            is_stub=True,
            is_printed=has_plots,
        ),
        Column("NumInModel", "Number in Model", slope_mask.sum(axis=1), format_integer, is_stub=True),
        *(build_criterion_column(option, selection.criteria) for option in criteria),
        Column("VarsInModel", "Variables in Model", variables, is_printed=not options.b),
    ]
    if options.b:
        estimates = np.where(selection.members, selection.estimates, np.nan).T
        columns += [
            Column(name, name, values, GENERAL, "Parameter Estimates", is_user_named=True)
            for name, values in zip(names, estimates, strict=True)
        ]
    toc_label = format_method_title(options.selection)
    yield Table("SubsetSelSummary", "", selection.group, columns, toc_label, is_row_limited=True)
    yield build_note(result.summary.has_undefined_cp, UNDEFINED_CP_NOTE)
    if options.include:
        yield build_note(result.has_rows, f"Every model includes {' '.join(slope_names[: options.include])}.")
