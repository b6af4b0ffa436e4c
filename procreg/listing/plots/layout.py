"""What the figures share: axis labels, point labels and panels of cells."""

from collections.abc import Iterator, Sequence

import numpy as np

from procreg.data.source import ROW_NUMBER
from procreg.document.figure import Figure, FigureCell, PointLabel
from procreg.document.formats import format_labels
from procreg.model.design import Term
from procreg.model.plots.scatter_data import ScatterData
from procreg.stats.arrays import BoolArray, FloatArray

CELLS_PER_PANEL = 6
MAX_POINT_LABELS = 30


def get_axis_label(term: Term) -> str:
    """Return the variable's label if it has one, and else the term's name."""
    return term.label if term.label and not term.is_indicator else term.name


def build_point_labels(
    rows: ScatterData, x: FloatArray, y: FloatArray, is_labeled: BoolArray, priority: FloatArray
) -> tuple[PointLabel, ...]:
    """Return labels for the rows of `is_labeled`, highest `priority` first."""
    indices = np.flatnonzero(is_labeled & np.isfinite(x) & np.isfinite(y))
    indices = indices[np.argsort(-priority[indices], kind="stable")][:MAX_POINT_LABELS]
    labels = []
    for index, text in zip(indices, format_labels(rows.row_names.gather(indices)), strict=True):
        observation = f"{rows.observation_numbers[index]:.0f}"
        if rows.row_names.name == ROW_NUMBER and text != observation:  # a bare number would be read as Obs
            text = f"{ROW_NUMBER}={text}"
        labels.append(PointLabel(x[index], y[index], text or observation))
    return tuple(labels)


def build_panels(
    name: str, title: str, alt_prefix: str, cells: Sequence[FigureCell], subjects: Sequence[str]
) -> Iterator[Figure]:
    """Yield figures of up to six cells. Each alt text ends with the `subjects` of its cells."""
    column_count = {1: 1, 2: 2, 4: 2}.get(len(cells), 3)
    for start in range(0, len(cells), CELLS_PER_PANEL):
        span = slice(start, start + CELLS_PER_PANEL)
        yield Figure(name, title, f"{alt_prefix} {', '.join(subjects[span])}.", tuple(cells[span]), column_count)
