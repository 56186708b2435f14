"""Lamps, and the shadows that the head casts on itself."""

from typing import NamedTuple

import numpy as np

from gazeflow.face.datasets.rendered.raster import rasterise


def _spread_over_sphere(count: int) -> np.ndarray:
    y = 1 - (2 * np.arange(count) + 1) / count
    turn = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.stack([np.sqrt(1 - y**2) * np.cos(turn), y, np.sqrt(1 - y**2) * np.sin(turn)], 1).astype(np.float32)


_DIRECTIONS = _spread_over_sphere(160)
_LAMPS = 3


class Light(NamedTuple):
    directions: np.ndarray
    """(lamps, 3): towards each, in the head's frame."""
    colours: np.ndarray
    """(lamps, 3)"""
    reach: np.ndarray
    """(lamps, points): the share of each lamp that a point sees."""
    ambient: np.ndarray


def visibility(points: np.ndarray, normals: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """(directions, points): 1 where light from that direction arrives. Made once, it gives every image its shadows."""
    side, lifted = 512, points + 0.8 * normals
    rows = []
    for direction in _DIRECTIONS:
        right = np.cross([0, 1, 0], direction) / np.hypot(direction[0], direction[2])
        axes, middle = np.stack([right, np.cross(right, direction), -direction], 1) * 1.5, [side / 2, side / 2, 0]
        depth = rasterise(points @ axes + middle, triangles, (side, side))[0]
        placed = lifted @ axes + middle
        x, y = np.rint(placed[:, :2]).astype(int).clip(0, side - 1).T
        rows.append(placed[:, 2] < depth[y, x] + 0.5)
    return np.array(rows, np.float32)


def draw_light(rng: np.random.Generator, rotation: np.ndarray, visible: np.ndarray) -> Light:
    """Ceiling lights, windows and screens: mostly above and in front, and from small to as wide as a wall."""
    height = rng.uniform(-0.1, 1.6)
    towards = rng.normal([0, -height, -0.65], [0.6, 0.35, 0.35], (_LAMPS, 3)) @ rotation
    directions = (towards / np.linalg.norm(towards, axis=1, keepdims=True)).astype(np.float32)
    widths = rng.choice([2, 5, 12, 24], _LAMPS)
    nearest = np.argsort(-directions @ _DIRECTIONS.T)
    reach = np.stack([visible[order[:width]].mean(0) for order, width in zip(nearest, widths, strict=True)])
    warmth = np.exp(np.outer(rng.normal(0, 0.12, _LAMPS + 1), [1, 0, -1.3]))
    ambient = rng.uniform(0.04, 0.4)
    colours = warmth * np.r_[rng.dirichlet([1.5] * _LAMPS) * (1.2 - ambient), ambient][:, None]
    return Light(directions, colours[:-1].astype(np.float32), reach, colours[-1].astype(np.float32))
