"""Reflections of screens and lamps, as glasses show them."""

import numpy as np
from pydantic import Field

from gazeflow.api import Component, FaceAugmentation, TrainingSample, hookimpl


class Reflections(FaceAugmentation):
    """Adds a soft bright patch near the eyes."""

    name = "reflections"

    chance: float = Field(default=0.3, ge=0, le=1)
    """The share of samples that get one."""

    def apply(self, sample: TrainingSample, rng: np.random.Generator) -> None:
        if rng.random() >= self.chance:
            return
        # Relative to the face, so that the patch lies on the same spot in all of its images.
        offset, radii = rng.uniform([-0.18, -0.15], [0.18, -0.05]), rng.uniform(0.02, 0.07, 2)
        colour = rng.uniform(0.7, 1, 3) * rng.uniform(60, 220)
        for image in sample.images:
            x, y, side = image.face_box()
            rows, columns = np.indices(image.shape[:2])
            distance = (np.stack([columns - x, rows - y], -1) / side - offset) / radii
            patch = np.exp(-((distance**2).sum(-1, keepdims=True) ** 2))
            sample.values[image.name] = (sample.values[image.name] + patch * colour).clip(0, 255).astype(np.uint8)
        sample.spoiled = True


@hookimpl
def gazeflow_components() -> list[type[Component]]:
    return [Reflections]
