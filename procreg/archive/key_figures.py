"""The manifest's `key_figures`: the few numbers of a run that the index shows."""

import math
from collections.abc import Mapping
from typing import Any

lazy from procreg.results.tables import ResultTable

# The published keys.
ROWS_READ = "Rows read"
ROWS_USED = "used"
R_SQUARE = "R-square"
ROOT_MSE = "Root MSE"
FIT_COUNT = "fits"
MIN_R_SQUARE = "lowest R-square"
MAX_R_SQUARE = "highest"


def select_key_figures(tables: Mapping[str, ResultTable], rows_read: int) -> dict[str, float]:
    """Return the statistics of a run's only fit or, if it has several, their count and range of R-square."""
    figures: dict[str, Any] = {ROWS_READ: rows_read}
    if "FitStatistics" in tables:
        fits = tables["FitStatistics"].to_frame()
        r_square = fits["RSquare"]
        if fits.height == 1:
            rows_used = tables["NObs"].to_frame()["NObsUsed"][-1] if "NObs" in tables else None
            figures |= {ROWS_USED: rows_used, R_SQUARE: r_square[0], ROOT_MSE: fits["RootMSE"][0]}
        else:
            figures |= {FIT_COUNT: fits.height, MIN_R_SQUARE: r_square.min(), MAX_R_SQUARE: r_square.max()}
    return {label: value for label, value in figures.items() if value is not None and math.isfinite(value)}
