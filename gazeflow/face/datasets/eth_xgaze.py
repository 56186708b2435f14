"""ETH-XGaze (Zhang et al., 2020)."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import numpy as np

from gazeflow.data.dataset import find_root
from gazeflow.data.skips import Skips
from gazeflow.face.datasets.contract import Face, FaceDataset
from gazeflow.face.datasets.hdf5 import hdf5_faces, hdf5_pixels
from gazeflow.face.datasets.lists import gazehub_rows


class EthXGaze(FaceDataset):
    """ETH-XGaze as HDF5 or in GazeHub's form. Its training people are split, since only they have public labels."""

    name = "eth_xgaze"
    normalised = True
    normalised_centre = "eyes_and_nose"

    path: Path
    """The unpacked download."""
    crop: Literal["none"] = "none"
    """The images are normalised crops."""

    def faces(self, skips: Skips) -> Iterable[Face]:
        root, form = find_root(
            self.path, ["train/subject*.h5", "subject*.h5", "Label/train.label", "train.label"], "ETH-XGaze"
        )
        if form.endswith(".h5"):
            for file in sorted(root.glob(form)):
                yield from hdf5_faces(file, "face_patch", "face_gaze")
            return
        images = next((root / name for name in ("Image/train", "Image", "train") if (root / name).is_dir()), root)
        for where, row, (pitch, yaw) in gazehub_rows(root / form, "gaze", skips):
            yield Face(row["face"], row["face"].partition("/")[0], pitch, yaw, f"{images}/{row['face']}", where=where)

    def load(self, face: Face) -> np.ndarray:
        return hdf5_pixels(face, "face_patch") if face.extra else super().load(face)
