"""The part of a frame that the model sees. A region is (left, top, width, height) in 0..1."""

import numpy as np

from gazeflow.ego.options import Framing
from gazeflow.media.draw import resize


def region(framing: Framing, width: float, height: float) -> np.ndarray:
    size = np.array([1.0, 1.0]) if framing == "whole" else min(width, height) / np.array([width, height])
    return np.concatenate([(1 - size) / 2, size])


def view(pixels: np.ndarray, part: np.ndarray, size: int) -> np.ndarray:
    """The region, resized to (size, size)."""
    left, top, width, height = np.rint(part * np.tile(pixels.shape[1::-1], 2)).astype(int)
    return resize(pixels[top : top + max(height, 1), left : left + max(width, 1)], size, size)


def into(part: np.ndarray, xy: np.ndarray) -> np.ndarray:
    return (xy - part[:2]) / part[2:]


def out_of(part: np.ndarray, xy: np.ndarray) -> np.ndarray:
    return part[:2] + xy * part[2:]
