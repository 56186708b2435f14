"""Tells a gaze that rests from one that has jumped, and smooths it while it rests."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from statistics import median
from typing import Any, Literal, NamedTuple

from gazeflow.predict.stages import Sample, Stage

LONGEST_GAP_S = 0.2
"""After a longer time without a usable frame, the gaze could be anywhere."""
_MEMORY_S = 0.25
_STEPS_REMEMBERED = 45
_JUMP_IN_STEPS = 2.2
"""A frame is astray beyond this many median steps. For Gaussian jitter that is 3.7 deviations, one frame in 900."""


class Signal(NamedTuple):
    """The columns that hold a model's gaze."""

    point: Sequence[str]
    """Two columns, in which jumps are found."""
    smallest_jump: float
    """In their unit."""
    others: Sequence[str] = ()
    """Columns that move with the point."""
    doubt: str | None = None
    """A column that grows with a frame's error, or with `inverse` falls."""
    inverse: bool = False

    @property
    def columns(self) -> list[str]:
        return [*self.point, *self.others]

    def usable(self, sample: Sample) -> bool:
        values = sample.values
        return sample.time_s is not None and not values["rejected"] and all(map(_finite, map(values.get, self.point)))

    def weight(self, sample: Sample) -> float:
        doubt = sample.values[self.doubt] if self.doubt else None
        return max(doubt, 1e-3) ** (2 if self.inverse else -2) if doubt is not None and _finite(doubt) else 1.0


def _finite(value: Any) -> bool:
    return value is not None and math.isfinite(value)


class Rest:
    """One track's resting place: a mean of its recent frames, each weighed by the inverse of its variance.

    One frame astray is taken for noise. A second in a row on the same side is a jump, and the mean starts again.
    """

    def __init__(self, signal: Signal) -> None:
        self.signal = signal
        self.mean: list[float] = []
        self.reach = signal.smallest_jump
        """How far from the mean jitter can take a frame."""
        self._weight, self._time_s = 0.0, -math.inf
        self._last: list[float] = []
        self._astray: list[float] | None = None
        self._steps: deque[float] = deque(maxlen=_STEPS_REMEMBERED)

    def add(self, sample: Sample) -> Literal["rests", "astray", "jumped"]:
        assert sample.time_s is not None
        values, weight = [sample.values[name] for name in self.signal.columns], self.signal.weight(sample)
        passed, self._time_s = sample.time_s - self._time_s, sample.time_s
        last, self._last = self._last, values
        astray, self._astray = self._astray, None
        if 0 <= passed <= LONGEST_GAP_S:
            self._steps.append(math.dist(values[:2], last[:2]))
            self.reach = max(_JUMP_IN_STEPS * median(self._steps), self.signal.smallest_jump)
            if math.dist(values[:2], self.mean[:2]) <= self.reach:
                self._weight = self._weight * math.exp(-passed / _MEMORY_S) + weight
                share = weight / self._weight
                self.mean = [mean + share * (value - mean) for mean, value in zip(self.mean, values, strict=True)]
                return "rests"
            if astray is None or sum((astray[i] - self.mean[i]) * (values[i] - self.mean[i]) for i in (0, 1)) < 0:
                self._astray = values
                return "astray"
        self.mean, self._weight = values, weight
        return "jumped"


class Smooth(Stage):
    """Replaces each accepted frame's gaze by its resting place. It follows a saccade one frame late."""

    name = "smooth"

    signal: Any

    def start(self) -> Rest:
        return Rest(self.signal)

    def step(self, sample: Sample, state: Rest) -> Iterable[Sample]:
        if self.signal.usable(sample):
            state.add(sample)
            sample.values.update(zip(self.signal.columns, state.mean, strict=True))
        return [sample]
