"""Seeded simulations of the intervals' coverage. Each BY group is one experiment."""

import numpy as np
import pytest

EXPERIMENT_COUNT = 4000
TOLERANCE = 3.5 * np.sqrt(0.95 * 0.05 / EXPERIMENT_COUNT)  # 0.012


@pytest.mark.parametrize("interval", ["wald", "inversion"])
@pytest.mark.parametrize("is_weighted", [False, True], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(("model", "curvature"), [("y = x", 0), ("y = x x*x", -0.01)], ids=["line", "quadratic"])
def test_an_interval_covers_the_true_concentration(analyze, model, curvature, is_weighted, interval):
    generator, levels = np.random.default_rng(2), [1, 2, 5, 10, 20, 30, 40, 50]
    concentrations = generator.uniform(2, 45, (EXPERIMENT_COUNT, 1))
    x = np.hstack([np.tile(levels, (EXPERIMENT_COUNT, 1)), concentrations, concentrations])
    y = 3 + 2 * x + curvature * x**2 + generator.normal(size=x.shape) * (0.06 * x if is_weighted else 0.8)
    x[:, len(levels) :] = np.nan
    columns = {"experiment": np.repeat(np.arange(len(x)), x.shape[1]), "x": x.ravel(), "y": y.ravel(), "vial": "U"}
    weight_keys = {"derive": {"w": "1 / power(x, 2)"}, "weight": "w"} if is_weighted else {}
    options = {"calibration": {"sample": "vial", "interval": interval}}
    table = analyze(columns, model, by="experiment", options=options, **weight_keys).tables["InversePredictions"]
    lower, upper = table["LowerCL"].to_numpy(), table["UpperCL"].to_numpy()
    coverage = np.mean((lower <= concentrations[:, 0]) & (concentrations[:, 0] <= upper))
    print(f"coverage {coverage:.4f}")
    assert coverage == pytest.approx(0.95, abs=TOLERANCE)


def test_a_shelf_life_is_at_most_the_true_one_at_the_nominal_rate(analyze):
    months = np.tile([0, 3, 6, 9, 12, 18, 24], EXPERIMENT_COUNT)
    potency = 101 - 0.2 * months + np.random.default_rng(3).normal(0, 0.5, len(months))  # 95 at 30 months
    columns = {"experiment": np.repeat(np.arange(EXPERIMENT_COUNT), 7), "x": months, "y": potency}
    table = analyze(columns, by="experiment", options={"stability": {"lower": 95}}).tables["ShelfLife"]
    coverage = (table["ShelfLife"] <= 30).mean()
    print(f"coverage {coverage:.4f}")
    assert coverage == pytest.approx(0.95, abs=TOLERANCE)
