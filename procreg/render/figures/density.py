"""Draws a large number of points as shading, which is faster than markers and shows their density."""

import math

import numpy as np
from numpy.typing import NDArray

from procreg.document.figure import FloatArray
from procreg.render.figures.canvas import Canvas
from procreg.render.figures.geometry import Box

MAX_NEIGHBORS = 3  # a point that touches no more than this many others keeps its marker
SHADE_COUNT = 10  # a few distinct shades compress far better than a smooth ramp


def draw_density(
    canvas: Canvas, box: Box, x: FloatArray, y: FloatArray, radius: float, color: str
) -> NDArray[np.bool_]:
    """Shade each pixel of `box` by the number of markers that would cover it.

    Return the mask of the points that still need a marker: the isolated ones and the extremes.
    Bins of one pixel, convolved with a marker's disc, keep sorted points as smooth as a curve.
    """
    left, top, right, bottom = (int(edge) for edge in box)
    inside = np.s_[top:bottom, left:right]
    bins = y.astype(np.int32) * canvas.width + x.astype(np.int32)
    flat_counts = np.bincount(bins, minlength=canvas.height * canvas.width)
    counts = flat_counts.astype(np.int32).reshape(canvas.height, canvas.width)
    crowded_mask = np.zeros(counts.shape, np.bool_)
    crowded_mask[inside] = _convolve_disc(counts[inside], 1.6 * radius) > MAX_NEIGHBORS + 1
    marker_mask: NDArray[np.bool_] = ~crowded_mask.ravel().take(bins)
    marker_mask[[x.argmin(), x.argmax(), y.argmin(), y.argmax()]] = True

    coverage = _convolve_disc(counts[inside] * crowded_mask[inside], radius)
    max_log_coverage = math.log1p(max(int(coverage.max()), 8))
    shades = np.ceil(SHADE_COUNT * np.log1p(coverage, dtype=np.float32) / max_log_coverage).astype(np.uint8)
    canvas.draw_shading(Box(left, top, right, bottom), _build_palette(color)[shades])
    return marker_mask


def _build_palette(color: str) -> NDArray[np.uint8]:
    """Return white and then ever stronger tints of `color`, with one to spare for rounding up."""
    opacities = np.append(0, np.linspace(0.25, 0.9, SHADE_COUNT + 1))[:, None]
    rgb = np.array(list(bytes.fromhex(color[1:])))
    palette: NDArray[np.uint8] = np.round(255 - opacities * (255 - rgb)).astype(np.uint8)
    return palette


def _convolve_disc(counts: NDArray[np.int32], radius: float) -> NDArray[np.int32]:
    """Return, for each pixel, the sum of `counts` within `radius`."""
    padding, (height, width) = int(radius), counts.shape
    row_cumsums = np.pad(counts, ((padding, padding), (padding + 1, padding))).cumsum(axis=1, dtype=np.int32)
    sums = np.zeros_like(counts)
    for row in range(2 * padding + 1):
        half_chord = int(math.sqrt(radius**2 - (row - padding) ** 2))
        cumsums = row_cumsums[row : row + height]
        sums += cumsums[:, padding + half_chord + 1 :][:, :width] - cumsums[:, padding - half_chord :][:, :width]
    return sums
