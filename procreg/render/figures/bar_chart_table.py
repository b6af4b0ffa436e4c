"""Draws a table of horizontal bars with their values, as SAS's chart of studentized residuals and Cook's D."""

import math

import numpy as np

from procreg.document.figure import AxisScale, BarChartTable, BarColumn
from procreg.render.figures import style
from procreg.render.figures.axis import TICK_LENGTH, Axis, AxisRange
from procreg.render.figures.canvas import Canvas
from procreg.render.figures.chart import draw_x_ticks
from procreg.render.figures.font import Font
from procreg.render.figures.geometry import Box

FONT, HEADER_FONT = Font(10), Font(11, is_bold=True)
ROW_HEIGHT, HEADER_HEIGHT = 14, 20
TICKS_HEIGHT = TICK_LENGTH + 4 + FONT.line_height
PADDING = 6  # on each side of a text
MAX_LABEL_WIDTH, MAX_VALUE_WIDTH = 170, 80


def measure_height(table: BarChartTable) -> int:
    """Return the height of `table` with its header and ticks."""
    return HEADER_HEIGHT + ROW_HEIGHT * max(1, len(table.row_labels)) + TICKS_HEIGHT


def draw_bar_chart_table(canvas: Canvas, table: BarChartTable, bounds: Box) -> None:
    """Draw `table` from the top of `bounds`."""
    frame = bounds._replace(top=bounds.top + HEADER_HEIGHT, bottom=bounds.top + measure_height(table) - TICKS_HEIGHT)
    for row in range(1, len(table.row_labels), 2):
        top = frame.top + row * ROW_HEIGHT
        stripe = Box(frame.left, top, frame.right, top + ROW_HEIGHT)
        canvas.draw_rectangle(stripe, style.HEADING_FILL, style.HEADING_FILL)

    labels = [FONT.truncate(label, MAX_LABEL_WIDTH) for label in table.row_labels]
    header_width = HEADER_FONT.measure(HEADER_FONT.truncate(table.row_header, MAX_LABEL_WIDTH))
    label_right = frame.left + math.ceil(max([header_width, *map(FONT.measure, labels)])) + 2 * PADDING
    _draw_frame(canvas, table.row_header, frame._replace(right=label_right))
    for row, label in enumerate(labels):
        canvas.draw_text(label, FONT, frame.left + PADDING, frame.top + row * ROW_HEIGHT + 0.5)

    edges = np.linspace(label_right, frame.right, len(table.columns) + 1).round().tolist()
    for index, column in enumerate(table.columns):
        _draw_column(canvas, column, frame._replace(left=edges[index], right=edges[index + 1]))


def _draw_frame(canvas: Canvas, header: str, frame: Box) -> None:
    header_box = Box(frame.left, frame.top - HEADER_HEIGHT, frame.right, frame.top)
    canvas.draw_rectangle(header_box, style.HEADING_FILL, style.AXIS_COLOR)
    line = HEADER_FONT.truncate(header, frame.width - 2 * PADDING)
    canvas.draw_centered_lines([line], HEADER_FONT, frame.center_x, header_box.top + 3)
    canvas.draw_rectangle(frame, None, style.AXIS_COLOR)


def _draw_column(canvas: Canvas, column: BarColumn, frame: Box) -> None:
    texts = [FONT.truncate(text, MAX_VALUE_WIDTH) for text in column.texts]
    bars_right = frame.right - math.ceil(max(map(FONT.measure, texts), default=0)) - 2 * PADDING
    value_range = AxisRange.from_values([column.values, [0, *column.reference_values]], AxisScale.LINEAR)
    axis = Axis(value_range, frame.left, bars_right)
    zero_x = float(axis.to_pixels([0])[0])
    # An infinite value's bar extends to the edge.
    ends = axis.to_pixels(np.clip(column.values, *axis.limits))
    flagged_color = style.get_series_color(column.series)
    for row, (end, text, is_flagged) in enumerate(zip(ends, texts, column.flagged_mask, strict=True)):
        top = frame.top + row * ROW_HEIGHT
        if math.isfinite(end):
            bar = Box(min(zero_x, end), top + 3, max(zero_x, end), top + ROW_HEIGHT - 3)
            color = flagged_color if is_flagged else style.UNFLAGGED_BAR_FILL
            canvas.draw_rectangle(bar, color, color)
        canvas.draw_text(text, FONT, frame.right - PADDING - FONT.measure(text), top + 0.5)
    for x in axis.to_pixels(column.reference_values):
        canvas.draw_line([x, x], [frame.top, frame.bottom], style.REFERENCE_COLOR, 1, style.DASHED)
    canvas.draw_segments([zero_x, bars_right], frame.top, [zero_x, bars_right], frame.bottom, style.AXIS_COLOR)
    _draw_frame(canvas, column.header, frame)
    draw_x_ticks(canvas, axis.choose_ticks(FONT, (frame.left - PADDING, frame.right - 2 * PADDING)), FONT, frame.bottom)
