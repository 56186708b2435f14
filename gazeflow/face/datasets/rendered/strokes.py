"""Thin smooth lines, for hairs, creases and wire."""

import cv2
import numpy as np

_FRACTION_BITS = 4


def draw_strokes(image: np.ndarray, strokes: np.ndarray, value: float | list[float], thickness: int = 1) -> None:
    """`strokes` is (strokes, points, 2), in pixels and their fractions. The image is uint8."""
    fixed = np.rint(strokes * 2**_FRACTION_BITS).astype(np.int32)
    cv2.polylines(image, list(fixed), False, value, thickness, cv2.LINE_AA, _FRACTION_BITS)
