"""A live camera. It always gives its newest frame, so a slow reader skips frames and never falls behind."""

import threading
import time
from collections.abc import Iterator

import cv2
import numpy as np

from gazeflow.errors import InputError, warn


def camera_frames(index: int, size: tuple[int, int] | None = None) -> Iterator[tuple[float, np.ndarray]]:
    """Each RGB frame, with the seconds from the first to when it arrived. `size` is (width, height)."""
    capture = cv2.VideoCapture(index)
    try:
        if size:
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, size[0])
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
        found, first = capture.read()
        if not found:
            raise InputError(f"Camera {index} gives no picture")
        if size and first.shape[1::-1] != size:
            warn(f"Camera {index} has no {size[0]}x{size[1]} mode, and gives {first.shape[1]}x{first.shape[0]}")
        for seconds, pixels in _newest(capture, first):
            yield seconds, cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
    finally:
        capture.release()


def _newest(capture: cv2.VideoCapture, first: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    """A thread drains the driver's queue, in which frames would otherwise grow old."""
    started, arrived, done = time.monotonic(), threading.Condition(), threading.Event()
    waiting = [(0.0, first)]

    def drain() -> None:
        try:
            while not done.is_set():
                found, pixels = capture.read()
                if not found:
                    return
                with arrived:
                    waiting[:] = [(time.monotonic() - started, pixels)]
                    arrived.notify()
        finally:
            with arrived:
                done.set()
                arrived.notify()

    thread = threading.Thread(target=drain, daemon=True)
    thread.start()
    try:
        while True:
            with arrived:
                arrived.wait_for(lambda: waiting or done.is_set())
                if not waiting:
                    return
                frame = waiting.pop()
            yield frame
    finally:
        done.set()
        thread.join()
