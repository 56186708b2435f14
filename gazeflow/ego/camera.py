"""From points in a frame to directions, and back. Points are (x, y) in 0..1 from the top left."""

from typing import Literal, NamedTuple

import numpy as np

Lens = Literal["pinhole", "fisheye"]
VIEW = ("view_width_deg", "view_height_deg", "fisheye")
"""The columns that say how much of the world a frame shows."""
GLC_VIEW = (60.0, 60.0, 0.0)
"""What GLC assumes of every frame. It also stands in for a camera that is not known."""


class Camera(NamedTuple):
    field_of_view_deg: float
    """Across the upright frame's width."""
    lens: Lens = "pinhole"
    """A pinhole puts a direction at the tangent of its angle from the centre, and a fisheye at the angle itself."""

    def view(self, width: float, height: float) -> tuple[float, float, float]:
        """The values of `VIEW`, for a frame of this shape."""
        if self.lens == "fisheye":
            return self.field_of_view_deg, self.field_of_view_deg * height / width, 1.0
        half_height = np.tan(np.radians(self.field_of_view_deg) / 2) * height / width
        return self.field_of_view_deg, float(np.degrees(2 * np.arctan(half_height))), 0.0

    def project(self, angles: np.ndarray, width: float, height: float) -> np.ndarray:
        """(N, 2) radians to the right and down, each measured in its own plane, to points. NaN behind the camera."""
        plane = np.tan(np.where(np.abs(angles) < np.pi / 2, angles, np.nan))
        half = np.radians(self.field_of_view_deg) / 2
        if self.lens == "fisheye":
            radius = np.maximum(np.linalg.norm(plane, axis=1, keepdims=True), 1e-12)
            across = plane / radius * np.arctan(radius) / half
        else:
            across = plane / np.tan(half)
        return 0.5 + across / 2 * [1, width / height]


def _directions(points: np.ndarray, views: np.ndarray) -> np.ndarray:
    half, offset = np.radians(views[:, :2]) / 2, 2 * points - 1
    pinhole = np.column_stack([offset * np.tan(half), np.ones(len(points))])
    off_axis = np.linalg.norm(offset * half, axis=1, keepdims=True)
    fisheye = np.hstack([offset * half * np.sinc(off_axis / np.pi), np.cos(off_axis)])
    return np.where(views[:, 2:] > 0, fisheye, pinhole)


def angle_deg(a: np.ndarray, b: np.ndarray, views: np.ndarray | None = None) -> np.ndarray:
    """Between points (N, 2), in frames with these `VIEW`s (N, 3). A view that is missing or NaN is GLC's."""
    known = np.array([GLC_VIEW]) if views is None else np.where(np.isnan(views), GLC_VIEW, views)
    a, b = _directions(a, known), _directions(b, known)
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b), axis=1), (a * b).sum(1)))
