"""Selection among more regressors than the random jobs have, against a fit of every model."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

from tests.reference.exact import ExactFit, to_fractions
from tests.reference.results import FIVE_POINTS, analyze_model, approx_array, build_design, get_paragraph_text
from tests.reference.searches import ExhaustiveSelection

NAMES = [f"x{j}" for j in range(1, 7)]
MODEL = "y = x1-x6"


def simulate_collinear_data(seed):
    """Return data and its exact fit. x1 is the best single regressor, and nearly redundant with x2 and x3."""
    rng = np.random.default_rng(seed)
    x = rng.integers(-9, 10, (25, 6))
    x[:, 0] = x[:, 1] + x[:, 2] + rng.integers(-4, 5, 25)
    y = x @ [0, 3, 3, 1, 0, 0] + rng.integers(-9, 10, 25)
    data = pl.DataFrame(np.column_stack([x, y, rng.integers(1, 4, 25)]), [*NAMES, "y", "w"], orient="row")
    return data, ExactFit(
        to_fractions(build_design(data, *NAMES)), to_fractions(y), to_fractions(data["w"]), np.ones(25, object)
    )


def get_selection_path(result):
    steps = result.tables["SelParmEst"].partition_by("Step")
    return [{["Intercept", *NAMES].index(name) for name in step["Variable"]} for step in steps]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("method", "choose"), [("maxr", max), ("minr", min)])
def test_swaps(seed, method, choose):
    data, full_fit = simulate_collinear_data(seed)
    search, result = (
        ExhaustiveSelection(full_fit, [[j] for j in range(1, 7)]),
        analyze_model(data, MODEL, f"selection={method} stop=4", weight="w"),
    )
    expected = search.select_by_swapping(search.build_leading_model(0), 4, choose)[1:]
    assert len(expected) > 4
    assert get_selection_path(result) == expected
    assert "stopped at its greatest size" in get_paragraph_text(result)


@pytest.mark.parametrize("seed", range(3))
def test_stepwise_with_a_group(seed):
    data, full_fit = simulate_collinear_data(seed)
    result = analyze_model(data, "y = x1 x2 x3 {x4 x5} x6", "selection=stepwise sle=0.3 sls=0.05", weight="w")
    search = ExhaustiveSelection(full_fit, [[1], [2], [3], [4, 5], [6]])
    assert get_selection_path(result) == search.select_by_significance(search.build_leading_model(0), 0.3, 0.05)[1:]


def test_the_details_of_a_step():
    data, _ = simulate_collinear_data(0)
    x, y = build_design(data, *NAMES), data["y"].to_numpy()
    entry = analyze_model(data, MODEL, "selection=forward include=1 details").tables["EntryStatistics"].filter(Step=1)
    fits = [sm.OLS(y, x[:, [0, 1, j]]).fit() for j in range(2, 7)]
    tolerances = 1 - np.corrcoef(x[:, 1:].T)[0, 1:] ** 2
    expected = [(t, fit.rsquared, fit.tvalues[2] ** 2, fit.pvalues[2]) for t, fit in zip(tolerances, fits, strict=True)]
    assert entry["Tolerance", "ModelRsquare", "FValue", "ProbF"].to_numpy() == approx_array(expected)
    removal = analyze_model(data, MODEL, "selection=backward details").tables["RemovalStatistics"].filter(Step=1)
    assert removal["ModelRsquare"].to_numpy() == approx_array(
        [sm.OLS(y, np.delete(x, j, 1)).fit().rsquared for j in range(1, 7)]
    )


def test_best_subsets_with_a_forced_regressor_and_a_known_sigma():
    data, full_fit = simulate_collinear_data(1)
    options = "selection=rsquare include=1 start=2 stop=4 best=3 cp sigma=5"
    actual, search = (
        analyze_model(data, MODEL, options, weight="w").tables["SubsetSelSummary"],
        ExhaustiveSelection(full_fit, [[j] for j in range(1, 7)], 1),
    )
    models = [model for size in (2, 3, 4) for model in search.rank_subsets(size)[:3]]
    assert actual["VarsInModel"].to_list() == [" ".join(f"x{j}" for j in sorted(model)[1:]) for model in models]
    assert actual["Cp"].to_numpy() == approx_array(
        [search.fit(model).sse / 25 + 2 * len(model) - 25 for model in models]
    )


@pytest.mark.parametrize("method", ["forward", "maxr", "minr", "cp", "adjrsq"])
@pytest.mark.parametrize("factor", [0.1, 0.3, 7.7, -1.3])
def test_of_two_equal_regressors_the_first_is_chosen(method, factor):
    result = analyze_model(
        FIVE_POINTS.with_columns(duplicate=factor * pl.col("x")), "y = duplicate x", {"selection": method}
    )
    assert result.tables["ParameterEstimates"]["Variable"].to_list() == ["Intercept", "duplicate"]


def test_cp_chooses_the_smallest_exact_fit():
    data = simulate_collinear_data(0)[0].with_columns(y=0.1 * pl.col("x2") - 0.7 * pl.col("x5"))
    result = analyze_model(data, MODEL, "selection=cp")
    assert result.tables["ParameterEstimates"]["Variable"].to_list() == ["Intercept", "x2", "x5"]
    assert "C(p) is undefined" in result.log


def test_backward_claims_no_significance_without_error_df():
    text = get_paragraph_text(analyze_model(simulate_collinear_data(0)[0][:7], MODEL, "selection=backward"))
    assert "No variable can be tested" in text
    assert "significant" not in text
