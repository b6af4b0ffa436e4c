"""Inference of the `widths` of a table whose columns are aligned with spaces."""

import re
from collections.abc import Sequence
from itertools import pairwise

type Span = tuple[int, int]


def infer_widths(lines: Sequence[str], column_count: int) -> list[int] | None:
    """Return the widths of `column_count` aligned fields in `lines`, or None if the fields are not aligned."""
    if column_count < 2 or any("\t" in line for line in lines):
        return None
    spans_by_line = [[match.span() for match in re.finditer(r"\S+", line)] for line in lines]
    complete = [spans for spans in spans_by_line if len(spans) == column_count]
    # Columns that are blank in every line also delimit values that contain a space.
    extents = _merge_spans([span for spans in spans_by_line for span in spans])
    if len(extents) != column_count:
        if len(complete) < 2:
            return None
        extents = [
            (min(start for start, _ in spans), max(stop for _, stop in spans)) for spans in zip(*complete, strict=True)
        ]
    if any(left[1] > right[0] for left, right in pairwise(extents)):
        return None
    boundaries = [0]
    for index, (left, right) in enumerate(pairwise(extents), 1):
        is_right_aligned = len({spans[index][1] for spans in complete}) == 1
        boundaries.append(left[1] if is_right_aligned else right[0])
    boundaries.append(extents[-1][1])
    return [stop - start for start, stop in pairwise(boundaries)]


def _merge_spans(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, stop in sorted(set(spans)):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(stop, merged[-1][1])
        else:
            merged.append((start, stop))
    return merged
