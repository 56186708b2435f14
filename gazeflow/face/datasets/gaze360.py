"""Gaze360 (Kellnhofer et al., 2019)."""

from collections.abc import Iterable, Iterator, Sequence
from math import atan2, degrees, hypot
from pathlib import Path
from typing import Literal

from gazeflow.data.dataset import find_root
from gazeflow.data.skips import Skips
from gazeflow.data.splits import SPLITS, read_split
from gazeflow.errors import InputError
from gazeflow.face.datasets.contract import Face, FaceDataset
from gazeflow.face.datasets.lists import gazehub_rows, numbers, split_lines

_METADATA, _LISTS, _GAZEHUB = "metadata.mat", "train.txt", "Label/train.label"


class Gaze360(FaceDataset):
    """Gaze360: the original download or GazeHub's form, with the published split. A recording counts as a person."""

    name = "gaze360"
    split_shares_groups = True

    path: Path
    """The unpacked download."""
    crop: Literal["detect", "none"] = "none"
    """The images are head crops, and many show no face."""

    def faces(self, skips: Skips) -> Iterable[Face]:
        root, form = find_root(self.path, [_METADATA, _GAZEHUB, _LISTS], "Gaze360")
        if form == _METADATA:
            yield from _from_metadata(root)
            return
        for labels in sorted(root.glob("Label/*.label" if form == _GAZEHUB else "*.txt")):
            split = read_split(labels.stem)
            if split and form == _GAZEHUB:
                for where, row, (yaw, pitch) in gazehub_rows(labels, "2dgaze", skips):
                    recording = row["origin"].partition("/")[0]
                    yield Face(row["face"], recording, pitch, yaw, f"{root}/Image/{row['face']}", split, where)
            elif split:
                for where, fields in split_lines(labels):
                    if direction := numbers(fields[1:], 3, where, skips):
                        yield _face(root, fields[0], direction, split, where)


def _face(root: Path, image: str, direction: Sequence[float], split: str, where: str) -> Face:
    # Gaze360's axes point left, up and away. Its identities restart in each recording, so they name nobody.
    x, y, z = direction
    pitch, yaw = degrees(atan2(y, hypot(x, z))), degrees(atan2(x, -z))
    return Face(image, image.partition("/")[0], pitch, yaw, f"{root}/imgs/{image}", split, where)


def _from_metadata(root: Path) -> Iterator[Face]:
    from scipy.io import loadmat

    path = root / _METADATA
    try:
        stored = loadmat(str(path))
        names = [str(name.item()).strip() for name in stored["recordings"].ravel()]
        columns = [
            stored[key].ravel().astype(int).tolist() for key in ("recording", "person_identity", "frame", "split")
        ]
        rows = list(zip(*columns, stored["gaze_dir"].tolist(), strict=True))
    except Exception as error:
        raise InputError(f"{path}: this is not Gaze360's metadata: {error!r}") from None
    for row, (recording, identity, frame, split, direction) in enumerate(rows):
        if split < len(SPLITS):
            image = f"{names[recording]}/head/{identity:06d}/{frame:06d}.jpg"
            yield _face(root, image, direction, SPLITS[split], f"{path}[{row}]")
