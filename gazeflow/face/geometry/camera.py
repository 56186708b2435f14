"""Camera normalisation (Zhang, Sugano and Bulling, 2018): a virtual camera at a fixed distance from the face."""

import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from gazeflow.errors import InputError
from gazeflow.face.geometry import mesh

SIZE = 224
DISTANCE_MM = 600
_VIRTUAL = np.array([[960, 0, SIZE / 2], [0, 960, SIZE / 2], [0, 0, 1]])


@dataclass(frozen=True)
class Camera:
    matrix: np.ndarray
    distortion: np.ndarray

    @classmethod
    def guess(cls, image: np.ndarray) -> "Camera":
        """A typical webcam: no distortion, and about 67° across the longer side."""
        height, width = image.shape[:2]
        focal = 0.75 * max(height, width)
        return cls(np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]]), np.zeros(5))

    @classmethod
    def read(cls, path: Path) -> "Camera":
        """From a `.mat` or `.json` file with `cameraMatrix` and, optionally, `distCoeffs`."""
        from scipy.io import loadmat

        try:
            stored = loadmat(str(path)) if path.suffix.lower() == ".mat" else json.loads(path.read_bytes())
            matrix = np.array(stored["cameraMatrix"], float).reshape(3, 3)
            distortion = np.array(stored.get("distCoeffs", np.zeros(5)), float).ravel()
            if len(distortion) not in (4, 5, 8, 12, 14) or not (matrix[0, 0] > 0 and matrix[1, 1] > 0):
                raise ValueError("these are not OpenCV's intrinsics")
        except Exception as error:
            raise InputError(
                f"{path}: expected a .mat or .json file with `cameraMatrix` (3×3) and `distCoeffs`: {error!r}"
            ) from None
        return cls(matrix, distortion)

    def locate(self, landmarks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The head's rotation and the face's centre in mm, for a face of typical size."""
        corners = landmarks[mesh.EYE_AND_MOUTH_CORNERS, :2].astype(float)
        ray = cv2.undistortPoints(corners[:, None], self.matrix, self.distortion).mean((0, 1))
        depth = self.matrix[0, 0] * mesh.OUTER_EYE_CORNERS_MM / mesh.eye_distance(landmarks)
        return mesh.head_rotation(landmarks), np.array([*ray, 1]) * depth

    def normalise(self, image: np.ndarray, head: np.ndarray, centre_mm: np.ndarray) -> np.ndarray:
        """The 224×224 crop. Undistortion and the warp are one resampling."""
        scale = np.diag([1, 1, DISTANCE_MM / np.linalg.norm(centre_mm)])
        rotation = normalising_rotation(head, centre_mm)
        maps = cv2.initUndistortRectifyMap(
            self.matrix, self.distortion, scale @ rotation, _VIRTUAL, (SIZE, SIZE), cv2.CV_32FC1
        )
        return cv2.remap(image, *maps, cv2.INTER_LINEAR)


def normalising_rotation(head: np.ndarray, centre_mm: np.ndarray) -> np.ndarray:
    """Takes a direction from the camera's frame to the virtual camera's. Its transpose takes it back."""
    forward = centre_mm / np.linalg.norm(centre_mm)
    down = np.cross(forward, head[:, 0])
    down /= np.linalg.norm(down)
    return np.stack([np.cross(down, forward), down, forward])
