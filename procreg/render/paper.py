"""The size and margins of a page, in points."""

from procreg.job.report import ReportSpec

PAPER_SIZES = {"letter": (612, 792), "a4": (595.28, 841.89), "legal": (612, 1008)}
MARGIN = 36
MAX_RUNNING_LINES = 10  # of the titles or footnotes that are repeated on every page


def get_page_size(spec: ReportSpec) -> tuple[float, float]:
    """Return the width and height that `spec.paper` and `spec.orientation` select."""
    short_side, long_side = PAPER_SIZES[spec.paper]
    return (long_side, short_side) if spec.orientation == "landscape" else (short_side, long_side)
