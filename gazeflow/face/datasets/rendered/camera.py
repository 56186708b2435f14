"""The camera's view, the room behind the person, and what the sensor makes of both."""

from typing import NamedTuple

import cv2
import numpy as np

SIDE = 256
"""Of the image. The eyes then span about as many pixels as in a webcam's frame."""


class View(NamedTuple):
    """A pinhole, which the point between the eyes lies straight ahead of."""

    focal: float
    x: float
    """The pixel that is straight ahead."""
    y: float

    def project(self, points: np.ndarray) -> np.ndarray:
        """(..., 3) in the camera's frame to (x, y, depth)."""
        x, y, z = points[..., 0], points[..., 1], points[..., 2]
        return np.stack([self.x + self.focal * x / z, self.y + self.focal * y / z, z], -1)

    def magnified(self, left: int, top: int, zoom: int) -> "View":
        """The view whose pixels divide this one's from (left, top) on, each into `zoom` by `zoom`."""
        return View(self.focal * zoom, (self.x - left + 0.5) * zoom - 0.5, (self.y - top + 0.5) * zoom - 0.5)


def draw_view(rng: np.random.Generator, rotation: np.ndarray, distance: float) -> View:
    pixels_per_mm = rng.uniform(0.95, 1.25)
    middle_of_face = rotation @ [0, -28, -12] * pixels_per_mm
    x, y = SIDE / 2 - middle_of_face[:2] + rng.normal(0, 3, 2)
    return View(pixels_per_mm * distance, float(x), float(y))


def draw_background(rng: np.random.Generator) -> np.ndarray:
    """Walls and furniture, out of focus, at a quarter of the image's size."""
    side = SIDE // 4
    room = np.empty((side, side, 3), np.float32)
    room[:] = rng.uniform(0.75, 1, 3) * rng.uniform(0.1, 0.9) ** 2
    for _ in range(rng.integers(8)):
        (left, top), (width, height) = rng.integers(0, side, 2), rng.integers(2, side // 2, 2)
        room[max(top - height, 0) : top + height, max(left - width, 0) : left] = (
            rng.uniform(0.5, 1, 3) * rng.random() ** 2
        )
    return room


def develop(radiance: np.ndarray, face_level: float, rng: np.random.Generator) -> np.ndarray:
    """Linear light to uint8, by a camera that exposes partly for the face, whose brightness is `face_level`."""
    gain = 0.33 / (face_level**0.75 * 0.25**0.25) * np.exp(rng.normal(0, 0.3))
    # Stored as a root with room for highlights, so that one table can give the whole tone curve.
    headroom = 2.0
    root = cv2.convertScaleAbs(cv2.sqrt(radiance), alpha=255 * np.sqrt(gain / headroom))
    root = cv2.GaussianBlur(root, (5, 5), rng.uniform(0.1, 0.7))
    light = np.linspace(0, 1, 256) ** 2 * headroom
    tone = (light / (1 + light**3) ** (1 / 3)) ** rng.uniform(0.42, 0.7)
    black = rng.uniform(-0.04, 0.06)
    image = cv2.LUT(root, np.rint(255 * (black + (1 - black) * tone).clip(0, 1)).astype(np.uint8))
    if rng.random() < 0.4:
        sharpening = rng.uniform(0.2, 1)
        image = cv2.addWeighted(image, 1 + sharpening, cv2.GaussianBlur(image, (5, 5), 1.2), -sharpening, 0)
    noise = cv2.cvtColor(np.frombuffer(rng.bytes(SIDE * SIDE), np.uint8).reshape(SIDE, SIDE), cv2.COLOR_GRAY2RGB)
    strength = rng.uniform(0.05, 0.22) ** 2
    return cv2.addWeighted(image, 1, noise, strength, -127.5 * strength)
