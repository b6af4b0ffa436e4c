"""Tail probabilities and quantiles. Degrees of freedom of 0 or less give NaN."""

import numpy as np
from scipy import special

from procreg.stats.arrays import FloatArray
from procreg.stats.batches import map_batches, split_range

BATCH_GROUPS = 32_768


def mask_nonpositive(values: FloatArray | float) -> FloatArray:
    """Replace each value of 0 or less by NaN, so that a statistic that divides by it is missing."""
    return np.where(values > 0, values, np.nan)


def _evaluate(function: np.ufunc, *arguments: FloatArray) -> FloatArray:
    """Apply an incomplete beta function, which is slow enough to run on all cores if there are many groups."""
    arrays = np.broadcast_arrays(*arguments)
    if not arrays[0].ndim or len(arrays[0]) <= BATCH_GROUPS:
        return np.asarray(function(*arguments))
    values = np.empty(arrays[0].shape)
    batches = split_range(len(values), BATCH_GROUPS)
    map_batches(lambda batch: function(*(array[batch] for array in arrays), out=values[batch]), batches)
    return values


def compute_t_upper_tail(t: FloatArray, df: FloatArray) -> FloatArray:
    """Return P(T > t) for Student's t distribution."""
    return _evaluate(special.stdtr, mask_nonpositive(df), -t)


def compute_t_two_sided_p(t: FloatArray, df: FloatArray) -> FloatArray:
    """Return P(|T| > |t|) for Student's t distribution."""
    return 2 * compute_t_upper_tail(np.abs(t), df)


def compute_t_critical(upper_area: float, df: FloatArray) -> FloatArray:
    """Return the t for which P(T > t) is `upper_area`."""
    distinct_df, index = np.unique(df, return_inverse=True)  # the quantile is slow, and groups share few values
    return np.asarray(-special.stdtrit(mask_nonpositive(distinct_df), upper_area)[index])


def compute_f_upper_tail(
    f: FloatArray, numerator_df: FloatArray | float, denominator_df: FloatArray | float
) -> FloatArray:
    """Return P(F > f) for the F distribution."""
    return _evaluate(special.fdtrc, mask_nonpositive(numerator_df), mask_nonpositive(denominator_df), f)


def compute_chi_square_upper_tail(statistic: FloatArray, df: FloatArray | float) -> FloatArray:
    """Return P(χ² > `statistic`)."""
    return np.asarray(special.chdtrc(mask_nonpositive(df), statistic))


def compute_beta_upper_tail(x: FloatArray, a: float, b: FloatArray) -> FloatArray:
    """Return P(X > x) for the beta distribution with shape parameters `a` and `b`."""
    return np.asarray(special.betaincc(a, mask_nonpositive(b), np.minimum(x, 1)))


def compute_normal_quantile(lower_area: FloatArray | float) -> FloatArray:
    """Return the z for which P(Z < z) is `lower_area`."""
    return np.asarray(special.ndtri(lower_area))
