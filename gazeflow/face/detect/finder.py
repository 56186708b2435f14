"""Finds faces of any size in an image."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gazeflow.face.detect.contract import Detector
from gazeflow.face.geometry.mesh import POINTS
from gazeflow.face.inputs.crop import cut, face_box
from gazeflow.media.draw import fit_within, resize

SMALLEST_TILE = 256
_TILES_ACROSS_AT_MOST = 8
_MESH_INPUT = 384
_LONGEST_SIDE = 16_384
"""OpenCV, inside MediaPipe, aborts on a side of twice this."""


Search = bool | Callable[[float], bool]
"""Whether to look in the tiles, or in which of them, by a tile's place from 0 to 1 among all."""


def find_faces(
    detector: Detector, image: np.ndarray, search: Search = True, near: Sequence[np.ndarray] = ()
) -> list[np.ndarray]:
    """Each face's landmarks, the largest first.

    Detectors miss small faces, so it also looks around the boxes in `near` and, with `search`, in tiles.
    """
    shrink = max(image.shape[:2]) / _LONGEST_SIDE
    faces = (
        _find(detector, image)
        if shrink <= 1
        else [f * shrink for f in _find(detector, fit_within(image, _LONGEST_SIDE))]
    )
    for box in near:
        if not among(box, faces):
            faces += [face for face in _within(detector, image, box * [1, 1, 1.8]) if not among(face_box(face), faces)]
    tiles = list(_tiles(image)) if search else []
    if callable(search):
        tiles = [tile for place, tile in enumerate(tiles) if search(place / len(tiles))]
    for tile in tiles:
        for face in _within(detector, image, tile):
            box = face_box(face)
            if not among(box, faces):
                # A tile's edge may have cut the face. A second look, centred on it, mends that and drops false finds.
                again = _within(detector, image, box * [1, 1, 1.8])
                faces += [each for each in again if not among(face_box(each), faces)]
    return sorted(faces, key=lambda face: -face_box(face)[2])


def real_faces(
    detector: Detector, image: np.ndarray, search: Search = True, near: Sequence[np.ndarray] = (), alone: bool = True
) -> list[np.ndarray]:
    """Of several faces, each new one must show again in a look centred on it. A face in a print seldom does."""
    faces = find_faces(detector, image, search, near)

    def is_real(box: np.ndarray) -> bool:
        if any(np.hypot(*(box - known)[:2]) < 0.35 * known[2] for known in near):
            return True
        return any(among(box, _within(detector, image, box * [1, 1, reach])) for reach in (1.5, 2.2))

    return [face for face in faces if is_real(face_box(face))] if len(faces) > 1 or not alone else faces


def found_again(detector: Detector, image: np.ndarray, landmarks: np.ndarray) -> np.ndarray | None:
    box = face_box(landmarks)
    return next((face for face in _within(detector, image, box * [1, 1, 1.8]) if among(box, [face])), None)


def main_face(detector: Detector, image: np.ndarray, search: bool) -> np.ndarray | None:
    """The face that a labelled image is about."""
    faces = find_faces(detector, image, search=False)
    if not faces and search and any(True for _ in _tiles(image)):
        faces = find_faces(detector, image)
    return faces[0] if faces else None


def _find(detector: Detector, image: np.ndarray) -> list[np.ndarray]:
    faces = list(detector.find(image))
    for face in faces:
        detector.expect_shape("landmarks", face, (POINTS, 3))
    return faces


def among(box: np.ndarray, faces: Sequence[np.ndarray]) -> bool:
    return any(np.hypot(*(box - other)[:2]) < 0.35 * max(box[2], other[2]) for other in map(face_box, faces))


def _within(detector: Detector, image: np.ndarray, box: np.ndarray) -> list[np.ndarray]:
    pixels, corner = cut(image, box)
    side = min(len(pixels), _MESH_INPUT)
    offset = np.array([*corner, 0], np.float32)
    return [face * (len(pixels) / side) + offset for face in _find(detector, resize(pixels, side, side))]


def _tiles(image: np.ndarray) -> Iterator[np.ndarray]:
    """Overlapping squares, halving in size."""
    height, width = image.shape[:2]
    smallest = max(SMALLEST_TILE, min(height, width) / _TILES_ACROSS_AT_MOST, max(height, width) / 32)
    side = min(max(height, width) / 2, height, width)
    while side >= smallest:
        xs, ys = (
            np.linspace(side / 2, n - side / 2, int(np.ceil((n - side) / (0.65 * side))) + 1) for n in (width, height)
        )
        yield from (np.array([x, y, side]) for y in ys for x in xs)
        side = max(side / 2, smallest) if side > 1.4 * smallest else 0
