"""The stages that every face passes: whether it is familiar, and whether it is rejected."""

from collections import deque
from collections.abc import Iterable, Sequence
from math import isfinite
from statistics import median
from typing import Any

from gazeflow.face.uncertainty.limits import Limits
from gazeflow.predict.stages import Sample, Stage

FACE_COLUMNS: dict[str, type] = {
    "face": int,
    "face_found": bool,
    **dict.fromkeys(["x", "y", "size", "pitch", "yaw", "uncertainty", "expected_error", "cone"], float),
    "rejected": bool,
    "reason": str,
    **dict.fromkeys(["head_pitch", "head_yaw", "head_roll", "eye_openness"], float),
}
CLOSED, NOT_FINITE, TOO_UNCERTAIN = "eyes closed", "the answer is not finite", "expected error over the limit"
_LEAST_OPEN, _LEAST_IRIS, _LEAST_OF_USUAL = 0.08, 0.02, 0.45
"""Eyes are closed below these: their openness, the iris shown, and in a video its share of the track's usual one."""
_FRAMES_OF_USUAL = 60


def add_reasons(values: dict[str, Any], reasons: Iterable[str]) -> None:
    values["reason"] = "; ".join(dict.fromkeys(filter(None, [values["reason"], *reasons]))) or None


class Familiar(Stage):
    """Rejects closed eyes, and faces outside what the model was trained on."""

    name = "familiar"
    columns = {"blink": bool, "familiar": bool}

    limits: Limits

    def start(self) -> deque[float]:
        return deque(maxlen=_FRAMES_OF_USUAL)

    def step(self, sample: Sample, state: deque[float]) -> Iterable[Sample]:
        values = sample.values
        exceeded, shown = self.limits.exceeded(values), values["iris_shown"]
        least = max(_LEAST_IRIS, _LEAST_OF_USUAL * median(state or [0]))
        blink = bool(values["eye_openness"] < _LEAST_OPEN or shown < least)
        state.extend([shown] if isfinite(shown) else [])
        values |= {"blink": blink, "familiar": not exceeded, "rejected": blink or bool(exceeded), "reason": None}
        add_reasons(values, [CLOSED] if blink else [])
        add_reasons(values, exceeded)
        return [sample]


class Gate(Stage):
    """Rejects answers that are not finite, or whose expected error is too large."""

    name = "gate"

    max_error: float | None = None
    required: list[str] = []
    """The columns that must be finite."""

    def step(self, sample: Sample, state: Any) -> Iterable[Sample]:
        values = sample.values
        reasons = [] if all(isfinite(values[name]) for name in self.required) else [NOT_FINITE]
        if self.max_error is not None and values["expected_error"] > self.max_error:
            reasons.append(TOO_UNCERTAIN)
        values["rejected"] = bool(values["rejected"] or reasons)
        add_reasons(values, reasons)
        return [sample]


def with_gates(stages: Sequence[Stage], limits: Limits, gate: Gate | None = None) -> list[Stage]:
    """A spec's stages see what is familiar, and what they change is gated."""
    return [Familiar(limits=limits), *stages, gate or Gate(required=["pitch", "yaw"])]
