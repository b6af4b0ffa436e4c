"""Rectangles, in CSS pixels from the top left of a figure."""

from typing import NamedTuple


class Box(NamedTuple):
    """An axis-aligned rectangle."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def center_x(self) -> float:
        return self.left + self.width / 2

    def has_overlap(self, other: Box) -> bool:
        """Return whether the two boxes share any area."""
        overlaps_horizontally = self.left < other.right and other.left < self.right
        return overlaps_horizontally and self.top < other.bottom and other.top < self.bottom

    def contains(self, other: Box) -> bool:
        """Return whether `other` lies entirely within this box."""
        contains_horizontally = self.left <= other.left and other.right <= self.right
        return contains_horizontally and self.top <= other.top <= other.bottom <= self.bottom
