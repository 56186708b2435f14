"""The inputs of `gazeflow predict`: an image, a folder of images, a video or a camera."""

import re
import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import cv2

from gazeflow.errors import InputError
from gazeflow.media import images, video
from gazeflow.predict.predictor import Frame
from gazeflow.threads import read_ahead


class Source:
    """Iterates over frames. All but a camera can be iterated again."""

    def __init__(self, given: str | Path, limit: int | None = None) -> None:
        self.path, self.limit = Path(given), limit
        self.unreadable: dict[tuple[str, int], str] = {}
        """The reason for each image of a folder that could not be read, by its name and number."""
        self.files: list[Path] = []
        if not self.path.exists() and (camera := re.fullmatch(r"(?:camera:?)?(\d*)", str(given))) and str(given):
            self.kind, self.camera = "camera", int(camera[1] or 0)
        elif self.path.is_dir():
            found = (path for path in self.path.rglob("*") if path.suffix.lower() in images.SUFFIXES)
            self.kind, self.files = "folder", sorted((path for path in found if path.name[0] != "."), key=_natural)
            if not self.files:
                raise InputError(f"{given} holds no images. Give videos one at a time.")
        elif self.path.is_file():
            self.kind = "image" if self.path.suffix.lower() in images.SUFFIXES else "video"
        else:
            raise InputError(f"{given} does not exist. For a camera, write camera:0.")

    @property
    def moving(self) -> bool:
        return self.kind in ("video", "camera")

    def __iter__(self) -> Iterator[Frame]:
        if self.kind == "camera":
            return islice(self._camera(), self.limit)
        return read_ahead(islice(self._files(), self.limit))

    def _files(self) -> Iterator[Frame]:
        if self.kind == "video":
            for number, (seconds, pixels) in enumerate(video.frames(self.path)):
                yield Frame(self.path.name, number, seconds, pixels)
        elif self.kind == "image":
            yield Frame(self.path.name, 0, None, images.read_image(self.path))
        for number, path in enumerate(self.files):
            name = path.relative_to(self.path).as_posix()
            try:
                yield Frame(name, number, None, images.read_image(path))
            except InputError as error:
                self.unreadable[name, number] = str(error)

    def _camera(self) -> Iterator[Frame]:
        capture, started = cv2.VideoCapture(self.camera), None
        try:
            for number in count():
                found, pixels = capture.read()
                if not found and number:
                    return
                if not found:
                    raise InputError(f"Camera {self.camera} gives no picture")
                started = started or time.monotonic()
                yield Frame(
                    f"camera:{self.camera}", number, time.monotonic() - started, cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
                )
        finally:
            capture.release()


def _natural(path: Path) -> list[str | int]:
    """frame2 before frame10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", path.as_posix()))]
