"""A canvas that records SVG elements. Text stays text, so that it can be edited."""

from html import escape
from typing import override

import numpy as np
from numpy.typing import ArrayLike, NDArray

from procreg.render.figures.canvas import MARKER_LINE_WIDTH, Canvas
from procreg.render.figures.font import BASELINE, Font
from procreg.render.figures.geometry import Box
from procreg.render.figures.style import DashPattern, MarkerShape
from procreg.render.text_metrics import sanitize_text

NAMESPACES = 'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"'
FONT_FAMILY = "'DejaVu Sans', Verdana, sans-serif"  # Verdana has nearly the widths that the layout assumes
WHITE = 0xFFFFFF


class SvgCanvas(Canvas):
    """A vector drawing whose unit is the CSS pixel."""

    def __init__(self, width: int, height: int) -> None:
        super().__init__(width, height)
        self._elements: list[str] = []
        self._clip_ids: dict[Box, str] = {}
        self._marker_ids: dict[str, str] = {}  # by path data

    def encode_svg(self, title: str, description: str) -> bytes:
        """Return the drawing as an SVG file."""
        size, view_box = f'width="{self.width}" height="{self.height}"', f"0 0 {self.width} {self.height}"
        clip_paths = (
            f'<clipPath id="{clip_id}"><path d="M{left} {top}H{right}V{bottom}H{left}Z"/></clipPath>'
            for (left, top, right, bottom), clip_id in self._clip_ids.items()
        )
        markers = (f'<path id="{marker_id}" d="{path}"/>' for path, marker_id in self._marker_ids.items())
        lines = [
            f'<svg {NAMESPACES} {size} viewBox="{view_box}" font-family="{FONT_FAMILY}" role="img">',
            f"<title>{_escape_text(title)}</title><desc>{_escape_text(description)}</desc>",
            f"<defs>{''.join([*clip_paths, *markers])}</defs>",
            f'<rect {size} fill="#FFFFFF"/>',
            *self._elements,
            "</svg>\n",
        ]
        return "\n".join(lines).encode()

    @override
    def draw_line(self, x: ArrayLike, y: ArrayLike, color: str, width: float = 1, dashes: DashPattern = ()) -> None:
        if path := _format_path(x, y):
            dash_array = f' stroke-dasharray="{" ".join(map(str, dashes))}"' if dashes else ""
            stroke = f'stroke="{color}" stroke-width="{width}" stroke-linejoin="round"{dash_array}'
            self._append(f'<path d="{path}" fill="none" {stroke}/>')

    @override
    def draw_polygon(self, x: ArrayLike, y: ArrayLike, fill: str | None, edge: str | None = None) -> None:
        if path := _format_path(x, y):
            self._append(f'<path d="{path}Z" fill="{fill or "none"}" stroke="{edge or "none"}"/>')

    @override
    def draw_markers(
        self, x: ArrayLike, y: ArrayLike, shape: MarkerShape, radius: float, color: str, is_filled: bool = False
    ) -> None:
        path = "".join(_format_path(*(np.array(polyline) * (radius, -radius)).T) for polyline in shape)
        marker_id = self._marker_ids.setdefault(path, f"marker{len(self._marker_ids)}")
        centers = np.column_stack((x, y))
        centers = centers[np.isfinite(centers).all(axis=1)]
        uses = "".join(f'<use xlink:href="#{marker_id}" x="{x:.2f}" y="{y:.2f}"/>' for x, y in centers.tolist())
        stroke = f'stroke="{color}" stroke-width="{MARKER_LINE_WIDTH}" stroke-linejoin="round"'
        self._append(f'<g fill="{color if is_filled else "none"}" {stroke}>{uses}</g>')

    @override
    def draw_shading(self, box: Box, colors: NDArray[np.uint8]) -> None:
        """Draw one path for each color, of the horizontal runs of pixels that have it."""
        packed_colors = colors @ np.array([1 << 16, 1 << 8, 1])
        for color in np.setdiff1d(packed_colors, [WHITE]).tolist():
            rows, columns = np.nonzero(np.diff(packed_colors == color, axis=1, prepend=False, append=False))
            runs = np.column_stack((box.left + columns[::2], box.top + rows[::2], columns[1::2] - columns[::2]))
            path = "".join(f"M{left} {top}h{length}v1h-{length}z" for left, top, length in runs.tolist())
            self._append(f'<path d="{path}" fill="#{color:06X}" shape-rendering="crispEdges"/>')

    @override
    def _paint_text(self, line: str, font: Font, box: Box, is_rotated: bool) -> None:
        # Centered, so that a viewer's narrower or wider font stays in position.
        baseline = BASELINE * font.size
        if is_rotated:
            position = f'transform="translate({box.left + baseline:.2f} {box.top + box.height / 2:.2f}) rotate(-90)"'
        else:
            position = f'x="{box.center_x:.2f}" y="{box.top + baseline:.2f}"'
        weight = ' font-weight="bold"' if font.is_bold else ""
        self._append(
            f'<text {position} font-size="{font.size}"{weight} text-anchor="middle">{_escape_text(line)}</text>'
        )

    def _append(self, element: str) -> None:
        if self.clip_box:
            clip_id = self._clip_ids.setdefault(self.clip_box, f"clip{len(self._clip_ids)}")
            element = f'<g clip-path="url(#{clip_id})">{element}</g>'
        self._elements.append(element)


def _escape_text(text: str) -> str:
    return escape(sanitize_text(text), quote=False)


def _format_path(x: ArrayLike, y: ArrayLike) -> str:
    """Return the path data of a line through the points, broken at each that is not finite."""
    vertices = np.column_stack((x, y))
    commands, command = [], "M"
    for (vertex_x, vertex_y), is_finite in zip(vertices.tolist(), np.isfinite(vertices).all(axis=1), strict=True):
        if is_finite:
            commands.append(f"{command}{vertex_x:.2f} {vertex_y:.2f}")
        command = "L" if is_finite else "M"
    return "".join(commands)
