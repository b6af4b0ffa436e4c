"""The plots of `calibration`: the curve with its unknowns, and the standards' deviations by level."""

from collections.abc import Iterator

import numpy as np

from procreg.document.figure import AxisScale, Band, Curve, Figure, Layer, Plot, PointLabel, Points, ReferenceLine
from procreg.document.formats import format_confidence_level
from procreg.listing.plots.layout import MAX_POINT_LABELS, get_axis_label
from procreg.listing.table_builder import format_combination
from procreg.listing.tables.interpretation import format_prose_number
from procreg.model.fit_result import FitResult
from procreg.model.lab.calibration import CalibrationPlotData, CalibrationResults

MIN_LOG_AXIS_RATIO = 50  # levels that span this ratio would overlap on a linear axis


def build_calibration_figures(result: FitResult, group: int, request: str) -> Iterator[Figure]:
    """Yield the figure `request` of one BY group, if its curve can be inverted."""
    calibration = result.calibration
    if calibration and group in calibration.plot_data and calibration.curves.is_invertible[group]:
        data = calibration.plot_data[group]
        if request == "calibration":
            yield _build_curve_figure(result, calibration, group, data)
        else:
            yield _build_deviation_figure(result, calibration, data)


def _build_curve_figure(
    result: FitResult, calibration: CalibrationResults, group: int, data: CalibrationPlotData
) -> Figure:
    unknowns = calibration.unknowns
    x, y = unknowns.regressor_estimates, unknowns.response
    is_plotted = (unknowns.group == group) & np.isfinite(x)
    level = format_confidence_level(result.options.alpha)
    layers: list[Layer] = [
        Band(data.curve_x, *data.curve_limits, f"{level} Confidence Limits"),
        Curve(data.curve_x, data.curve_response, "Fit"),
        Points(data.x, data.response, "Standards"),
    ]
    if (mask := is_plotted & ~unknowns.is_extrapolation).any():
        layers.append(Points(x[mask], y[mask], "Unknowns", series=2))
    if (mask := is_plotted & unknowns.is_extrapolation).any():
        layers.append(Points(x[mask], y[mask], "Unknowns Outside the Range", series=1, is_highlighted=True))
    indices = np.flatnonzero(is_plotted)
    labeled_indices = indices[np.argsort(~unknowns.is_extrapolation[indices], kind="stable")][:MAX_POINT_LABELS]
    labels = tuple(PointLabel(x[index], y[index], unknowns.names[index]) for index in labeled_indices.tolist())
    regressor = next(term for term in result.parameter_terms if len(term.factors) == 1)
    plot = Plot(get_axis_label(regressor), get_axis_label(result.dependent_term), tuple(layers), labels)
    names = [term.name if term.factors else "" for term in result.parameter_terms]
    equation = f"{result.dependent} = {format_combination(result.fit.estimates[group], names, format_prose_number)}"
    alt_text = f"{result.dependent} against {regressor.name}: the standards, the curve, and the unknowns on it."
    return Figure("CalibrationPlot", f"Calibration Curve for {result.dependent}", alt_text, (plot,), subtitle=equation)


def _build_deviation_figure(result: FitResult, calibration: CalibrationResults, data: CalibrationPlotData) -> Figure:
    levels = data.nominal[data.nominal != 0]  # a blank has no percent deviation
    is_wide = 0 < MIN_LOG_AXIS_RATIO * levels.min() <= levels.max()
    plot = Plot(
        f"Nominal {result.data.roles.labels.get(calibration.variable, calibration.variable)}",
        "Percent Deviation",
        (ReferenceLine(0), Points(data.nominal, data.percent_deviation)),
        x_scale=AxisScale.LOG if is_wide else AxisScale.LINEAR,
    )
    alt_text = f"The percent deviation of each back-calculated standard against its nominal {calibration.variable}."
    return Figure("DeviationPlot", f"Deviations of the Standards for {result.dependent}", alt_text, (plot,))
