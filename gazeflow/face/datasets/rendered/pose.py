"""Where the head points and where the eyes look."""

from typing import NamedTuple

import numpy as np

from gazeflow.face.geometry.angles import to_angles, to_vector

_HEAD_LIMIT_DEG = np.array([45, 60])
_EYE_LIMIT_DEG = np.array([30, 38])
"""People turn their heads rather than hold their eyes further round than this."""


class Pose(NamedTuple):
    """Angles are (pitch, yaw), as a camera sees them that points between the eyes."""

    head_deg: np.ndarray
    roll_deg: float
    gaze_deg: np.ndarray

    def rotation(self) -> np.ndarray:
        """From the head's frame to the camera's."""
        forward = to_vector(self.head_deg)
        level = np.array([-forward[2], 0, forward[0]]) / np.hypot(forward[0], forward[2])
        up = np.cross(forward, level)
        cos, sin = np.cos(np.radians(self.roll_deg)), np.sin(np.radians(self.roll_deg))
        return np.stack([cos * level - sin * up, cos * up + sin * level, forward], 1)

    def eyes_in_head_deg(self) -> np.ndarray:
        return to_angles(to_vector(self.gaze_deg) @ self.rotation() * [1, -1, -1])


def draw_pose(rng: np.random.Generator) -> Pose:
    """Half the time the eyes are on a screen near the camera, however the head is held. Otherwise they roam with it."""
    on_screen = rng.random() < 0.5
    while True:
        head = rng.normal(0, [11, 21] if on_screen else [15, 26])
        gaze = rng.normal([-3, 0], [12, 15]) if on_screen else head + rng.normal(0, [12, 16])
        if (abs(head) <= _HEAD_LIMIT_DEG).all() and (abs(gaze - head) <= _EYE_LIMIT_DEG).all():
            return Pose(head, rng.normal(0, 5), gaze)
