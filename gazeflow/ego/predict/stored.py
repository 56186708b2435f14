"""The network that a stored ego model deploys."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gazeflow.ego.familiar import CEILING, NOVELTY
from gazeflow.ego.inputs.measured import SAMPLES, as_signal
from gazeflow.ego.settings import EgoModel
from gazeflow.runtimes.engines import Deployable

if TYPE_CHECKING:
    from torch import nn


def deployable(folder: Path, stored: EgoModel) -> Deployable:
    def build() -> "nn.Module":
        from gazeflow.ego.nets.deployed import StreamStep

        return StreamStep.stored(*stored.network(), folder)

    rng = np.random.default_rng(0)
    given = {"frame": rng.integers(256, size=(1, stored.size, stored.size, 3), dtype=np.uint8)}
    state = {f"state_{place}": zeros for place, zeros in enumerate(stored.blank_state())}
    metadata = {
        "frame": f"uint8 RGB (1, {stored.size}, {stored.size}, 3): the upright frame"
        + ("'s central square" if stored.framing == "centre" else ", whole and stretched")
        + ", resized by area. Normalisation is in the graph.",
        "state": f"Start each state_K at zero. Feed next_state_K back with the frame {stored.stride_s:.4g} s later.",
        "heatmap": "(1, 64, 64), summing to 1. Cell (row, column) is (x, y) = (column / 64, row / 64) from top left.",
        "settings": stored.model_dump_json(include={"size", "stride_s", "lead_s", "framing", "generated_data"}),
    }
    if stored.distilled_from:
        metadata["distilled_from"] = stored.distilled_from
    if stored.takes_gaze:
        given["gaze"] = as_signal(rng.uniform(0.3, 0.6, (1, SAMPLES, 2)))
        metadata["gaze"] = (
            f"float32 (1, {SAMPLES}, 3): the measured x, y and 1, or zeros for none, from the frame's own time back in "
            f"steps of {stored.frame_interval_s:.4g} s.{'' if stored.lead_s else ' The first must be zeros.'}"
        )
    outputs = ["heatmap"]
    if (folder / NOVELTY).exists():
        outputs.append("novelty")
        metadata["novelty"] = f"(1,), from 0 to {CEILING}. Above 1, the frame is unlike the training frames."
    outputs += [f"next_{name}" for name in state]
    return Deployable(build, given | state, outputs, metadata, False, len(given))
