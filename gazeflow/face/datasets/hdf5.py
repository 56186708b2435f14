"""Face patches in HDF5 files. Each read opens the file, so no handle is ever shared between processes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gazeflow.errors import InputError
from gazeflow.face.datasets.contract import Face


def hdf5_faces(path: Path, pixels_key: str, gaze_key: str) -> Iterator[Face]:
    """One person's faces, from (pitch, yaw) in radians. A file without gaze has none."""
    import h5py

    try:
        with h5py.File(path, "r") as file:
            images = len(file[pixels_key])
            gaze = np.degrees(file[gaze_key][:, :2]).tolist() if gaze_key in file else None
    except (OSError, KeyError) as error:
        raise InputError(f"{path}: cannot read this HDF5 file: {error}") from None
    if gaze is not None and len(gaze) != images:
        raise InputError(f"{path}: it has {images} images and {len(gaze)} labels")
    for row, (pitch, yaw) in enumerate(gaze or []):
        yield Face(f"{path.stem}/{row}", path.stem, pitch, yaw, str(path), where=f"{path}[{row}]", extra=str(row))


def hdf5_pixels(face: Face, pixels_key: str) -> np.ndarray:
    """Stored as BGR, with the channels first or last."""
    import h5py

    try:
        with h5py.File(face.file, "r") as file:
            pixels = file[pixels_key][int(face.extra)]
    except (OSError, KeyError) as error:
        raise InputError(f"{face.where}: cannot read this image: {error}") from None
    pixels = pixels.transpose(1, 2, 0) if pixels.shape[0] == 3 else pixels
    return np.ascontiguousarray(pixels[..., ::-1], np.uint8)
