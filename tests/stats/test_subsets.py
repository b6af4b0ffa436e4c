"""Best subsets against a separate QR fit of every subset."""

import math
from itertools import combinations

import numpy as np
import pytest

from procreg.stats import subsets
from procreg.stats.subsets import SearchTooLargeError, find_best_subsets

DESIGN_TYPES = [
    "signal",
    "noise",
    "correlated",
    "scaled",
    "polynomial",
    "collinear",
    "dummies",
    "wide",
    "exact",
    "constant",
]


@pytest.fixture(params=["enumerate", "search"])
def search_method(request, monkeypatch):
    if request.param == "search":
        monkeypatch.setattr(subsets, "_MAX_ENUMERATED_COLUMNS", 0)


def simulate_factor(design_type, k=10, seed=0, row_count=60):
    """Return the centered [X y] and the default pivot tolerances."""
    rng = np.random.default_rng(seed)
    row_count = 7 if design_type == "wide" else row_count
    x = rng.normal(size=(row_count, k)) + (20 if design_type == "correlated" else 0.5) * rng.normal(size=(row_count, 1))
    if design_type == "polynomial":
        x = rng.uniform(1, 3, size=(row_count, 1)) ** np.arange(1, k + 1)
    elif design_type == "collinear":
        x[:, 2], x[:, 4], x[:, 7] = 0, 3 * x[:, 1], x[:, 0] - x[:, 8]
    elif design_type == "dummies":
        x[:, :4] = np.eye(4)[np.arange(row_count) % 4]
    slopes = rng.normal(size=k) * (rng.random(k) < 0.5) / np.maximum(x.std(axis=0), 1)
    y = (design_type not in ("noise", "constant")) * x @ slopes + (
        design_type not in ("exact", "constant")
    ) * rng.normal(size=row_count)
    if design_type == "scaled":
        x *= 10.0 ** rng.integers(-60, 60, size=k)
    factor = np.column_stack([x, y])
    factor -= factor.mean(axis=0)
    return factor, 1e-9 * (factor[:, :-1] ** 2).sum(axis=0)


def rank_by_brute_force(factor, pivot_tolerances, sizes, count_per_size):
    """Return (columns, SSE) in the documented order."""
    total = factor[:, -1] @ factor[:, -1] or 1.0
    padded = np.vstack([factor, np.zeros((factor.shape[1],) * 2)])
    ranking = []
    for size in sizes:
        columns = np.array(list(combinations(range(len(pivot_tolerances)), size)))
        with_y = np.column_stack([columns, np.full(len(columns), -1)])
        pivots = np.linalg.qr(padded.T[with_y].mT, mode="r").diagonal(axis1=1, axis2=2) ** 2
        admissible = (pivots[:, :-1] > pivot_tolerances[columns]).all(axis=1)
        fits = zip(columns[admissible].tolist(), pivots[admissible, -1], strict=True)
        ranking += sorted(fits, key=lambda fit: round(math.sqrt(fit[1] / total), 11))[:count_per_size]
    return ranking


def list_member_columns(actual):
    return [np.flatnonzero(row).tolist() for row in actual.members]


def assert_matches_brute_force(factor, pivot_tolerances, min_size, max_size, count_per_size):
    actual = find_best_subsets(
        factor, pivot_tolerances, min_size=min_size, max_size=max_size, count_per_size=count_per_size
    )
    expected = rank_by_brute_force(factor, pivot_tolerances, range(min_size, max_size + 1), count_per_size)
    assert list_member_columns(actual) == [columns for columns, _ in expected]
    assert actual.sse == pytest.approx([sse for _, sse in expected], rel=1e-8, abs=1e-15)


@pytest.mark.usefixtures("search_method")
@pytest.mark.parametrize("design_type", DESIGN_TYPES)
@pytest.mark.parametrize(
    ("min_size", "max_size", "count_per_size"), [(1, 10, 1), (1, 10, 4), (3, 5, 10), (1, 10, 10**30)]
)
def test_matches_brute_force(design_type, min_size, max_size, count_per_size):
    assert_matches_brute_force(
        *simulate_factor(design_type, seed=count_per_size % 7), min_size, max_size, count_per_size
    )


@pytest.mark.parametrize("design_type", ["signal", "noise", "polynomial", "collinear"])
def test_more_columns_than_are_enumerated(design_type):
    assert_matches_brute_force(
        *simulate_factor(design_type, k=16, row_count=25), min_size=1, max_size=6, count_per_size=16
    )


@pytest.mark.usefixtures("search_method")
def test_pivot_tolerances_apply_in_column_order():
    factor, pivot_tolerances = simulate_factor("correlated")
    pivot_tolerances[3] *= 1e8  # Any earlier column explains nine tenths of it.
    assert_matches_brute_force(factor, pivot_tolerances, min_size=1, max_size=10, count_per_size=300)


@pytest.mark.usefixtures("search_method")
def test_ties_in_an_orthogonal_design_go_by_column_order():
    x = np.linalg.qr(np.random.default_rng(0).normal(size=(20, 9)))[0]
    x[:, -1] = x.sum(axis=1)
    actual = find_best_subsets(x, np.full(8, 1e-9), min_size=2, max_size=2, count_per_size=3)
    assert list_member_columns(actual) == [[0, 1], [0, 2], [0, 3]]


@pytest.mark.usefixtures("search_method")
@pytest.mark.parametrize("factor", [np.zeros((5, 4)), np.zeros((0, 4)), np.ones((5, 1)), np.ones((5, 4))])
def test_no_admissible_subset(factor):
    k = factor.shape[1] - 1
    actual = find_best_subsets(factor, np.zeros(k), min_size=2, max_size=3, count_per_size=2)
    assert (actual.members.shape, actual.sse.shape) == ((0, k), (0,))


@pytest.mark.parametrize("design_type", ["signal", "noise", "collinear", "dummies", "exact", "constant"])
def test_forty_columns_need_little_work(design_type):
    factor, pivot_tolerances = simulate_factor(design_type, k=40, row_count=1000)
    actual = find_best_subsets(
        factor, pivot_tolerances, min_size=1, max_size=35, count_per_size=3, max_work=subsets.MAX_WORK // 500
    )
    assert actual.members.sum(axis=1).tolist() == np.repeat(np.arange(1, 36), 3).tolist()


def test_more_columns_than_fit_in_a_machine_word():
    assert_matches_brute_force(*simulate_factor("noise", k=70, row_count=20), min_size=1, max_size=2, count_per_size=5)


@pytest.mark.parametrize("limits", [{"count_per_size": 3, "max_work": 10**6}, {"count_per_size": 10**9}])
def test_a_search_that_exceeds_max_work_raises(limits):
    with pytest.raises(SearchTooLargeError, match="40 regressors"):
        find_best_subsets(*simulate_factor("noise", k=40), min_size=1, max_size=40, **limits)
