"""Means over seeds, and paired differences, with intervals that cover both sources of noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from gazeflow.evaluate.scores import ENOUGH_GROUPS, Score

NAN = float("nan")


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


def _estimate(value: float, parts: list[tuple[float, int]]) -> Estimate:
    """A 95% t interval from independent (variance, degrees of freedom) parts, by Welch and Satterthwaite."""
    parts = [(variance, freedom) for variance, freedom in parts if freedom > 0 and np.isfinite(variance)]
    if not parts:
        return Estimate(value, NAN, NAN)
    total = sum(variance for variance, _ in parts)
    freedom = total**2 / sum(variance**2 / freedom for variance, freedom in parts) if total > 1e-24 else 1.0
    margin = float(stdtrit(freedom, 0.975) * np.sqrt(total))
    return Estimate(value, value - margin, value + margin)


def _variances(values: np.ndarray, draws: np.ndarray, groups: int) -> list[tuple[float, int]]:
    """The variance of a mean over seeds: from the choice of test groups, and from the choice of seeds."""
    parts = []
    means = draws.mean(0)
    if groups > 1 and np.isfinite(means).sum() > 1:
        # The bootstrap's variance is short by (n - 1) / n, which matters for a handful of people.
        parts.append((float(np.nanvar(means, ddof=1)) * groups / (groups - 1), groups - 1))
    if len(values) > 1:
        parts.append((float(np.var(values, ddof=1)) / len(values), len(values) - 1))
    return parts


def _arrays(scores: Sequence[Score]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([score.value for score in scores]), np.array([score.draws for score in scores])


def over_seeds(scores: Sequence[Score]) -> Estimate:
    values, draws = _arrays(scores)
    return _estimate(float(values.mean()), _variances(values, draws, scores[0].groups))


def difference(scores: dict[int, Score], reference: dict[int, Score]) -> tuple[Estimate, str]:
    """The mean of `scores` minus that of `reference`, both by seed, and what can be concluded from it."""
    ours, theirs = [scores[seed] for seed in sorted(scores)], [reference[seed] for seed in sorted(reference)]
    (values, draws), (base_values, base_draws) = _arrays(ours), _arrays(theirs)
    groups = min(ours[0].groups, theirs[0].groups)
    if scores.keys() == reference.keys() and ours[0].population == theirs[0].population:
        parts = _variances(values - base_values, draws - base_draws, groups)
    else:
        parts = _variances(values, draws, ours[0].groups) + _variances(base_values, base_draws, theirs[0].groups)
    estimate = _estimate(float(values.mean() - base_values.mean()), parts)
    if groups < ENOUGH_GROUPS:
        return estimate, "inconclusive: few test groups"
    if min(len(ours), len(theirs)) < 2:
        return estimate, "inconclusive: one seed"
    if not np.isfinite(estimate.low):
        return estimate, "inconclusive: undefined"
    return estimate, "higher" if estimate.low > 0 else "lower" if estimate.high < 0 else "within noise"
