"""The two plots that choose a power for the dependent."""

import numpy as np

from procreg.document.figure import Curve, Figure, Layer, Plot, Points, ReferenceLine
from procreg.document.formats import SHORT, format_confidence_level
from procreg.model.plots.curves import PowerCurves
from procreg.model.transform import STANDARD_POWERS
from procreg.stats.arrays import FloatArray


def build_inverse_response_plot(dependent: str, curves: PowerCurves) -> Figure:
    """Return the predicted values against the dependent, with a curve for each power."""
    best_power = curves.response_curves[0][0]
    legends = [f"Best, λ = {best_power:.3f}", *(f"{name}, λ = {power:g}" for name, power in STANDARD_POWERS.items())]
    layers = [
        Curve(curves.y_grid, values, legends[index], series=index + 1, is_dashed=index > 0)
        for index, (_, values) in enumerate(curves.response_curves)
    ]
    plot = Plot(dependent, "Predicted Value", (Points(curves.y, curves.predicted), *layers))
    alt_text = (
        f"Predicted values against {dependent}, with a curve for each power. The closest has lambda {best_power:.3f}."
    )
    return Figure("InverseResponsePlot", f"Inverse Response Plot for {dependent}", alt_text, (plot,))


def build_box_cox_plot(dependent: str, curves: PowerCurves, limits: FloatArray, alpha: float) -> Figure:
    """Return the profile log likelihood, with its maximum and its `limits`."""
    best_power = curves.best_power
    maximum = np.array([best_power]), np.array([curves.max_log_likelihood])
    layers: tuple[Layer, ...] = (
        ReferenceLine(curves.likelihood_threshold),
        *(ReferenceLine(limit, is_vertical=True) for limit in limits[~np.isnan(limits)]),
        Curve(curves.power_grid, curves.log_likelihood),
        Points(*maximum, f"Best, λ = {best_power:.3f}", 1, is_highlighted=True),
    )
    interval = f"{format_confidence_level(alpha)} limits {SHORT(limits[0])} to {SHORT(limits[1])}"
    plot = Plot("Lambda", "Log Likelihood", layers, heading=interval)
    alt_text = f"The Box-Cox log likelihood of {dependent} peaks at lambda {best_power:.3f}, with {interval}."
    return Figure("BoxCoxPlot", f"Box-Cox Profile for {dependent}", alt_text, (plot,))
