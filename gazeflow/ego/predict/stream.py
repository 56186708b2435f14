"""The causal student on live video, in constant time and memory."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np

from gazeflow.ego.heatmaps import gaze_points
from gazeflow.ego.inputs.framing import out_of, region, view
from gazeflow.ego.predict.stored import EgoModel
from gazeflow.errors import InputError
from gazeflow.media.images import require_rgb
from gazeflow.runtimes.engines import Runtime

MAX_STATES = 64
_FORGET_AFTER_STRIDES = 8


@dataclass(frozen=True)
class EgoGaze:
    x: float
    y: float
    """In 0..1 from the top left of the frame."""
    confidence: float
    """The probability near the point, from 0 to 1."""
    heatmap: np.ndarray
    """(64, 64), summing to 1."""
    region: Sequence[float]
    """The (left, top, width, height) of the frame that the heatmap covers, in 0..1."""


class EgoStream:
    """The model was trained on frames a stride apart, so each frame continues the state from about a stride before.

    At a steady rate that makes interleaved sequences. When a frame is dropped, a neighbour's state stands in for it.
    """

    def __init__(self, network: Runtime, stored: EgoModel) -> None:
        self.network, self.stored = network, stored
        self.reset()

    def reset(self) -> None:
        """Forget the past, as at a cut."""
        self._states: deque[tuple[float, list[Any]]] = deque()
        self._times: deque[float] = deque(maxlen=8)

    def step(self, frame: np.ndarray, time_s: float) -> EgoGaze:
        """Take an upright uint8 RGB frame and its time in seconds."""
        frame = require_rgb(frame)
        if not isfinite(time_s) or (self._times and time_s < self._times[-1]):
            raise InputError(
                f"The frame's time, {time_s} s, is before the last one. Call reset() to start another video."
            )
        self._times.append(time_s)
        part = region(self.stored.framing, frame.shape[1], frame.shape[0])
        pixels = np.ascontiguousarray(view(frame, part, self.stored.size)[None])
        heatmap, *state = self.network(pixels, *self._state_before(time_s))
        if not self._states or time_s - self._states[-1][0] >= self.stored.stride_s / (MAX_STATES - 2):
            self._states.append((time_s, state))
        heatmaps = self.network.numpy([heatmap])[0]
        points, confidence = gaze_points(heatmaps)
        x, y = out_of(part, points[0]).tolist()
        return EgoGaze(x, y, min(float(confidence[0]), 1.0), heatmaps[0], part.tolist())

    def _state_before(self, time_s: float) -> list[Any]:
        stride, states = self.stored.stride_s, self._states
        # A state is old enough if no later frame could be nearer to one stride after it.
        slack = min(float(np.median(np.diff(self._times))), stride) / 2 if len(self._times) > 1 else 0
        wanted = time_s - stride
        while (
            len(states) > 1
            and states[1][0] <= wanted + slack
            and abs(states[1][0] - wanted) <= abs(states[0][0] - wanted)
        ):
            states.popleft()
        if states and states[0][0] < time_s - _FORGET_AFTER_STRIDES * stride:
            states.clear()
        return states[0][1] if states and states[0][0] <= wanted + slack else self.stored.blank_state()
