"""The figures of one fit, in the order of the plot catalogue."""

from collections.abc import Iterator

import numpy as np

from procreg.document.figure import BoxPlots, Figure, Plot
from procreg.document.table import Figures, Item
from procreg.listing.plots import curves, overview, traces, transform
from procreg.listing.plots.calibration import build_calibration_figures
from procreg.listing.plots.diagnostics import DIAGNOSTIC_FIGURE_BUILDERS, DiagnosticPlots
from procreg.listing.plots.stability import build_stability_figures
from procreg.listing.table_builder import build_note
from procreg.model.fit_result import FitResult
from procreg.model.job_fit import JobFit
from procreg.model.plots.plot_data import PlotData

SAMPLING_NOTE = "The plots show the extreme rows and an even sample of the others."


def build_figures(result: FitResult, job_fit: JobFit) -> Iterator[Item]:
    """Yield the figures of every plotted group, and the notes on what they omit."""
    if not result.model.plots:
        return
    figures = {
        group: [*_build_requested_figures(result, group, data, request) for request in result.model.plots]
        for group, data in result.plot_data.items()
    }
    yield Figures(lambda group: figures.get(group, ()))
    sampled_groups = [
        group for group, data in result.plot_data.items() if data.diagnostics and data.diagnostics.rows.is_sampled
    ]
    yield build_note(result.mask_groups(np.array(sampled_groups, np.intp)), SAMPLING_NOTE)
    if job_fit.plot_limit_note:
        yield build_note(result.mask_groups(np.array([0, job_fit.settings.max_plot_groups])), job_fit.plot_limit_note)


def _build_requested_figures(result: FitResult, group: int, data: PlotData, request: str) -> Iterator[Figure]:
    plots = DiagnosticPlots(result, group, data.diagnostics) if data.diagnostics else None
    match request:
        case _ if plots and request in DIAGNOSTIC_FIGURE_BUILDERS:
            yield from DIAGNOSTIC_FIGURE_BUILDERS[request](plots)
        case _ if plots and data.fit_lines.get(request):
            yield curves.build_fit_plot(plots, data.fit_lines[request], request)
        case "studentchart" if plots:
            yield overview.build_residual_chart(plots)
        case "scattermatrix" if plots:
            yield overview.build_scatter_matrix(plots)
        case "predictions" if plots and data.fit_curve:
            yield curves.build_prediction_panel(plots, data.fit_curve)
        case "partial" if data.partial_rows:
            yield from curves.build_partial_plots(result, group, data.partial_rows)
        case "ridge" if data.ridge_trace:
            yield from traces.build_ridge_panels(result, group, data.ridge_trace)
        case "criteria" if data.criterion_traces:
            yield traces.build_criteria_figure(result, data.criterion_traces)
        case _ if request in data.criterion_traces:
            yield traces.build_criteria_figure(result, {request: data.criterion_traces[request]})
        case "inverseresponse" if data.power_curves:
            yield transform.build_inverse_response_plot(result.dependent, data.power_curves)
        case "boxcox" if data.power_curves and result.transformations:
            limits = result.transformations.box_cox_limits[group]
            yield transform.build_box_cox_plot(result.dependent, data.power_curves, limits, result.options.alpha)
        case "calibration" | "deviations":
            yield from build_calibration_figures(result, group, request)
        case "stability":
            yield from build_stability_figures(result, group)
        case "ttest" if data.two_samples and result.ttest:
            yield _build_two_sample_plot(result.dependent, result.ttest.regressor, BoxPlots(data.two_samples))


def _build_two_sample_plot(dependent: str, regressor: str, boxes: BoxPlots) -> Figure:
    (first_level, _), (second_level, _) = boxes.samples
    alt_text = f"Box plots of {dependent} where {regressor} is {first_level} and where it is {second_level}."
    return Figure("TTestBoxPlot", f"Distribution of {dependent}", alt_text, (Plot(regressor, dependent, (boxes,)),))
