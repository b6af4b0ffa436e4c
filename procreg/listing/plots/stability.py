"""The plot of `stability`: each batch with its confidence limit, and where that meets the specification."""

from collections.abc import Iterator
from itertools import batched

import numpy as np

from procreg.document.figure import Curve, Facets, Figure, Layer, Plot, Points
from procreg.listing.plots.layout import get_axis_label
from procreg.listing.tables.stability import TIME, describe_confidence_limits
from procreg.model.fit_result import FitResult
from procreg.model.lab.stability import BatchPlotData, StabilityResults
from procreg.stats.stability import PoolingModel

BATCHES_PER_FIGURE = 3


def build_stability_figures(result: FitResult, group: int) -> Iterator[Figure]:
    """Yield the batches of one BY group side by side, on a shared response axis."""
    if not (stability := result.stability) or not (batch_data := stability.plot_data.get(group)):
        return
    cells = [_build_batch_plot(result, stability, data) for data in batch_data]
    subtitle = f"Pooling model {PoolingModel(stability.ancova.pooling_model[group]).name}"
    if len(cells) < (batch_count := stability.batch_counts[group]):
        subtitle += f"; the {len(cells)} of {batch_count} batches with the shortest shelf life"
    alt_prefix = f"{result.dependent} over time, with the fitted line, its confidence limit and the specification."
    title = f"Stability of {result.dependent}"
    for plots in batched(cells, BATCHES_PER_FIGURE, strict=False):
        alt_text = f"{alt_prefix} {'; '.join(plot.heading for plot in plots)}."
        yield Figure("StabilityPlot", title, alt_text, (Facets(plots),), subtitle=subtitle if batch_count > 1 else "")


def _build_batch_plot(result: FitResult, stability: StabilityResults, data: BatchPlotData) -> Plot:
    limits, batches, time_range = stability.spec.limits, stability.batches, data.curve_time[[0, -1]]
    crossing_time, limit_legend = batches.crossing_time[data.batch], describe_confidence_limits(result, stability)
    layers: list[Layer] = [
        Points(data.time, data.response),
        Curve(data.curve_time, data.curve_mean, "Fit"),
        *(Curve(data.curve_time, values, limit_legend, is_dashed=True) for values in data.curve_limits.values()),
        *(Curve(time_range, np.full(2, limit), "Specification", series=1) for limit in limits.values()),
    ]
    if 0 < crossing_time <= time_range[1]:
        limit = limits["lower" if batches.meets_lower[data.batch] else "upper"]
        layers.append(Points(np.array([crossing_time]), np.array([limit]), "Crossing", 1, is_highlighted=True))
    if np.isfinite(crossing_time):
        outcome = f"shelf life {TIME(crossing_time)}"
    else:
        outcome = "no shelf life" if np.isnan(crossing_time) else "limit never reached"
    name = batches.names[data.batch]
    return Plot(
        get_axis_label(result.parameter_terms[1]),
        get_axis_label(result.dependent_term),
        tuple(layers),
        heading=outcome.capitalize() if name is None else f"{name}: {outcome}",
    )
