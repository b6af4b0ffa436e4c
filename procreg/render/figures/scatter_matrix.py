"""Draws a scatter plot for each pair of variables."""

import math

from procreg.document.figure import AxisScale, Plot, Points, ScatterMatrix
from procreg.render.figures.axis import TICK_LENGTH, Axis, AxisRange
from procreg.render.figures.canvas import Canvas
from procreg.render.figures.chart import SMALL_FONTS, draw_x_ticks, draw_y_ticks
from procreg.render.figures.geometry import Box
from procreg.render.figures.layers import PlotArea
from procreg.render.figures.style import AXIS_COLOR, HEADING_FILL

HEIGHT = 640
MAX_GAP = 6
MAX_MARKERS_PER_CELL = 1000  # small cells saturate sooner than a full plot


def draw_scatter_matrix(canvas: Canvas, matrix: ScatterMatrix, bounds: Box) -> None:
    """Draw `matrix` in `bounds`. A variable is the x axis of its column and the y axis of its row."""
    if not matrix.variables:
        return
    font, count = SMALL_FONTS.tick, len(matrix.variables)
    ranges = [AxisRange.from_values([values], AxisScale.LINEAR) for _, values in matrix.variables]
    bottom = bounds.bottom - TICK_LENGTH - 4 - font.line_height
    rows = _divide_interval(bounds.top, bottom, count)
    y_axes = [Axis(value_range, end, start) for value_range, (start, end) in zip(ranges, rows, strict=True)]
    y_ticks = [tick for axis in y_axes for tick in axis.choose_ticks(font)]
    left = bounds.left + math.ceil(max((font.measure(tick.label) for tick in y_ticks), default=0)) + TICK_LENGTH + 4
    columns = _divide_interval(left, bounds.right - 4, count)
    x_axes = [Axis(value_range, start, end) for value_range, (start, end) in zip(ranges, columns, strict=True)]

    for row, (y_axis, (name, y)) in enumerate(zip(y_axes, matrix.variables, strict=True)):
        for column, (x_axis, (_, x)) in enumerate(zip(x_axes, matrix.variables, strict=True)):
            box = Box(x_axis.start, y_axis.end, x_axis.end, y_axis.start)
            if row == column:
                _draw_name(canvas, name, y_axis.value_range, box)
            else:
                PlotArea(canvas, box, x_axis, y_axis, MAX_MARKERS_PER_CELL).draw(Plot("", "", (Points(x, y),)), font)
                canvas.draw_rectangle(box, None, AXIS_COLOR)
    draw_y_ticks(canvas, y_ticks, font, left)
    for axis in x_axes:
        draw_x_ticks(canvas, axis.choose_ticks(font, (axis.start - 1, axis.end + 1)), font, bottom)


def _divide_interval(start: float, end: float, count: int) -> list[tuple[int, int]]:
    """Return `count` equal intervals with gaps between them."""
    gap = min(MAX_GAP, (end - start) / count / 8)
    stride = (end - start + gap) / count
    return [(round(start + index * stride), round(start + (index + 1) * stride - gap)) for index in range(count)]


def _draw_name(canvas: Canvas, name: str, value_range: AxisRange, box: Box) -> None:
    font = SMALL_FONTS.axis_label if box.width > 90 else SMALL_FONTS.point_label
    note_lines = font.wrap(value_range.offset_note, box.width - 4)
    max_lines = min(4, int(box.height // font.line_height) - len(note_lines))
    lines = font.wrap(name, box.width - 4, max_lines) + note_lines
    canvas.draw_rectangle(box, HEADING_FILL, AXIS_COLOR)
    canvas.draw_centered_lines(lines, font, box.center_x, box.top + (box.height - len(lines) * font.line_height) / 2)
