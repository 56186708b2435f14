"""Scores with intervals that resample whole people or recordings."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from math import inf
from pathlib import Path

import numpy as np

ENOUGH_GROUPS = 5
"""With fewer people or recordings than this, an interval says little and no difference is called real."""
FILE = "_scores.json"


Limits = tuple[float, float]
UNLIMITED: Limits = (-inf, inf)


@dataclass(frozen=True)
class Scope:
    """The samples that a score covers. The default is all test samples."""

    validation: bool = False
    dataset: str = ""
    """One of `test_data`."""
    subset: str | None = None
    face_found: bool = False

    @property
    def suffix(self) -> str:
        parts = {
            "_face_found": self.face_found,
            f"[{self.subset}]": self.subset is not None,
            f"@{self.dataset}": self.dataset,
            "_val": self.validation,
        }
        return "".join(part for part, applies in parts.items() if applies)


ALL_TEST_SAMPLES = Scope()


@dataclass(frozen=True)
class Score:
    method: str
    name: str
    value: float
    draws: list[float]
    """The metric on each resample. Scores with the same `population` share their resamples, and so can be paired."""
    groups: int
    population: str
    scope: Scope = ALL_TEST_SAMPLES
    limits: Limits = UNLIMITED
    """The range of values that the metric can take."""

    @property
    def metric(self) -> str:
        """Its name in `metrics.csv`."""
        return self.name + self.scope.suffix

    @property
    def interval(self) -> tuple[float, float]:
        """The central 95% of the draws."""
        draws = np.array(self.draws, float)
        draws = draws[np.isfinite(draws)]
        if self.groups < 2 or not len(draws):
            return float("nan"), float("nan")
        low, high = np.percentile(draws, [2.5, 97.5])
        return float(low), float(high)


def bootstrap(
    method: str,
    statistic: Callable[[np.ndarray], Mapping[str, float]],
    groups: np.ndarray,
    resamples: int,
    scope: Scope = ALL_TEST_SAMPLES,
    limits: Mapping[str, Limits] | None = None,
    samples: np.ndarray | None = None,
) -> list[Score]:
    """Score the rows, and resamples of their groups. `statistic` takes row numbers and returns named values.

    `samples` names each row in a way that does not depend on the model or on where the data is kept. Scores are
    paired only if their samples are the same.
    """
    if not len(groups):
        return []
    names, group_of, counts = np.unique(groups, return_inverse=True, return_counts=True)
    rows = np.arange(len(groups))
    rng = np.random.default_rng(0)
    draws = []
    for _ in range(resamples if len(names) > 1 else 0):
        times = np.bincount(rng.integers(len(names), size=len(names)), minlength=len(counts))
        draws.append(statistic(np.repeat(rows, times[group_of])))
    ids = [] if samples is None else sorted(map(str, samples))
    population = hashlib.sha256(f"{names.tolist()} {resamples} {ids}".encode()).hexdigest()[:16]
    return [
        Score(
            method,
            metric,
            float(value),
            [float(draw[metric]) for draw in draws],
            len(names),
            population,
            scope,
            (limits or {}).get(metric, UNLIMITED),
        )
        for metric, value in statistic(rows).items()
    ]


def write_scores(scores: Iterable[Score], folder: Path) -> None:
    (folder / FILE).write_text(json.dumps([asdict(score) for score in scores]))


def read_scores(folder: Path) -> list[Score]:
    return [Score(**fields | {"scope": Scope(**fields["scope"])}) for fields in json.loads((folder / FILE).read_text())]


def too_few(groups: int, unit: str) -> list[str]:
    if groups >= ENOUGH_GROUPS:
        return []
    return [f"Test {unit}: {groups}. That is too few for the intervals to mean much, so differences are inconclusive."]
