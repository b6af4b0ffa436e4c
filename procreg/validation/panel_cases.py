"""Cases for panels and time series."""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from procreg.validation.cases import MODEL, ROWS, ValidationCase, label_columns, list_estimates
from procreg.validation.exact import (
    ExactFit,
    Rationals,
    compute_sqrt,
    to_rationals,
)
from procreg.validation.simulated_data import ROW_COUNT, build_indicators, fit_exactly, get_column

FAMILY = "Panels and time series"
LAG = 3
WINDOW_SIZE = 20


def iter_panel_cases() -> Iterator[ValidationCase]:
    """Yield the cases for `cluster`, `neweywest`, `absorb` and `window`."""
    # For this model the two-way matrix is positive definite, so no eigenvalue is clipped and the answer is rational.
    line_fit = fit_exactly("y", "x1")
    firms, second_clusters = get_column("firm"), get_column("w")
    one_way_kernel = _build_cluster_kernel(line_fit, firms)
    intersection_kernel = _build_cluster_kernel(line_fit, firms * 100 + second_clusters)
    two_way_kernel = one_way_kernel + _build_cluster_kernel(line_fit, second_clusters) - intersection_kernel
    bartlett_weights = to_rationals(np.maximum(LAG + 1 - np.abs(ROWS[:, None] - ROWS), 0)) / (LAG + 1)
    for options, kernel in (
        ({"cluster": "firm"}, one_way_kernel),
        ({"cluster": ["firm", "w"]}, two_way_kernel),
        ({"neweywest": LAG}, bartlett_weights * ROW_COUNT / line_fit.error_df),
    ):
        standard_errors = compute_sqrt(line_fit.compute_sandwich_variances(kernel))
        answers = label_columns("ParameterEstimates", HCStdErr=standard_errors)
        yield ValidationCase(FAMILY, {"model": "y = x1", "options": options}, answers)

    indicator_fit = fit_exactly("y", "x1", "x2", "x3", *build_indicators("firm"), *build_indicators("dose"))
    slope_answers = {key: values[1:4] for key, values in list_estimates(indicator_fit).items()}
    yield ValidationCase(FAMILY, {"model": MODEL, "options": {"absorb": ["firm", "dose"]}}, slope_answers)

    fit = fit_exactly("y", "x1", "x2", "x3")
    window_fits = [fit.select_rows(ROWS[end - WINDOW_SIZE : end]) for end in range(WINDOW_SIZE, ROW_COUNT + 1)]
    job = {"model": MODEL, "window": {"order": "time", "size": WINDOW_SIZE}}
    yield ValidationCase(FAMILY, job, list_estimates(*window_fits))


def _build_cluster_kernel(fit: ExactFit, clusters: Rationals) -> Rationals:
    """Return 1 for each pair of rows in one cluster, times G / (G - 1) * (n - 1) / (n - k)."""
    cluster_count = len(set(clusters))
    factor = Fraction(cluster_count, cluster_count - 1) * Fraction(ROW_COUNT - 1, fit.error_df)
    return np.asarray(to_rationals((clusters[:, None] == clusters).astype(int)) * np.array(factor))
