"""MediaPipe's face mesh, through whichever of its two APIs this Python has."""

import hashlib
import os
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from math import atan2
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from gazeflow.errors import InputError
from gazeflow.face.detect import mediapipe_graphs
from gazeflow.face.geometry.mesh import LEFT_EYE, RIGHT_EYE
from gazeflow.face.inputs.crop import MARGIN, cut, face_box

MAX_FACES = 8
MODEL_VARIABLE = "GAZEFLOW_FACE_LANDMARKER"
MODEL_URL = (
    "https://storage.googleapis.com/mediapipe-models/face_landmarker/face_landmarker/float16/1/face_landmarker.task"
)
MODEL_SHA256 = "64184e229b263107bc2b804c6625db1341ff2bb731874b0bcc2fe6544e0bc9ff"
_FIRST_WITH_TELEMETRY = (0, 10, 35)
_FIRST_WITHOUT_GRAPHS = (0, 10, 30)
_REGION_IN_EXTENTS = 1.5
"""The square that the mesh was trained to be shown."""

# A mesh serves one thread at a time, and takes long enough to start that it is worth keeping.
_idle: "defaultdict[Callable[[], Any], SimpleQueue[Any]]" = defaultdict(SimpleQueue)
_starting = threading.Lock()


@cache
def has_graphs() -> bool:
    """If not, it has only the Tasks API, which cannot be told where a face is."""
    installed = version("mediapipe")
    numbers = tuple(map(int, installed.split(".")[:3]))
    if numbers >= _FIRST_WITH_TELEMETRY:
        raise InputError(
            f"MediaPipe {installed} sends usage data to Google. Reinstall gazeflow to get its pinned version."
        )
    return numbers < _FIRST_WITHOUT_GRAPHS


def backend() -> str:
    """Which MediaPipe runs, for the provenance record."""
    return f"{version('mediapipe')} {'FaceMesh' if has_graphs() else 'FaceLandmarker'}"


def find_landmarks(image: np.ndarray) -> list[np.ndarray]:
    """Each face's (478, 3) points in pixels. Finds faces that fill about a fifth of the image or more."""
    return _run(_finder, image)


def follow_landmarks(image: np.ndarray, landmarks: np.ndarray) -> np.ndarray | None:
    """The mesh alone, on the levelled square around these landmarks."""
    box = face_box(landmarks) * [1, 1, _REGION_IN_EXTENTS / MARGIN]
    pixels, corner = cut(image, box * [1, 1, 1.42])
    (x, y), side = (box[:2] - corner) / len(pixels), box[2] / len(pixels)
    across = landmarks[LEFT_EYE.corners[0]] - landmarks[RIGHT_EYE.corners[0]]
    region = {"x_center": x, "y_center": y, "width": side, "height": side, "rotation": atan2(across[1], across[0])}
    faces = _run(mediapipe_graphs.follower, pixels, **region)
    return faces[0] + np.array([*corner, 0], np.float32) if faces else None


def _run(start: Callable[[], Any], image: np.ndarray, **region: float) -> list[np.ndarray]:
    image = np.ascontiguousarray(image)
    try:
        mesh = _idle[start].get_nowait()
        faces = mesh(image, **region)
    except Empty:
        with _starting, _without_native_chatter():
            mesh = start()
            faces = mesh(image, **region)
    _idle[start].put(mesh)
    height, width = image.shape[:2]
    return [face * np.array([width, height, width], np.float32) for face in faces]


def _finder() -> Callable[[np.ndarray], list[np.ndarray]]:
    if has_graphs():
        return mediapipe_graphs.finder(MAX_FACES)
    import mediapipe

    vision = mediapipe.tasks.vision
    model = mediapipe.tasks.BaseOptions(model_asset_buffer=_task_model())
    try:
        task = vision.FaceLandmarker.create_from_options(vision.FaceLandmarkerOptions(model, num_faces=MAX_FACES))
    except OSError as error:
        raise InputError(f"MediaPipe cannot start: {error}. On Debian, run `apt install libegl1 libgles2`.") from None
    # It lasts as long as the process, and closing it while Python shuts down prints a traceback.
    task.close = lambda: None

    def find(image: np.ndarray) -> list[np.ndarray]:
        faces = task.detect(mediapipe.Image(mediapipe.ImageFormat.SRGB, image)).face_landmarks
        return [np.array([(point.x, point.y, point.z) for point in face], np.float32) for face in faces]

    return find


def _task_model() -> bytes:
    import urllib.request

    named = os.environ.get(MODEL_VARIABLE)
    path = Path(named) if named else user_cache_path("gazeflow") / "face_landmarker.task"
    advice = f"Download {MODEL_URL} and set {MODEL_VARIABLE} to its path."
    try:
        if named or path.exists():
            content = path.read_bytes()
        else:
            with urllib.request.urlopen(MODEL_URL, timeout=60) as response:
                content = response.read()
    except OSError as error:
        raise InputError(f"Cannot get MediaPipe's face model ({error}). {advice}") from None
    if hashlib.sha256(content).hexdigest() != MODEL_SHA256:
        raise InputError(f"{path if path.exists() else MODEL_URL} is not the expected face model. {advice}")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(content)
        partial.replace(path)
    return content


@contextmanager
def _without_native_chatter() -> Iterator[None]:
    """MediaPipe's C++ logs several harmless lines whenever a mesh starts, and has no switch for them."""
    sys.stderr.flush()
    kept = os.dup(2)
    with tempfile.TemporaryFile() as sink:
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(kept, 2)
            os.close(kept)
