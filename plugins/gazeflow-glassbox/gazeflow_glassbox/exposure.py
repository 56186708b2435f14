"""Exposure faults that a face's mean brightness hides."""

from collections.abc import Sequence

import numpy as np

from gazeflow.api import FactorExtractor, Observation, Reasons


class Exposure(FactorExtractor):
    """The shares of the face that are burnt out or crushed to black, and how one-sided its light is."""

    name = "exposure"
    needs_landmarks = False
    factors = {
        "burnt_out": Reasons(high="too bright"),
        "crushed": Reasons(high="too dark"),
        "side_light": Reasons(high="lit from one side"),
    }

    def measure(self, seen: Observation) -> Sequence[float]:
        left, right = (float(half.mean()) for half in np.hsplit(seen.patch, 2))
        return float((seen.patch > 245).mean()), float((seen.patch < 10).mean()), abs(left - right) / (left + right + 1)
