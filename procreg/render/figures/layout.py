"""Positions a figure's title, cells, inset and legend, from measured text."""

import math
from collections.abc import Callable
from decimal import Context, localcontext

import numpy as np

from procreg.document.figure import BarChartTable, Facets, Figure, FigureCell, Plot, ScatterMatrix, StatisticsInset
from procreg.render.figures import bar_chart_table, scatter_matrix
from procreg.render.figures.canvas import Canvas
from procreg.render.figures.chart import LARGE_FONTS, SMALL_FONTS, Chart
from procreg.render.figures.font import Font
from procreg.render.figures.geometry import Box
from procreg.render.figures.inset import draw_inset, measure_inset
from procreg.render.figures.legend import LegendKey, draw_legend, list_legend_keys
from procreg.render.figures.style import BORDER_COLOR

WIDTH = 640
HEIGHTS_BY_GRID_SHAPE = {(1, 1): 480, (1, 2): 340, (2, 1): 640, (2, 2): 560}
MARGIN, GAP = 8, 8
MIN_CELL_WIDTH, MAX_INSET_WIDTH = 150, 190
MAX_SUBTITLE_LINES = 3
LEGEND_HEIGHT = 30  # of one row of entries
TITLE_FONT, SUBTITLE_FONT, INSET_FONT = Font(14, is_bold=True), Font(12), Font(11)


def draw_figure[C: Canvas](figure: Figure, create_canvas: Callable[[int, int], C]) -> C:
    """Draw `figure` on the canvas that `create_canvas(width, height)` returns."""
    title = TITLE_FONT.wrap(figure.title, WIDTH - 4 * MARGIN)
    subtitle = SUBTITLE_FONT.wrap(figure.subtitle, WIDTH - 4 * MARGIN, MAX_SUBTITLE_LINES)
    title_bottom = MARGIN + len(title) * TITLE_FONT.line_height
    top = title_bottom + len(subtitle) * (SUBTITLE_FONT.line_height + 2)
    grid_width = WIDTH - 2 * MARGIN
    if figure.inset and figure.inset.rows:
        grid_width -= min(measure_inset(figure.inset, INSET_FONT), MAX_INSET_WIDTH) + GAP
    column_count = max(1, min(figure.column_count, len(figure.cells), grid_width // MIN_CELL_WIDTH))
    row_count = max(1, math.ceil(len(figure.cells) / column_count))
    height = _compute_height(figure, top, row_count, column_count)

    canvas = create_canvas(WIDTH, height)
    canvas.draw_rectangle(Box(0.5, 0.5, WIDTH - 0.5, height - 0.5), None, BORDER_COLOR)
    canvas.draw_centered_lines(title, TITLE_FONT, WIDTH / 2, MARGIN)
    canvas.draw_centered_lines(subtitle, SUBTITLE_FONT, WIDTH / 2, title_bottom + 2)
    body = Box(MARGIN, top, WIDTH - MARGIN, height - MARGIN)
    grid_bottom = draw_legend(canvas, [*_list_legend_keys(cell) for cell in figure.cells], body)
    grid = Box(body.left, body.top, body.left + grid_width, grid_bottom)
    # Values that overflow are not drawn, and the caller's decimal precision must not affect the tick labels.
    with np.errstate(all="ignore"), localcontext(Context(prec=28)):
        _draw_grid(canvas, figure, grid, row_count, column_count)
    if figure.inset:
        inset_bounds = Box(grid.right + GAP, grid.top + GAP, body.right, grid.bottom - 30)
        draw_inset(canvas, figure.inset, inset_bounds, INSET_FONT)
    return canvas


def _compute_height(figure: Figure, title_height: int, row_count: int, column_count: int) -> int:
    match figure.cells:
        case (BarChartTable() as table,):
            legend_height = LEGEND_HEIGHT if any(column.legend for column in table.columns) else 0
            return title_height + GAP + bar_chart_table.measure_height(table) + legend_height + MARGIN
        case (ScatterMatrix(),):
            return scatter_matrix.HEIGHT
    return HEIGHTS_BY_GRID_SHAPE.get((row_count, column_count), 200 * row_count + (80 if row_count < 3 else 40))


def _list_legend_keys(cell: FigureCell) -> list[LegendKey]:
    if isinstance(cell, BarChartTable):
        return [LegendKey(column) for column in cell.columns]
    return [*list_legend_keys(plot) for plot in _list_plots(cell)]


def _list_plots(cell: FigureCell) -> tuple[Plot, ...]:
    if isinstance(cell, Facets):
        return cell.plots
    return (cell,) if isinstance(cell, Plot) else ()


def _draw_grid(canvas: Canvas, figure: Figure, grid: Box, row_count: int, column_count: int) -> None:
    """Draw the cells. The frames in a row share their bottom edge, and those in a column their left edge."""
    fonts = LARGE_FONTS if column_count == 1 else SMALL_FONTS
    cell_width, cell_height = grid.width / column_count, grid.height / row_count
    charts: list[tuple[int, int, Chart]] = []
    for index, cell in enumerate(figure.cells):
        row, column = divmod(index, column_count)
        left, top = grid.left + column * cell_width, grid.top + row * cell_height
        box = Box(round(left + 2), round(top + GAP), round(left + cell_width - 2), round(top + cell_height))
        if isinstance(cell, StatisticsInset):
            draw_inset(canvas, cell, box._replace(left=box.left + 4, right=box.right - 4), fonts.axis_label)
        elif isinstance(cell, ScatterMatrix):
            scatter_matrix.draw_scatter_matrix(canvas, cell, box)
        elif isinstance(cell, BarChartTable):
            bar_chart_table.draw_bar_chart_table(canvas, cell, box)
        elif plots := _list_plots(cell):
            charts.append((row, column, Chart(plots, box, fonts)))
    for row, _, chart in charts:
        chart.set_bottom(min(other.max_bottom for other_row, _, other in charts if other_row == row))
    for _, column, chart in charts:
        chart.draw(canvas, max(other.min_left for _, other_column, other in charts if other_column == column))
