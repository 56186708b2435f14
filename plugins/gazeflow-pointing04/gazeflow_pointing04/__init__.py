"""Pointing'04: Gourier, Hall and Crowley, "Estimating Face Orientation from Robust Detection of Salient Facial
Features", Pointing 2004. Free for any use, with that citation."""

import re
from collections.abc import Iterable
from pathlib import Path

from gazeflow.api import Component, Face, FaceDataset, InputError, Skips, hookimpl

_PHOTO = re.compile(r"person(?:ne)?(?P<person>\d\d)\d{3}(?P<tilt>[+-]\d+)(?P<pan>[+-]\d+)", re.IGNORECASE)


class Pointing04(FaceDataset):
    """Pointing'04 as downloaded: people turned to 93 marked directions, twice. The labels are the marks' directions."""

    name = "pointing04"

    path: Path
    """The folder that holds Person01, Person02 and so on."""

    def faces(self, skips: Skips) -> Iterable[Face]:
        # `Front` repeats the frontal photos, and is left out.
        photos = sorted(self.path.rglob("[Pp]erson*/*.jpg"))
        if not photos:
            raise InputError(f"{self.path} holds no PersonNN/*.jpg")
        for photo in photos:
            if label := _PHOTO.fullmatch(photo.stem):
                id_, subject = photo.relative_to(self.path).as_posix(), f"p{label['person']}"
                yield Face(id_, subject, float(label["tilt"]), float(label["pan"]), str(photo), where=str(photo))
            else:
                skips.add(str(photo), "the name holds no tilt and pan")


@hookimpl
def gazeflow_components() -> list[type[Component]]:
    return [Pointing04]
