"""What a model is run on: an image, a folder or a batch of images, a video, a folder of videos or a camera."""

import re
from collections.abc import Iterable, Iterator
from copy import copy
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

from gazeflow.data.scene_videos import VIDEO_SUFFIXES, scene_videos
from gazeflow.errors import InputError
from gazeflow.media import images, video
from gazeflow.media.camera import camera_frames
from gazeflow.media.files import files_under
from gazeflow.media.images import Picture
from gazeflow.predict.predictor import Frame
from gazeflow.progress import encodable
from gazeflow.threads import read_ahead

NOT_AN_IMAGE = "not an image"


class Problem(NamedTuple):
    """A file of a folder or batch that gets no answer."""

    path: Path
    name: str
    number: int | None
    """None for a video, or a file that is no image at all, and so leaves no gap among the frames."""
    reason: str
    detail: str = ""


class Source:
    """Iterates over frames. All but a camera can be iterated again."""

    kind: Literal["image", "folder", "batch", "video", "videos", "camera"]

    def __init__(
        self,
        given: Picture | Iterable[Picture],
        limit: int | None = None,
        fps: float | None = None,
        camera_size: tuple[int, int] | None = None,
    ) -> None:
        if limit is not None and not (isinstance(limit, int | np.integer) and limit > 0):
            raise InputError(f"The number of frames must be a whole number above 0, not {limit!r}")
        self.limit, self.camera_size = limit, camera_size
        self.fps = fps
        """The rate of frames that have no times of their own. With it, a folder or a batch is one video."""
        self.path = Path(given) if isinstance(given, str | PathLike) else None
        self.files: list[Picture] = []
        """The still images."""
        self.videos: list[Path] = []
        """Those of a folder. The limit is then of each."""
        self._root = self.path if self.path and self.path.is_dir() else None
        self.problems: dict[tuple[str, int | None], Problem] = {}
        """Those met so far, by name and number."""
        if self.path:
            self._open(self.path, str(given))
        elif not isinstance(given, Iterable) or (isinstance(given, np.ndarray) and given.ndim < 4):
            self.kind, self.files = "image", [given]
        else:
            self.kind, self.files = "batch", list(islice(given, limit))
        if camera_size and self.kind != "camera":
            raise InputError("--camera-size is for a camera, such as camera:0")

    def _open(self, path: Path, given: str) -> None:
        if not path.exists() and given and (camera := re.fullmatch(r"(?:camera:?)?(\d*)", given)):
            self.kind, self.camera = "camera", int(camera[1] or 0)
        elif path.is_dir():
            self._open_folder(sorted(files_under(path), key=_natural))
            if not (self.files or self.videos):
                raise InputError(f"{given} holds no images or videos")
        elif not path.is_file():
            raise InputError(f"{given} does not exist. For a camera, write camera:0.")
        elif _is_still(path):
            self.kind, self.files = "image", [path]
        else:
            self.kind = "video"

    def _open_folder(self, files: list[Path]) -> None:
        """Its images, unless it has none, or holds a tracker's recording, whose images are thumbnails."""
        folders: dict[Path, list[Path]] = {}
        for file in files:
            folders.setdefault(file.parent, []).append(file)
        scenes = {folder: scene_videos(own) for folder, own in folders.items()}
        self.kind = "folder"
        for file in [] if any(scenes.values()) else files:
            if file.suffix.lower() in images.SUFFIXES or images.holds_image(file):
                self.files.append(file)
            else:
                name = self._name(file, None)
                self.problems[name, None] = Problem(file, name, None, NOT_AN_IMAGE)
        if not self.files:
            self.kind, self.problems = "videos", {}
            videos = (file for file in files if file.suffix.lower() in VIDEO_SUFFIXES)
            self.videos = [file for file in videos if file in scenes[file.parent] or not scenes[file.parent]]

    def parts(self) -> Iterator["Source"]:
        """Each video of a folder, which shares no state with the next. Any other source is one part."""
        if self.kind != "videos":
            yield self
        for path in self.videos:
            part = copy(self)
            part.kind, part.path, part.videos = "video", path, []
            yield part

    @property
    def name(self) -> str:
        """A video's, in the `source` column."""
        return self._name(self.path or "", None)

    @property
    def moving(self) -> bool:
        return self.kind in ("video", "videos", "camera")

    @property
    def timed(self) -> bool:
        """Whether its frames have times."""
        return self.moving or bool(self.several_images and self.fps)

    @property
    def several_images(self) -> bool:
        return self.kind in ("folder", "batch")

    @property
    def length(self) -> int | None:
        """The most frames that there can be, if that is known."""
        limit = self.limit and self.limit * max(len(self.videos), 1)
        return min(filter(None, (len(self.files), limit)), default=None)

    def __iter__(self) -> Iterator[Frame]:
        if self.kind == "camera":
            return islice(self._camera(), self.limit)
        if self.kind == "videos":
            return chain.from_iterable(self.parts())
        frames = self._video(self.path) if self.path and self.kind == "video" else self._stills()
        return read_ahead(islice(frames, self.limit))

    def _name(self, picture: Picture, number: int | None) -> str:
        if isinstance(picture, Image.Image):
            picture = getattr(picture, "filename", "") or picture
        if not isinstance(picture, str | PathLike):
            return f"image {number}"
        path = Path(picture)
        if self._root:
            return encodable(path.relative_to(self._root).as_posix())
        return encodable(path.as_posix() if self.several_images else path.name)

    def _video(self, path: Path) -> Iterator[Frame]:
        name = self.name
        try:
            for number, (seconds, pixels) in enumerate(video.frames(path, self.fps)):
                yield Frame(name, number, seconds, pixels)
        except InputError as error:
            if not self._root:
                raise
            self.problems[name, None] = Problem(path, name, None, "unreadable video", str(error))

    def _stills(self) -> Iterator[Frame]:
        for number, picture in enumerate(self.files):
            name, seconds = self._name(picture, number), number / self.fps if self.fps and self.several_images else None
            try:
                yield Frame(name, number, seconds, images.as_rgb(picture))
            except InputError as error:
                if not (self.several_images and isinstance(picture, str | PathLike)):
                    raise
                self.problems[name, number] = Problem(Path(picture), name, number, "unreadable image", str(error))

    def _camera(self) -> Iterator[Frame]:
        for number, (seconds, pixels) in enumerate(camera_frames(self.camera, self.camera_size)):
            yield Frame(f"camera:{self.camera}", number, seconds, pixels)


def _is_still(path: Path) -> bool:
    """Where name and content disagree, it may be a misnamed video, or one made of images, such as MJPEG or GIF."""
    signs = path.suffix.lower() in images.SUFFIXES, images.holds_image(path)
    return all(signs) or (any(signs) and not video.moves(path))


def _natural(path: Path) -> list[str | int]:
    """frame2 before frame10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", path.as_posix()))]
