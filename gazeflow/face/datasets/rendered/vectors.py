"""Three numbers as a tuple, which compiled code keeps in registers where an array would be allocated."""

import math
from typing import Any

import numpy as np
from numba import njit

Vector = tuple[float, float, float]

compiled: Any = njit(nogil=True, error_model="numpy", fastmath=True)


def vector(values: np.ndarray) -> Vector:
    return float(values[0]), float(values[1]), float(values[2])


@compiled
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled
def step(start: Vector, direction: Vector, length: float) -> Vector:
    return start[0] + length * direction[0], start[1] + length * direction[1], start[2] + length * direction[2]


@compiled
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@compiled
def unit(a: Vector) -> Vector:
    return scaled(a, 1 / math.sqrt(dot(a, a)))


@compiled
def mix(a: Vector, b: Vector, share: float) -> Vector:
    return step(scaled(a, 1 - share), b, share)


@compiled
def edge(distance: float, width: float) -> float:
    """0 well before a boundary and 1 well past it."""
    return min(max(0.5 + distance / width, 0.0), 1.0)
