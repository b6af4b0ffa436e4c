"""The colors, markers and dashes of SAS's HTMLBlue style."""

import math

DashPattern = tuple[float, ...]
MarkerShape = tuple[tuple[tuple[float, float], ...], ...]  # polylines around (0, 0), with y upwards

BORDER_COLOR, AXIS_COLOR, HEADING_FILL = "#D1D1D1", "#989EA1", "#F5F7FB"
BAR_FILL, BAND_FILL, DENSE_STEM_COLOR = "#CAD5E5", "#C9DAED", "#8593BF"
UNFLAGGED_BAR_FILL = "#BFC5CC"
REFERENCE_COLOR, DENSE_REFERENCE_COLOR = "#9A9A9A", "#404040"
SERIES_COLORS = (
    "#445694",
    "#A23A2E",
    "#01665E",
    "#543005",
    "#9D3CDB",
    "#7F8E1F",
    "#2597FA",
    "#B26084",
    "#D17800",
    "#47A82A",
)
DASHED: DashPattern = (5, 3)
DOTTED: DashPattern = (1.5, 2.5)


def _build_polygon(corner_count: int, radii: tuple[float, ...] = (1,), rotation: float = 0) -> MarkerShape:
    """Return a closed polygon whose corners take the `radii` in turn."""
    corners = []
    for index in range(corner_count + 1):
        radius, angle = radii[index % len(radii)], rotation + math.tau * index / corner_count
        corners.append((radius * math.sin(angle), radius * math.cos(angle)))
    return (tuple(corners),)


DIAMOND = _build_polygon(4, (1.25,))
STAR = _build_polygon(10, (2, 0.8))
SERIES_MARKERS: tuple[MarkerShape, ...] = (
    _build_polygon(20),  # circle
    (((-1.2, 0), (1.2, 0)), ((0, -1.2), (0, 1.2))),  # plus
    (((-1, -1), (1, 1)), ((-1, 1), (1, -1))),  # cross
    _build_polygon(3, (1.3,)),
    _build_polygon(4, (1.25,), math.pi / 4),
    DIAMOND,
    _build_polygon(3, (1.3,), math.pi),
)


def get_series_color(series: int) -> str:
    """Return the color of the series with this index."""
    return SERIES_COLORS[series % len(SERIES_COLORS)]


def get_series_marker(series: int) -> MarkerShape:
    """Return the marker of the series with this index."""
    return SERIES_MARKERS[series % len(SERIES_MARKERS)]
