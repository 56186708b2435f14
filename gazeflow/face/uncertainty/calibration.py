"""Turns the student's raw σ into an expected error and a cone, on validation people."""

import math
from typing import Any

import numpy as np

from gazeflow.plugin.options import Options

_SMALLEST_SLOPE = 0.05


class Calibration(Options):
    """expected error = offset + slope × σ, and cone = factor × expected error."""

    offset: float
    slope: float
    cone_factor: float
    coverage: float
    quantiles: list[float]
    """Of the expected error on validation data, at 0%, 1%, … 100%."""

    @classmethod
    def fit(cls, sigma: np.ndarray, error_deg: np.ndarray, coverage: float) -> "Calibration":
        """A line, because a handful of people cannot pin down more. It always rises, so it keeps σ's order."""
        through_zero = float(error_deg.mean() / sigma.mean())
        fitted = float(np.cov(sigma, error_deg)[0, 1] / sigma.var(ddof=1)) if np.ptp(sigma) else 0.0
        slope = min(max(fitted, _SMALLEST_SLOPE * through_zero), through_zero)
        offset = float(error_deg.mean() - slope * sigma.mean())
        expected = np.maximum(offset + slope * sigma, 1e-6)
        # Split conformal prediction. Too few samples for the coverage asked leave only the whole sphere.
        rank = math.ceil(coverage * (len(sigma) + 1))
        factor = float(np.sort(error_deg / expected)[rank - 1]) if rank <= len(sigma) else 1e6
        quantiles = np.quantile(expected, np.linspace(0, 1, 101)).tolist()
        return cls(offset=offset, slope=slope, cone_factor=factor, coverage=coverage, quantiles=quantiles)

    def apply(self, sigma: Any) -> tuple[Any, Any]:
        """The expected error and the cone's half-angle in degrees, for an array or a tensor."""
        expected = self.offset + self.slope * sigma
        return expected, (self.cone_factor * expected).clip(0, 180)
