"""Draws the legend under a figure's cells."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from procreg.document.figure import AbLine, Band, BarColumn, Curve, Plot, Points
from procreg.render.figures import style
from procreg.render.figures.canvas import Canvas
from procreg.render.figures.font import Font
from procreg.render.figures.geometry import Box
from procreg.render.figures.layers import draw_curve_line, draw_series_markers, get_ab_line_color, get_ab_line_dashes

FONT = Font(11)
KEY_WIDTH, KEY_MARKER_RADIUS = 24, 3
ENTRY_PADDING = KEY_WIDTH + 18  # an entry's width without its text
MAX_ROWS, MAX_COLUMNS = 6, 5


class LegendKey(NamedTuple):
    """A layer that the legend shows a sample of."""

    layer: Points | Curve | Band | AbLine | BarColumn
    dashes: style.DashPattern = ()  # of an AbLine


def list_legend_keys(plot: Plot) -> list[LegendKey]:
    """Return a key for each layer of `plot` that can have a legend."""
    return [
        LegendKey(layer, get_ab_line_dashes(plot, layer) if isinstance(layer, AbLine) else ())
        for layer in plot.layers
        if isinstance(layer, Points | Curve | Band | AbLine)
    ]


def draw_legend(canvas: Canvas, keys: Iterable[LegendKey], bounds: Box) -> float:
    """Draw the `keys` that have a legend at the bottom of `bounds`, and return the bottom of the remaining space."""
    max_rows = min(MAX_ROWS, canvas.height // 80)
    entries = _collect_entries(keys, MAX_COLUMNS * max_rows)
    if not entries:
        return bounds.bottom
    texts, column_widths = _arrange_entries(list(entries), bounds.width - 8, max_rows)
    row_height = FONT.line_height + 2
    left = bounds.center_x - sum(column_widths) / 2
    top = bounds.bottom - math.ceil(len(texts) / len(column_widths)) * row_height - 6
    canvas.draw_rectangle(Box(left - 4, top, left + sum(column_widths) + 4, bounds.bottom), None, style.BORDER_COLOR)
    for index, (text, entry_keys) in enumerate(zip(texts, entries.values(), strict=True)):
        row, column = divmod(index, len(column_widths))
        x, y = left + sum(column_widths[:column]) + 6, top + 4 + row * row_height
        for key in entry_keys:
            _draw_key(canvas, key, Box(x, y, x + KEY_WIDTH, y + FONT.line_height))
        canvas.draw_text(text, FONT, x + KEY_WIDTH + 5, y)
    return top - 6


def _collect_entries(keys: Iterable[LegendKey], max_count: int) -> dict[str, list[LegendKey]]:
    """Group the layers by their legend text. The last entry counts those beyond `max_count`."""
    entries: dict[str, list[LegendKey]] = {}
    for key in keys:
        if key.layer.legend:
            entries.setdefault(key.layer.legend, []).append(key)
    if len(entries) <= max_count:
        return entries
    return dict(list(entries.items())[: max_count - 1]) | {f"and {len(entries) - max_count + 1} more": []}


def _arrange_entries(texts: list[str], max_width: float, max_rows: int) -> tuple[list[str], list[float]]:
    """Return the texts, truncated only if they do not fit otherwise, and the column widths that need fewest rows."""
    min_columns = math.ceil(len(texts) / max_rows)
    for max_entry_width in (max_width, max_width / min_columns):
        lines = [FONT.truncate(text, max_entry_width - ENTRY_PADDING - 1) for text in texts]
        entry_widths = [FONT.measure(line) + ENTRY_PADDING for line in lines]
        arrangements = [
            [max(entry_widths[column::column_count]) for column in range(column_count)]
            for column_count in range(min_columns, len(texts) + 1)
        ]
        if arrangements := [widths for widths in arrangements if sum(widths) <= max_width]:
            break
    return lines, min(arrangements, key=lambda widths: math.ceil(len(texts) / len(widths)))


def _draw_key(canvas: Canvas, key: LegendKey, box: Box) -> None:
    y = (box.top + box.bottom) / 2
    line_x, line_y = [box.left, box.right], [y, y]
    match layer := key.layer:
        case Band():
            canvas.draw_rectangle(Box(box.left, y - 5, box.right, y + 5), style.BAND_FILL, style.BAND_FILL)
        case BarColumn():
            color = style.get_series_color(layer.series)
            canvas.draw_rectangle(Box(box.left, y - 4, box.right, y + 4), color, color)
        case AbLine():
            canvas.draw_line(line_x, line_y, get_ab_line_color(layer), 1, key.dashes)
        case Curve():
            draw_curve_line(canvas, layer, line_x, line_y)
            if layer.has_markers:
                draw_series_markers(canvas, [box.center_x], [y], KEY_MARKER_RADIUS, layer.series)
        case Points():
            draw_series_markers(canvas, [box.center_x], [y], KEY_MARKER_RADIUS, layer.series, layer.is_highlighted)
