"""MTEST's PRINT and CANPRINT, against statsmodels."""

import numpy as np
import polars as pl
import pytest
from statsmodels.multivariate.cancorr import CanCorr

import procreg
from tests.reference.results import analyze_model, build_design, simulate_data

DATA = simulate_data(40)


def test_print_and_canprint():
    tables = analyze_model(DATA, "y z = x1 x2 x3", mtests=["x1, x2, x3 / PRINT canprint"]).tables
    x, y = build_design(DATA, "x1", "x2", "x3"), DATA.select("y", "z").to_numpy()
    residuals, centered = y - x @ np.linalg.lstsq(x, y)[0], y - y.mean(axis=0)
    error = residuals.T @ residuals
    assert tables["ErrorSSCP"].select("Col1", "Col2").to_numpy() == pytest.approx(error)
    assert tables["HypothesisSSCP"].select("Col1", "Col2").to_numpy() == pytest.approx(centered.T @ centered - error)
    reference = CanCorr(y, x[:, 1:])
    r = reference.cancorr
    assert tables["CanCorr"]["CanCorr"].to_list() == pytest.approx(r)
    assert tables["CanCorr"]["StdErr"].to_list() == pytest.approx((1 - r**2) / np.sqrt(39))
    assert tables["Eigenvalues"]["Eigenvalue"].to_list() == pytest.approx(r**2 / (1 - r**2))
    # Rao's F with m = n - 3/2 - (p + q)/2 = 36, and t = 2 for both roots together and 1 for the last.
    ratios, df, t = np.array([np.prod(1 - r**2), 1 - r[1] ** 2]), np.array([[6, 70], [2, 36]]), np.array([2, 1])
    f_values = (ratios ** (-1 / t) - 1) * df[:, 1] / df[:, 0]
    actual = tables["Eigenvalues"].select("LikelihoodRatio", "NumDF", "DenDF", "FValue").to_numpy()
    assert actual == pytest.approx(np.column_stack([ratios, df, f_values]))


def test_the_adjusted_correlation_removes_most_of_the_bias():
    rng, group_count, n = np.random.default_rng(0), 3000, 20
    x1, x2, noise, z = rng.normal(size=(4, group_count * n))
    frame = {"g": np.arange(group_count * n) // n, "x1": x1, "x2": x2, "y": 0.8 * x1 + 0.6 * noise, "z": z}
    table = analyze_model(pl.DataFrame(frame), "y z = x1 x2", "noprint", by="g", mtests=["/ canprint"]).tables[
        "CanCorr"
    ]
    first = table.filter(Number=1)
    assert abs(first["AdjCanCorr"].mean() - 0.8) < abs(first["CanCorr"].mean() - 0.8) / 3


def test_an_unknown_option_is_an_error():
    with pytest.raises(procreg.JobError, match="no option 'details'"):
        analyze_model(DATA, "y z = x1", mtests=["x1 / details"])
