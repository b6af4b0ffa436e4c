"""Cases for calibration and stability."""

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from procreg.validation.cases import ALPHA, ROWS, ValidationCase, compute_limits, label_columns
from procreg.validation.exact import ExactFit, compute_f_tail, compute_sqrt, compute_t_quantile
from procreg.validation.simulated_data import build_indicators, fit_exactly, get_column

STANDARD_COUNT = 22  # the other rows are unknowns
LOD_FACTOR, LOQ_FACTOR = 3.3, 10  # ICH Q2
LOWER_SPECIFICATION = 900


def iter_lab_cases() -> Iterator[ValidationCase]:
    """Yield the cases for `calibration` and `stability`."""
    yield _build_calibration_case()
    yield _build_stability_case()


def _build_calibration_case() -> ValidationCase:
    fit = fit_exactly("signal", "dose").select_rows(ROWS[:STANDARD_COUNT])
    intercept, slope = fit.estimates
    calculated = (get_column("signal") - intercept) / slope
    estimates = calculated[STANDARD_COUNT:]
    variances = [fit.mse * (1 + np.array([1, x]) @ fit.inverse @ np.array([1, x])) / slope**2 for x in estimates]
    lower, upper = compute_limits(estimates, variances, fit.error_df)
    # The third method, DIN 32645, is not compared.
    deviations = compute_sqrt([fit.mse, fit.variances[0]]) / float(slope)
    answers = (
        label_columns("BackCalculation", Calculated=calculated[:STANDARD_COUNT])
        | label_columns(
            "InversePredictions", Estimate=estimates, StdErr=compute_sqrt(variances), LowerCL=lower, UpperCL=upper
        )
        | label_columns("DetectionLimits", LOD=[*LOD_FACTOR * deviations, None], LOQ=[*LOQ_FACTOR * deviations, None])
    )
    job = {
        "derive": {"standard": f"case when time <= {STANDARD_COUNT} then dose end"},
        "model": "signal = standard",
        "options": "calibration",
    }
    return ValidationCase("Calibration", job, answers)


def _build_stability_case() -> ValidationCase:
    """The lots of the simulated data have different slopes, so each keeps its own line, with the pooled MSE."""
    indicators = build_indicators("lot")
    common_fit, parallel_fit = fit_exactly("potency", "dose"), fit_exactly("potency", "dose", *indicators)
    full_fit = fit_exactly("potency", "dose", *indicators, *(column * get_column("dose") for column in indicators))
    extra_sums = [parallel_fit.sse - full_fit.sse, common_fit.sse - parallel_fit.sse]
    f_values = [extra_sum / len(indicators) / full_fit.mse for extra_sum in extra_sums]
    p_values = [compute_f_tail(f_value, len(indicators), full_fit.error_df) for f_value in f_values]
    lots = get_column("lot")
    shelf_life = min(_compute_crossing_time(common_fit.select_rows(lots == lot), full_fit) for lot in set(lots))
    answers = label_columns("Poolability", FValue=f_values, ProbF=p_values)
    answers |= label_columns("ShelfLife", ShelfLife=[shelf_life])
    job = {"model": "potency = dose", "options": {"stability": {"batch": "lot", "lower": LOWER_SPECIFICATION}}}
    return ValidationCase("Stability", job, answers)


def _compute_crossing_time(lot_fit: ExactFit, full_fit: ExactFit) -> float:
    """Return the smaller root t of (mean(t) - specification)^2 = critical^2 Var mean(t), for a one-sided limit."""
    critical = Fraction(compute_t_quantile(2 * ALPHA, full_fit.error_df))
    margin = lot_fit.estimates - np.array([LOWER_SPECIFICATION, 0])
    form = np.outer(margin, margin) - lot_fit.inverse * np.array(critical**2 * full_fit.mse)
    constant, half_linear, quadratic = form[0, 0], form[0, 1], form[1, 1]
    return float((-half_linear - math.sqrt(half_linear**2 - constant * quadratic)) / quadratic)
