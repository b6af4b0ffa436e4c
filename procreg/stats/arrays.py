"""Batched linear algebra, reductions over rows that are sorted by group, and the tolerance for rounding error."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.intp]
BoolArray = NDArray[np.bool_]

EPSILON = float(np.finfo(float).eps)
ROUNDING_TOLERANCE = 4e-15  # the relative error of a number that was saved with 15 significant digits


def zero_rounding_error(values: FloatArray, scale: FloatArray | float) -> FloatArray:
    """Replace by 0 each value that is within the rounding error of terms of magnitude `scale`."""
    return np.where(np.abs(values) <= ROUNDING_TOLERANCE * scale, 0.0, values)


def sum_squares(values: FloatArray, axis: int = -1) -> FloatArray:
    """Return the sums of squares along `axis`, without a temporary array."""
    vectors = np.moveaxis(values, axis, -1)
    return np.asarray(np.einsum("...i,...i->...", vectors, vectors))


def compute_norms(values: FloatArray, axis: int = -1) -> FloatArray:
    """Return the Euclidean norms along `axis`."""
    return np.sqrt(sum_squares(values, axis))


def multiply_vectors(matrices: FloatArray, vectors: FloatArray) -> FloatArray:
    """Return the product of each matrix with its vector."""
    return np.asarray(np.einsum("...ij,...j->...i", matrices, vectors))


def compute_qr_r(matrices: FloatArray) -> FloatArray:
    """Return the factor R of each matrix's Householder QR decomposition."""
    return np.asarray(np.linalg.qr(matrices, mode="r"))


def compute_crossproducts(factor: FloatArray) -> FloatArray:
    """Return F'F for each F in `factor`, with exactly 0 for columns that are orthogonal within rounding error."""
    norms = compute_norms(factor, axis=-2)
    return zero_rounding_error(factor.mT @ factor, norms[..., :, None] * norms[..., None, :])


def compute_correlations(factor: FloatArray) -> FloatArray:
    """Return the cosines between the columns of `factor`, which are correlations if the columns are centered."""
    return compute_crossproducts(factor / compute_norms(factor, axis=-2)[..., None, :])


def find_group_starts(group: IntArray) -> IntArray:
    """Return the index of the first element of each run of equal values in `group`."""
    is_start = np.concatenate([[True], group[1:] != group[:-1]])
    return np.flatnonzero(is_start[: len(group)])


def iter_group_slices(group: IntArray) -> Iterator[tuple[int, slice]]:
    """Yield each value in the sorted array `group` with the slice of its rows."""
    for start, end in pairwise([*find_group_starts(group).tolist(), len(group)]):
        yield int(group[start]), slice(start, end)


def rank_in_group(group: IntArray) -> IntArray:
    """Return each row's index within its group, from 0."""
    starts = find_group_starts(group)
    return np.arange(len(group)) - np.repeat(starts, np.diff(starts, append=len(group)))


def reduce_by_group(
    operation: np.ufunc, values: FloatArray, group: IntArray, group_count: int, empty_value: float = 0.0
) -> FloatArray:
    """Reduce each group's rows of `values` with `operation`. A group without rows gets `empty_value`."""
    reduced = np.full((group_count, *values.shape[1:]), empty_value)
    if len(starts := find_group_starts(group)):
        reduced[group[starts]] = operation.reduceat(values, starts, axis=0)
    return reduced


def sum_by_group(values: FloatArray, group: IntArray, group_count: int) -> FloatArray:
    """Return the sum of each group's rows of `values`."""
    return reduce_by_group(np.add, values, group, group_count)


def iter_tiles(group: IntArray, max_height: int) -> Iterator[tuple[IntArray, IntArray, BoolArray]]:
    """Split each group's rows into tiles of up to `max_height` rows, and stack the tiles of similar height.

    Yields, for each stack, the group of each tile, the (tiles, height) row indices, and a mask that is False for
    padding. A stack is one call of batched linear algebra.
    """
    group_starts = find_group_starts(group)
    group_sizes = np.diff(group_starts, append=len(group))
    tile_counts = -(-group_sizes // max_height)
    tile_groups = np.repeat(np.arange(len(group_starts)), tile_counts)
    tile_offsets = rank_in_group(tile_groups) * max_height
    tile_starts = group_starts[tile_groups] + tile_offsets
    heights = np.minimum(group_sizes[tile_groups] - tile_offsets, max_height)
    size_classes = np.ceil(3 * np.log2(heights))  # padding adds at most a quarter
    for size_class in np.unique(size_classes):
        in_stack = size_classes == size_class
        row_offsets = np.arange(heights[in_stack].max())
        row_mask = row_offsets < heights[in_stack, None]
        yield group[tile_starts[in_stack]], tile_starts[in_stack, None] + row_offsets * row_mask, row_mask


def multiply_by_group(rows: FloatArray, group: IntArray, matrices: FloatArray) -> FloatArray:
    """Return the product of each row with the matrix of its group."""
    if len(group) and group[0] == group[-1]:
        return np.asarray(rows @ matrices[group[0]])
    product = np.empty((len(rows), matrices.shape[-1]))
    for tile_groups, row_indices, row_mask in iter_tiles(group, max(len(group), 1)):
        product[row_indices[row_mask]] = (rows[row_indices] @ matrices[tile_groups])[row_mask]
    return product
