"""Lights the skin at each point of the mesh, and paints it at each pixel."""

from typing import NamedTuple

import numpy as np

from gazeflow.face.datasets.rendered.complexion import Complexion
from gazeflow.face.datasets.rendered.light import Light
from gazeflow.face.datasets.rendered.raster import rasterise, sample
from gazeflow.face.datasets.rendered.vectors import Vector, compiled, vector

_SCATTER = 0.2
"""Light spreads under the skin, and so reaches a little past where the surface turns away from it."""


class LitSkin(NamedTuple):
    triangles: np.ndarray
    values: np.ndarray
    """(points, 9): the light that falls on each, its colour, its sheen and its place in `marks`."""
    marks: np.ndarray
    hair: Vector

    def paint(self, image: np.ndarray, projected: np.ndarray) -> np.ndarray:
        """Returns each pixel's depth."""
        depth, seen, weights = rasterise(projected, self.triangles, image.shape[:2])
        _paint(image, seen, weights, *self)
        return depth


def illuminate(
    complexion: Complexion, normals: np.ndarray, openness: np.ndarray, light: Light, to_camera: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The light on each point, (3, points), and its sheen. All is in the head's frame."""
    facing = np.maximum((light.directions @ normals.T + _SCATTER) / (1 + _SCATTER), 0)
    falling = light.colours.T @ (facing * light.reach)
    falling += np.outer(light.ambient, openness * (0.8 + 0.2 * normals[:, 1] + 0.15 * normals[:, 2]))
    # What the rest of the face throws into its hollows, which is as red as the skin.
    falling += np.outer(np.array([0.1, 0.07, 0.06], np.float32) * light.colours.sum(0), 1.2 - openness)
    halfway = light.directions + to_camera.astype(np.float32)
    halfway /= np.linalg.norm(halfway, axis=1, keepdims=True)
    highlight = np.exp(20 * (halfway @ normals.T - 1))
    return falling, complexion.gloss * (light.colours.mean(1) @ (highlight * light.reach))


def lit_skin(
    complexion: Complexion, triangles: np.ndarray, places: np.ndarray, falling: np.ndarray, sheen: np.ndarray
) -> LitSkin:
    values = np.concatenate([falling.T, complexion.colours, sheen[:, None], places], 1, dtype=np.float32)
    return LitSkin(triangles, np.ascontiguousarray(values), complexion.marks, vector(complexion.hair))


@compiled
def _paint(
    image: np.ndarray,
    seen: np.ndarray,
    weights: np.ndarray,
    triangles: np.ndarray,
    values: np.ndarray,
    marks: np.ndarray,
    hair: Vector,
) -> None:
    here = np.empty(9, np.float32)
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            index = seen[y, x]
            if index < 0:
                continue
            a, b, c = triangles[index, 0], triangles[index, 1], triangles[index, 2]
            u, v = weights[y, x, 0], weights[y, x, 1]
            for i in range(9):
                here[i] = values[a, i] + u * (values[b, i] - values[a, i]) + v * (values[c, i] - values[a, i])
            lightness = sample(marks, here[7], here[8], 0) / 128
            bare = max(1 - sample(marks, here[7], here[8], 1) / 255, 0) ** 2
            for i in range(3):
                colour = here[3 + i] * lightness * bare + hair[i] * (1 - bare)
                image[y, x, i] = max(here[i] * colour + here[6] * bare * lightness**3, 0)
