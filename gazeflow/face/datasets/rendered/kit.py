"""Reads the skin and the eyes' places from ICT-FaceKit's meshes."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from gazeflow.errors import InputError

# The kit's README gives each part's vertices.
_VERTICES = 26_719
_SKIN = np.arange(11_248)
_SOCKETS = np.arange(13_294, 14_062)
_SCLERAS = (slice(21_451, 22_221), slice(23_021, 23_791))
_KEPT = np.r_[_SKIN, _SOCKETS]
_MM_PER_UNIT = 10
_CORNEA_DEPTH_MM = 3.5

EXPRESSIONS = (
    "eyeBlink", "eyeLookUp", "eyeLookDown", "eyeLookIn", "eyeLookOut", "eyeSquint", "cheekSquint",
    "browDown", "browInnerUp", "browOuterUp", "mouthSmile",
)  # fmt: skip
LASH_RING = 4
"""Lashes grow from this loop of vertices, counted from the socket. The loops before it are the lid's wet margin."""


class Kit(NamedTuple):
    """Each shape is the skin's points, followed by the three for each eye that `eye_points` reads."""

    neutral: np.ndarray
    """(points, 3)"""
    identities: np.ndarray
    """(modes, points, 3): each is one standard deviation."""
    expressions: np.ndarray
    """(expressions, 2, points, 3). Zero where the checkout lacks the shape."""
    triangles: np.ndarray
    ring: np.ndarray
    """How many loops each point lies from an eye socket: -1 within it, and at most 9."""


def eye_points(shape: np.ndarray) -> np.ndarray:
    """(2, 3, 3): the centre of the sphere that the lids lie on, the front of that sphere, and the cornea's apex."""
    return shape[-6:].reshape(2, 3, 3)


def read_kit(folder: Path) -> Kit:
    file = folder / "generic_neutral_mesh.obj"
    neutral = _shape(file)
    identities = [_shape(each) - neutral for each in sorted(folder.glob("identity*.obj"))]
    expressions = np.zeros((len(EXPRESSIONS), 2, *neutral.shape), np.float32)
    for row, name in enumerate(EXPRESSIONS):
        for side, letter in enumerate("LR"):
            if (each := folder / f"{name}_{letter}.obj").exists():
                expressions[row, side] = _shape(each) - neutral
    polygons = _polygons(file)
    triangles = [(each[0], each[i], each[i + 1]) for each in polygons for i in range(1, len(each) - 1)]
    return Kit(
        neutral,
        np.array(identities, np.float32).reshape(-1, *neutral.shape),
        expressions,
        np.array(triangles, np.uint32),
        _rings(polygons, len(neutral)),
    )


def _lines(file: Path, start: bytes) -> list[bytes]:
    return [line for line in file.read_bytes().splitlines() if line.startswith(start)]


def _shape(file: Path) -> np.ndarray:
    lines = _lines(file, b"v ")
    if len(lines) != _VERTICES:
        raise InputError(f"{file} has {len(lines):,} vertices, where ICT-FaceKit's meshes have {_VERTICES:,}")
    try:
        points = np.loadtxt(lines, usecols=(1, 2, 3)) * _MM_PER_UNIT
    except ValueError as error:
        raise InputError(f"{file} has a vertex that cannot be read: {error}") from None
    return np.vstack([points[_KEPT], *(_eye(points[sclera]) for sclera in _SCLERAS)]).astype(np.float32)


def _eye(sclera: np.ndarray) -> np.ndarray:
    apex = sclera[sclera[:, 2] > sclera[:, 2].max() - 0.3].mean(0)
    ball = sclera[sclera[:, 2] < apex[2] - _CORNEA_DEPTH_MM]
    centre = np.linalg.lstsq(np.c_[2 * ball, np.ones(len(ball))], (ball**2).sum(1))[0][:3]
    radius = np.linalg.norm(ball - centre, axis=1).mean()
    return np.stack([centre, centre + np.array([0, 0, radius]), apex])


def _polygons(file: Path) -> list[list[int]]:
    kept = {old + 1: new for new, old in enumerate(_KEPT.tolist())}
    polygons = ([int(corner.split(b"/")[0]) for corner in line.split()[1:]] for line in _lines(file, b"f "))
    found = [[kept[corner] for corner in each] for each in polygons if all(corner in kept for corner in each)]
    if len({corner for each in found for corner in each}) != len(kept):
        raise InputError(f"{file} lacks some of the polygons of ICT-FaceKit's head")
    return found


def _rings(polygons: list[list[int]], points: int) -> np.ndarray:
    ring = np.full(points, 9)
    reached = set(range(len(_SKIN), len(_KEPT)))
    ring[list(reached)] = -1
    for number in range(9):
        loop = {corner for each in polygons if not reached.isdisjoint(each) for corner in each} - reached
        ring[list(loop)] = number
        reached |= loop
    return ring
