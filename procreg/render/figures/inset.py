"""Draws a box of statistics."""

import math

from procreg.document.figure import StatisticsInset
from procreg.render.figures.canvas import Canvas
from procreg.render.figures.font import Font
from procreg.render.figures.geometry import Box
from procreg.render.figures.style import AXIS_COLOR

MIN_FONT_SIZE = 8
MAX_TEXT_WIDTH = 640  # longer text is not measured
VERTICAL_PADDING = 10  # top and bottom together
SIDE_PADDING = 7


def measure_inset(inset: StatisticsInset, font: Font) -> int:
    """Return the width that `inset` needs. It must have at least one row."""
    return math.ceil(max(_measure_text(name, font) + _measure_text(value, font) for name, value in inset.rows)) + 24


def draw_inset(canvas: Canvas, inset: StatisticsInset, bounds: Box, font: Font) -> None:
    """Draw `inset` within `bounds`. To fit, it first reduces `font`, then omits rows and truncates text."""
    if not inset.rows:
        return
    available_height = bounds.height - VERTICAL_PADDING
    while font.size > MIN_FONT_SIZE and (
        len(inset.rows) * font.line_height > available_height or measure_inset(inset, font) > bounds.width
    ):
        font = Font(font.size - 0.5)
    rows, max_rows = inset.rows, max(1, int(available_height // font.line_height))
    if len(rows) > max_rows:
        rows = (*rows[: max_rows - 1], (f"and {len(rows) - max_rows + 1} more", ""))

    row_height = min(font.line_height + 3, available_height // len(rows))
    width, height = min(measure_inset(inset, font), bounds.width), len(rows) * row_height + VERTICAL_PADDING
    left, top = bounds.left + (bounds.width - width) / 2, bounds.top + max(0, bounds.height - height - 30) / 2
    canvas.draw_rectangle(Box(left, top, left + width, top + height), None, AXIS_COLOR)
    for index, (name, value) in enumerate(rows):
        y = top + VERTICAL_PADDING / 2 + index * row_height + (row_height - font.line_height) / 2
        value = font.truncate(value, max(0.6 * width, width - 22 - _measure_text(name, font)))
        canvas.draw_text(font.truncate(name, width - 20 - font.measure(value)), font, left + SIDE_PADDING, y)
        canvas.draw_text(value, font, left + width - SIDE_PADDING - font.measure(value), y)


def _measure_text(text: str, font: Font) -> float:
    return font.measure(font.truncate(text, MAX_TEXT_WIDTH))
