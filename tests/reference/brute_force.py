"""Weighted least squares by `numpy.linalg.lstsq`, with influence measured by deleting each observation and refitting.

A row with frequency f is repeated f times, so no formula here knows about FREQ. Per-row values are those of one copy.
"""

from functools import cached_property

import numpy as np
from scipy import stats


class BruteForceFit:
    """The regression of `y` on the columns of `x`, which include the intercept's."""

    def __init__(self, x, y, weight, frequency):
        self.x, self.y, self.weight, self.frequency = x, y, weight, frequency
        self.n, self.rank = frequency.sum(), x.shape[1]
        self.error_df = self.n - self.rank
        scale = np.sqrt(weight)
        scaled_x = self.repeat_rows(x * scale[:, None])
        self.estimates = np.linalg.lstsq(scaled_x, self.repeat_rows(y * scale))[0]
        self.inverse = np.linalg.inv(scaled_x.T @ scaled_x)
        self.predicted = x @ self.estimates
        self.residual = y - self.predicted
        self.weighted_residual = scale * self.residual
        self.sse = (self.repeat_rows(self.weighted_residual) ** 2).sum()
        self.mse = self.sse / self.error_df
        self.leverage = weight * self.compute_unit_variance(x)

    def repeat_rows(self, values):
        return np.repeat(values, self.frequency, axis=0)

    def refit(self, **changes):
        arguments = {"x": self.x, "y": self.y, "weight": self.weight, "frequency": self.frequency}
        return BruteForceFit(**arguments | changes)

    def compute_unit_variance(self, x):
        return np.einsum("ij,jk,ik->i", x, self.inverse, x)

    def compute_limits(self, x, alpha, individual=False):
        """Return the lower and upper limits of the mean at `x`, or of a new observation with weight 1."""
        standard_error = np.sqrt(self.mse * (self.compute_unit_variance(x) + individual))
        margin = stats.t.isf(alpha / 2, self.error_df) * standard_error
        return x @ self.estimates - margin, x @ self.estimates + margin

    def compute_mean(self, values):
        return np.average(values, weights=self.weight * self.frequency, axis=0)

    def compute_corrected_ss(self, values):
        return (self.weight * self.frequency) @ (values - self.compute_mean(values)) ** 2

    @property
    def r_square(self):
        return 1 - self.sse / self.compute_corrected_ss(self.y)

    @property
    def adjusted_r_square(self):
        return 1 - self.mse / (self.compute_corrected_ss(self.y) / (self.n - 1))

    @cached_property
    def deletion_fits(self):
        return [self.refit(frequency=self.frequency - deleted) for deleted in np.eye(len(self.y), dtype=int)]

    @property
    def deletion_rmse(self):
        return np.sqrt([fit.mse for fit in self.deletion_fits])

    @property
    def estimate_changes(self):
        return self.estimates - np.array([fit.estimates for fit in self.deletion_fits])

    @property
    def student(self):
        return self.weighted_residual / np.sqrt(self.mse * (1 - self.leverage))

    @property
    def rstudent(self):
        return self.weighted_residual / (self.deletion_rmse * np.sqrt(1 - self.leverage))

    @property
    def cooks_d(self):
        prediction_changes = self.estimate_changes @ self.x.T
        return prediction_changes**2 @ (self.weight * self.frequency) / (self.rank * self.mse)

    @property
    def dffits(self):
        prediction_change = (self.estimate_changes * self.x).sum(axis=1)
        return prediction_change / (self.deletion_rmse * np.sqrt(self.compute_unit_variance(self.x)))

    @property
    def dfbetas(self):
        return self.estimate_changes / np.outer(self.deletion_rmse, np.sqrt(self.inverse.diagonal()))
