"""MediaPipe's face mesh, through whichever of its two APIs this Python has."""

import hashlib
import os
import sys
import tempfile
import threading
import urllib.request
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from itertools import chain
from operator import attrgetter
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from gazeflow.errors import InputError

MAX_FACES = 8
MODEL_VARIABLE = "GAZEFLOW_FACE_LANDMARKER"
MODEL_URL = (
    "https://storage.googleapis.com/mediapipe-models/face_landmarker/face_landmarker/float16/1/face_landmarker.task"
)
MODEL_SHA256 = "64184e229b263107bc2b804c6625db1341ff2bb731874b0bcc2fe6544e0bc9ff"
_FIRST_WITH_TELEMETRY = (0, 10, 35)
_XYZ = attrgetter("x", "y", "z")

# A mesh serves one thread at a time, and takes long enough to start that it is worth keeping.
_idle: "SimpleQueue[Any]" = SimpleQueue()
_starting = threading.Lock()


def backend() -> str:
    """Which MediaPipe runs, for the provenance record."""
    return f"{version('mediapipe')} {'FaceMesh' if hasattr(_mediapipe(), 'solutions') else 'FaceLandmarker'}"


def find_landmarks(image: np.ndarray) -> list[np.ndarray]:
    """Each face's (478, 3) points in pixels. Finds faces that fill about a fifth of the image or more."""
    try:
        detect = _idle.get_nowait()
    except Empty:
        with _starting, _without_native_chatter():
            detect = _start()
            detect(np.zeros((64, 64, 3), np.uint8))
    faces = detect(np.ascontiguousarray(image))
    _idle.put(detect)
    height, width = image.shape[:2]
    scale = np.array([width, height, width], np.float32)
    return [np.fromiter(chain.from_iterable(map(_XYZ, face)), np.float32).reshape(-1, 3) * scale for face in faces]


def _mediapipe() -> Any:
    installed = version("mediapipe")
    if tuple(map(int, installed.split(".")[:3])) >= _FIRST_WITH_TELEMETRY:
        raise InputError(
            f"MediaPipe {installed} sends usage data to Google. Reinstall gazeflow to get its pinned version."
        )
    import mediapipe

    return mediapipe


def _start() -> Any:
    mediapipe = _mediapipe()
    if hasattr(mediapipe, "solutions"):
        warnings.filterwarnings("ignore", message="SymbolDatabase.GetPrototype")
        mesh = mediapipe.solutions.face_mesh.FaceMesh(
            static_image_mode=True, max_num_faces=MAX_FACES, refine_landmarks=True
        )
        return lambda image: [face.landmark for face in mesh.process(image).multi_face_landmarks or []]
    vision = mediapipe.tasks.vision
    model = mediapipe.tasks.BaseOptions(model_asset_buffer=_task_model())
    task = vision.FaceLandmarker.create_from_options(vision.FaceLandmarkerOptions(model, num_faces=MAX_FACES))
    return lambda image: task.detect(mediapipe.Image(mediapipe.ImageFormat.SRGB, image)).face_landmarks


def _task_model() -> bytes:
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
