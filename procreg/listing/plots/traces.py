"""Plots across many models: the ridge trace, and the criteria of a selection."""

from collections.abc import Iterator, Mapping

import numpy as np

from procreg.document.figure import AbLine, AxisScale, Curve, Figure, Layer, Plot, Points, ReferenceLine
from procreg.listing.tables.criteria import CRITERION_COLUMNS
from procreg.model.fit_result import FitResult
from procreg.model.plots.traces import CriterionTrace, RidgeTrace
from procreg.stats.arrays import FloatArray

REGRESSORS_PER_PANEL = 10
MAX_MARKED_CONSTANTS = 29
MIN_LOG_SCALE_RATIO = 100


def build_ridge_panels(result: FitResult, group: int, trace: RidgeTrace) -> Iterator[Figure]:
    """Yield the variance inflation and standardized estimates of up to ten regressors a figure."""

    def build_curves(values: FloatArray, indices: list[int]) -> tuple[Curve, ...]:
        names, has_markers = result.model.parameter_names, len(trace.constants) <= MAX_MARKED_CONSTANTS
        return tuple(
            Curve(trace.constants, values[:, index], names[index], series, has_markers=has_markers)
            for series, index in enumerate(indices)
        )

    slope_indices = np.flatnonzero(result.fit.selected[group])[1:].tolist()
    for start in range(0, len(slope_indices), REGRESSORS_PER_PANEL):
        indices = slope_indices[start : start + REGRESSORS_PER_PANEL]
        inflation = trace.variance_inflation[:, indices]
        is_wide = 0 < MIN_LOG_SCALE_RATIO * inflation.min() < inflation.max()
        y_scale = AxisScale.LOG if is_wide else AxisScale.LINEAR
        estimate_layers: tuple[Layer, ...] = (ReferenceLine(0), *build_curves(trace.standardized_estimates, indices))
        cells = (
            Plot(
                "Ridge Parameter",
                "Variance Inflation",
                build_curves(trace.variance_inflation, indices),
                y_scale=y_scale,
            ),
            Plot("Ridge Parameter", "Standardized Coefficient", estimate_layers),
        )
        alt_text = "Each regressor's variance inflation and standardized coefficient, as the ridge parameter grows."
        yield Figure("RidgePanel", f"Ridge Regression Analysis for {result.dependent}", alt_text, cells)


def build_criteria_figure(result: FitResult, traces: Mapping[str, CriterionTrace]) -> Figure:
    """Return a cell for each criterion of `traces`."""
    is_single = len(traces) == 1
    cells = tuple(_build_criterion_plot(result, option, trace, is_single) for option, trace in traces.items())
    headers = ", ".join(CRITERION_COLUMNS[option].header for option in traces)
    alt_text = f"{headers} of each model that the selection reports, with the best marked."
    if is_single:
        name = CRITERION_COLUMNS[next(iter(traces))].name
        return Figure(f"{name}Plot", f"Fit Criterion for {result.dependent}", alt_text, cells)
    return Figure("CriteriaPanel", f"Fit Criteria for {result.dependent}", alt_text, cells, column_count=3)


def _build_criterion_plot(result: FitResult, option: str, trace: CriterionTrace, is_single: bool) -> Plot:
    x, y, best, header = trace.x, trace.values, trace.best_indices, CRITERION_COLUMNS[option].header
    if result.step_statistics:
        step_layers = Curve(x, y, has_markers=True), Points(x[best], y[best], "Best value", 1, is_highlighted=True)
        return Plot("Step", header, step_layers, x_scale=AxisScale.INTEGER)
    layers: list[Layer] = [Points(x, y), Points(x[best], y[best], "Best of its size", 1, is_highlighted=True)]
    if option == "cp":
        layers.insert(0, AbLine(0, 1, "Mallows: C(p) = p" if is_single else ""))
    if option == "cp" and is_single:
        layers.append(AbLine(-len(result.model.effects), 2, "Hocking: C(p) = 2p - k", series=2, is_dashed=True))
    return Plot("Number of Parameters", header, tuple(layers), x_scale=AxisScale.INTEGER)
