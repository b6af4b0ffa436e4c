"""The opening table of a job with several BY groups."""

import numpy as np

from procreg.document.formats import GENERAL, format_integer
from procreg.document.table import Column, Table
from procreg.listing.tables.anova import FIT_R_SQUARE
from procreg.model.fit_result import FitResult

MAX_SUMMARY_PARAMETERS = 12  # more would not fit across a page


def build_group_summary(result: FitResult) -> Table:
    """Return a row for each BY group. It is only printed: other tables store its numbers."""
    fit, names = result.fit, result.model.parameter_names
    estimates = np.where(result.parameter_mask & ~fit.aliased, fit.estimates, np.nan)
    resolutions = result.covariance.standard_errors
    columns = [
        *(Column(values.name, values.name, values, is_stub=True) for values in result.data.group_labels.keys),
        Column("N", "N", fit.n, format_integer),
        *(
            Column(name, name, estimates[:, index], GENERAL, "Parameter Estimates", resolution=resolutions[:, index])
            for index, name in enumerate(names[:MAX_SUMMARY_PARAMETERS])
        ),
        Column("RSquare", "R-Square", fit.anova.r_square, FIT_R_SQUARE),
        Column("RootMSE", "Root MSE", result.summary.root_mse, GENERAL),
    ]
    title = f"Summary of BY Groups\nModel: {result.model.label}, Dependent Variable: {result.dependent}"
    if len(names) > MAX_SUMMARY_PARAMETERS:
        title += f"\nThe first {MAX_SUMMARY_PARAMETERS} of {len(names)} parameters"
    group = np.zeros(fit.group_count, np.intp)
    return Table(
        "GroupSummary", title, group, columns, is_row_limited=True, is_stored=False, stored_as="ParameterEstimates"
    )
