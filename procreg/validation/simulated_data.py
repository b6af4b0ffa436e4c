"""The simulated data of the operational qualification. Every value is an integer, and so exact in binary too."""

from functools import cache
from random import Random

import numpy as np
import polars as pl

from procreg.validation.exact import ExactFit, Rationals, to_rationals

SEED = 1
ROW_COUNT = 24  # with 2 or 4 parameters, the error DF is even, as `compute_f_tail` needs


@cache
def generate_data() -> pl.DataFrame:
    """Return the same rows on every call and platform."""
    generator = Random(SEED)

    def draw_integers(minimum: int, maximum: int) -> pl.Series:
        # Only random() is guaranteed to repeat across Python versions.
        return pl.Series([minimum + int(generator.random() * (maximum - minimum + 1)) for _ in range(ROW_COUNT)])

    row = pl.Series(range(ROW_COUNT))
    x1, x2, x3 = draw_integers(1, 30), draw_integers(-20, 20), draw_integers(100, 140)
    dose, lot = row % 4 * 5 + 5, row // 8
    return pl.DataFrame(
        {
            "time": row + 1,
            "half": row // 12,
            "lot": lot,
            "firm": row // 4,
            "dose": dose,
            "x1": x1,
            "x2": x2,
            "x3": x3,
            "w": draw_integers(1, 4),
            "y": 50 + 3 * x1 - 2 * x2 + x3 + draw_integers(-25, 25),
            "y2": x1 + x2 + draw_integers(-15, 15),
            "signal": 7 + 20 * dose + draw_integers(-6, 6),
            "potency": 1000 - (2 + lot) * dose - 9 * lot + draw_integers(-3, 3),
        }
    )


def get_column(name: str) -> Rationals:
    """Return a column of the data as exact numbers."""
    return to_rationals(generate_data()[name].to_list())


def fit_exactly(response: str, *regressors: str | Rationals) -> ExactFit:
    """Return the unweighted fit with an intercept. A regressor is a column's name, or its values."""
    ones = to_rationals(np.ones(ROW_COUNT, int))
    columns = [get_column(regressor) if isinstance(regressor, str) else regressor for regressor in regressors]
    return ExactFit(np.column_stack([ones, *columns]), get_column(response), ones)


def build_indicators(name: str) -> list[Rationals]:
    """Return a 0/1 column for each level of the column `name` but the first."""
    values = get_column(name)
    return [to_rationals((values == level).astype(int)) for level in sorted(set(values))[1:]]
