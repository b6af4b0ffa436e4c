"""Numbers as real PROC REG listings and SAS's documentation of its formats print them."""

import math
import random
from datetime import datetime
from decimal import ROUND_HALF_UP, Decimal

import polars as pl
import pytest

from procreg.document.formats import (
    BEST,
    GENERAL,
    R_SQUARE,
    SHORT,
    STATISTIC,
    Best,
    Fixed,
    General,
    format_confidence_level,
    format_labels,
    format_p_value,
)

AS_PRINTED = [
    (GENERAL, "0 8.448633E-7 -2.46595E-7 1.10593E-14 -4.7569E-11 -1.7317E-7 -1.431E-17 0.00000105 -0.00084488"),
    (GENERAL, "0.00017820 0.00102 9789.28829 -9340.26251 12168 -21855 78461382864 4.781879E12 1.372718E13"),
    (STATISTIC, "8864.19 18762.5 10958.0 1648020 2.68E10 1408.49 0.00"),
    (R_SQUARE, "1.0000 0.7705 -.0049"),
    (General(9), "0 642.0000 -0.0216"),
    (General(7), "1.150 24.743 0.0800 -0.0216 -0.131"),
    (Fixed(7, 4), "96.9415 151.555 1350.89"),
    (BEST, "30 0.0005763901 -0.004081158 4.448388E-20 153.84081152 -0.902049478 0.009967521 0.4607431878 1790"),
    (Best(7), "1.5 80 0.30988 9.62E-7"),
    (SHORT, "1 8.7438 137.13 80.458 93"),
    (format_p_value, "0.0001 0.0500 1.0000"),
]


@pytest.mark.parametrize(("format", "cells"), AS_PRINTED)
def test_cells_of_real_listings(format, cells):
    assert [format(float(cell) * (1 + 1e-13)) for cell in cells.split()] == cells.split()


@pytest.mark.parametrize(
    ("format", "value", "text"),
    [
        (GENERAL, 21630.89, "21631"),
        (GENERAL, -0.0, "0"),
        (GENERAL, -9999.999996, "-10000"),
        (GENERAL, 99999999999.6, "1E11"),
        (GENERAL, -12345678901.0, "-1.23457E10"),
        (General(9), 1234.56, "1235"),
        (General(9), -0.0012346, "-0.001235"),
        (SHORT, 1257000, "1.26E6"),
        (Best(3), 1257000, "1E6"),
        (Fixed(7, 2), 2.675, "2.68"),
        (Fixed(7, 0), -12.5, "-13"),
        (STATISTIC, -0.001, "-0.00"),
        (STATISTIC, -math.inf, "-Infty"),
        (format_p_value, 0.00009999, "<.0001"),
        (format_confidence_level, 0.05, "95%"),
        (format_confidence_level, 0.025, "97.5%"),
        (format_confidence_level, 0.0333, "96.67%"),
    ],
)
def test_rounding_and_edges(format, value, text):
    assert format(value) == text


def test_every_tie_rounds_away_from_zero():
    rng = random.Random(0)
    for _ in range(2000):
        tie = Decimal(rng.choice([-1, 1]) * (10 * rng.randrange(100, 10**9) + 5)).scaleb(-6)
        assert GENERAL(float(tie)) == str(tie.quantize(Decimal("1e-5"), ROUND_HALF_UP))


@pytest.mark.parametrize("format", [GENERAL, General(9), General(7), BEST, Best(7), STATISTIC, Fixed(10, 4)])
def test_any_number_fits_its_width_and_reads_back(format):
    rng = random.Random(1)
    for exponent in [*range(-20, 20), -300, -100, 100, 307]:
        for mantissa in (1, -1, 9.9999999999, -9.9999999999, rng.uniform(1, 10), -rng.uniform(1, 10)):
            text = format(value := mantissa * 10.0**exponent)
            assert len(text) <= format.width
            assert abs(Decimal(text) - Decimal(value)) <= Decimal("0.5001").scaleb(Decimal(text).as_tuple().exponent)
            assert float(text) or isinstance(format, Fixed)
    assert format(math.nan) == "."


def test_labels_keep_their_digits():
    assert format_labels(pl.Series([1790.0, -1.4904279641, None, 123456789012345.0])) == [
        "1790",
        "-1.490427964",
        ".",
        "123456789012345",
    ]
    assert format_labels(pl.Series(["007", None])) == ["007", ""]
    assert format_labels(pl.Series([datetime(2026, 3, 1)])) == ["2026-03-01"]
