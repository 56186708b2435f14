"""A median over three frames. It removes a one-frame spike, leaves a saccade sharp, and answers one frame late."""

from collections.abc import Iterable
from statistics import median
from typing import Any

from gazeflow.api import Component, Sample, Stage, hookimpl


class Despike(Stage):
    """Each face's gaze becomes the median of its own and its two neighbours'. `spike` is how far that moved it."""

    name = "despike"
    reads = ("pitch", "yaw")
    columns = {"spike": float}

    def start(self) -> dict[str, Any]:
        return {"held": [], "recent": []}

    def step(self, sample: Sample, state: dict[str, Any]) -> Iterable[Sample]:
        state["recent"] = [*state["recent"][-2:], [sample.values[name] for name in self.reads]]
        ready, state["held"] = state["held"], [sample]
        sample.values["spike"] = 0.0
        if len(state["recent"]) == 3:
            values = ready[0].values
            for name, around in zip(self.reads, zip(*state["recent"], strict=True), strict=True):
                values["spike"] = max(values["spike"], abs(median(around) - values[name]))
                values[name] = median(around)
        return ready

    def finish(self, state: dict[str, Any]) -> Iterable[Sample]:
        return state["held"]


class DespikePoint(Despike):
    """The same for the gaze point in first-person video."""

    name = "despike_point"
    reads = ("x", "y")


@hookimpl
def gazeflow_components() -> list[type[Component]]:
    return [Despike, DespikePoint]
