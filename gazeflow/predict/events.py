"""Finds fixations, saccades and blinks as the frames pass. It holds no frame back."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from gazeflow.predict.stages import Sample, Stage
from gazeflow.predict.steady import LONGEST_GAP_S, Rest, Signal

SHORTEST_FIXATION_S = 0.09


def event_columns(signal: Signal) -> dict[str, type]:
    return {"event": str, "track": int} | dict.fromkeys(
        ["start", "end", "duration", *signal.columns, "amplitude"], float
    )


@dataclass
class _Span:
    """Frames in a row, and the weighted sums of their gaze."""

    start: float
    end: float
    weight: float = 0.0
    sums: dict[str, float] = field(default_factory=dict)

    def add(self, other: "_Span") -> None:
        self.end, self.weight = other.end, self.weight + other.weight
        self.sums = {name: total + other.sums[name] for name, total in self.sums.items()}

    def mean(self) -> dict[str, float]:
        return {name: total / self.weight for name, total in self.sums.items()}


@dataclass
class _Track:
    rest: Rest
    id: Hashable = 0
    resting: _Span | None = None
    astray: _Span | None = None
    blink: _Span | None = None
    before: _Span | None = None
    """The last fixation, unless a blink has come since."""


class Events(Stage):
    """A fixation is a gaze that rests. A saccade joins two fixations that are close in time."""

    name = "events"

    signal: Any
    found: Any
    """A list, which each event joins when it has ended."""

    def start(self) -> _Track:
        return _Track(Rest(self.signal))

    def step(self, sample: Sample, state: _Track) -> Iterable[Sample]:
        if (time_s := sample.time_s) is None:
            return [sample]
        state.id = sample.track
        if state.blink and time_s - state.blink.end > LONGEST_GAP_S:
            self._end_blink(state)
        if sample.values.get("blink"):
            self._end_fixation(state)
            state.blink = _Span(state.blink.start if state.blink else time_s, time_s)
            state.before = state.astray = None
            return [sample]
        self._end_blink(state, time_s)
        if self.signal.usable(sample):
            weight = self.signal.weight(sample)
            frame = _Span(time_s, time_s, weight, {name: weight * sample.values[name] for name in self.signal.columns})
            self._follow(state, frame, state.rest.add(sample))
        return [sample]

    def finish(self, state: _Track) -> Iterable[Sample]:
        self._end_fixation(state)
        self._end_blink(state)
        return ()

    def _follow(self, state: _Track, frame: _Span, verdict: str) -> None:
        astray, state.astray = state.astray, frame if verdict == "astray" else None
        if verdict == "jumped":
            self._end_fixation(state)
            state.resting = frame
            # The frame before was the jump's first sign. It belongs here if the eye had landed by then.
            if astray and frame.start - astray.end <= LONGEST_GAP_S and self._apart(astray, frame) < state.rest.reach:
                frame.start = astray.start
        elif verdict == "rests" and state.resting:
            state.resting.add(frame)
        elif verdict == "rests":
            state.resting = frame

    def _apart(self, one: _Span, other: _Span) -> float:
        return math.dist(*([span.mean()[name] for name in self.signal.point] for span in (one, other)))

    def _end_fixation(self, state: _Track) -> None:
        span, state.resting = state.resting, None
        if not span or span.end - span.start < SHORTEST_FIXATION_S:
            return
        if state.before and span.start - state.before.end <= LONGEST_GAP_S:
            self._note("saccade", state, state.before.end, span.start, amplitude=self._apart(state.before, span))
        self._note("fixation", state, span.start, span.end, **span.mean())
        state.before = span

    def _end_blink(self, state: _Track, opened_s: float | None = None) -> None:
        if state.blink:
            self._note("blink", state, state.blink.start, opened_s or state.blink.end)
        state.blink = None

    def _note(self, event: str, state: _Track, start: float, end: float, **values: float) -> None:
        times = {"start": start, "end": end, "duration": end - start}
        self.found.append({"event": event, "track": state.id} | times | values)
