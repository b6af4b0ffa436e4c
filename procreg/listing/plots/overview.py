"""Plots of the data itself, and the chart of each row's residual and influence."""

import numpy as np

from procreg.document.figure import BarChartTable, BarColumn, Figure, ScatterMatrix
from procreg.listing.plots.diagnostics import DiagnosticPlots
from procreg.listing.plots.layout import get_axis_label
from procreg.listing.tables.observations import THREE_DECIMALS
from procreg.model.plots.diagnostics import CHART_RESIDUAL_THRESHOLD

MAX_MATRIX_VARIABLES = 10


def build_scatter_matrix(plots: DiagnosticPlots) -> Figure:
    """Return each pair of the dependent and the numeric regressors."""
    result, terms = plots.result, plots.result.parameter_terms
    variables = [(get_axis_label(result.dependent_term), plots.rows["y"])]
    variables += [
        (get_axis_label(terms[index]), plots.rows["x"][:, index])
        for index in plots.list_selected_parameters()
        if terms[index].factors and not terms[index].is_indicator
    ]
    subtitle = f"The first {MAX_MATRIX_VARIABLES} of {len(variables)} variables" * (
        len(variables) > MAX_MATRIX_VARIABLES
    )
    variables = variables[:MAX_MATRIX_VARIABLES]
    alt_text = f"Scatter plots of each pair of {', '.join(name for name, _ in variables)}."
    cells = (ScatterMatrix(tuple(variables)),)
    return Figure("ScatterMatrix", f"Scatter Plot Matrix for {result.dependent}", alt_text, cells, subtitle=subtitle)


def build_residual_chart(plots: DiagnosticPlots) -> Figure:
    """Return SAS's bars of the studentized residual and Cook's D, for the most extreme rows if there are many."""
    indices, dependent = plots.diagnostics.chart_indices, plots.result.dependent
    student, cooks_d = plots.rows["student"][indices], plots.rows["cooks_d"][indices]
    limit, cooks_d_limit = CHART_RESIDUAL_THRESHOLD, plots.thresholds.cooks_d
    columns = (
        BarColumn(
            "Studentized Residuals",
            student,
            tuple(map(THREE_DECIMALS, student)),
            np.abs(student) >= limit,
            f"|Studentized Residual| ≥ {limit:g}",
            series=1,
            reference_values=(-limit, limit),
        ),
        BarColumn(
            "Cook's D",
            cooks_d,
            tuple(map(THREE_DECIMALS, cooks_d)),
            cooks_d >= cooks_d_limit,
            f"Cook's D ≥ {cooks_d_limit:.3g}",
            reference_values=(cooks_d_limit,),
        ),
    )
    chart = BarChartTable("Obs", tuple(f"{number:.0f}" for number in plots.rows.observation_numbers[indices]), columns)
    row_count = int(plots.result.data.counts.used[plots.group])
    return Figure(
        "StudResCooksDChart",
        f"Studentized Residuals and Cook's D for {dependent}",
        f"Bars of each observation's studentized residual and Cook's D, for {dependent}.",
        (chart,),
        subtitle=f"The {len(indices)} most extreme of {row_count:,} observations" * (len(indices) < row_count),
    )
