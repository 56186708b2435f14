"""Video through PyAV. A frame is known by its timestamp, never by a count or a nominal rate."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from gazeflow.errors import InputError
from gazeflow.media.images import MAX_PIXELS
from gazeflow.progress import say

_SEEK_BEYOND_SECONDS = 5
_WRITE_CLOCK = Fraction(1, 90_000)


@dataclass(frozen=True)
class VideoInfo:
    pts: np.ndarray
    """Each frame's timestamp in the stream's own clock, in display order."""
    times: np.ndarray
    """The same in seconds since the first frame."""
    width: int
    height: int
    """Of the upright frame."""
    promised: int = 0
    """The header's count of frames, if the file ends well before it."""


@contextmanager
def _open(path: Path) -> Iterator[tuple[Any, Any]]:
    try:
        # Local files only: a playlist that poses as a video must not make FFmpeg fetch anything.
        options = {"protocol_whitelist": "file"}
        if path.suffix.lower() == ".mp4":
            # Its header says all that FFmpeg would learn by decoding a frame, which is half the cost of a short clip.
            options["skip_frame"] = "all"
        with av.open(f"file:{path}", options=options) as container:
            if not container.streams.video:
                raise InputError(f"{path}: this file has no video")
            stream = container.streams.video[0]
            if stream.width * stream.height > MAX_PIXELS:
                raise InputError(f"{path}: {stream.width}×{stream.height} is over the limit of {MAX_PIXELS:,} pixels")
            yield container, stream
    except av.FFmpegError as error:
        raise InputError(f"{path}: cannot read this video: {error.strerror}") from None


def _lacks_display_times(container: Any, stream: Any) -> bool:
    """AVI stamps packets in the order of decoding, which with B-frames is not the order of display."""
    return container.format.name == "avi" and bool(stream.codec_context.has_b_frames)


def _decode(container: Any, stream: Any) -> Iterator[Any]:
    """Every frame that can be decoded. A damaged packet costs its own frame, and a truncated file its tail."""
    restamp = _lacks_display_times(container, stream)
    stamps: deque[int] = deque()
    with suppress(av.FFmpegError):
        for packet in container.demux(stream):
            with suppress(av.FFmpegError):
                decoded = packet.decode()
                if restamp and packet.dts is not None:
                    stamps.append(packet.dts)
                for frame in decoded:
                    frame.pts = stamps.popleft() if stamps else frame.pts
                    if frame.pts is not None:
                        yield frame


def _upright(frame: Any) -> np.ndarray:
    return np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)))


def probe(path: Path) -> VideoInfo:
    """List the frames from the packets, without decoding them or believing the header's count."""
    with _open(path) as (container, stream):
        stamps, first, packets = [], None, 0
        with suppress(av.FFmpegError):
            for packet in container.demux(stream):
                packets += 1
                if packet.pts is not None and not packet.is_discard:
                    stamps.append(packet.pts)
                with suppress(av.FFmpegError):
                    first = first or next(iter(packet.decode()), None)
        clock, reordered = float(stream.time_base), _lacks_display_times(container, stream)
        promised = stream.frames if _cut_short(stream, packets) else 0
    if first is not None and (reordered or not stamps):
        with _open(path) as (container, stream):
            stamps = [frame.pts for frame in _decode(container, stream)]
    if first is None or not stamps:
        raise InputError(f"{path}: no frame of this video can be decoded")
    pts = np.unique(stamps)
    height, width = (first.width, first.height) if round(first.rotation / 90) % 2 else (first.height, first.width)
    return VideoInfo(pts, (pts - pts[0]) * clock, width, height, promised)


def _cut_short(stream: Any, frames: int) -> bool:
    return bool(frames < 0.98 * stream.frames - 2)


def frames(path: Path) -> Iterator[tuple[float, np.ndarray]]:
    """Each upright RGB frame, with its time in seconds since the first."""
    with _open(path) as (container, stream):
        stream.thread_type = "AUTO"
        first, count = None, 0
        for frame in _decode(container, stream):
            count += 1
            first = frame.pts if first is None else first
            yield float((frame.pts - first) * stream.time_base), _upright(frame)
        if count and _cut_short(stream, count):
            say(f"warning: {path} lists {stream.frames:,} frames, and only {count:,} could be decoded")
    if first is None:
        raise InputError(f"{path}: no frame of this video can be decoded")


def frames_at(path: Path, pts: Sequence[int]) -> Iterator[np.ndarray | None]:
    """The frames with these ascending timestamps; None for one that cannot be decoded."""
    with _open(path) as (container, stream):
        decoded = _decode(container, stream)
        frame = next(decoded, None)
        start, seekable = frame.pts if frame else 0, not _lacks_display_times(container, stream)
        for wanted in map(int, pts):
            if frame and seekable and (wanted - frame.pts) * stream.time_base > _SEEK_BEYOND_SECONDS:
                frame, decoded = _seek(container, stream, wanted, start)
            while frame and frame.pts < wanted:
                frame = next(decoded, None)
            yield _upright(frame) if frame and frame.pts == wanted else None


def _seek(container: Any, stream: Any, wanted: int, start: int) -> tuple[Any, Iterator[Any]]:
    """Decode from a key frame at or before `wanted`. Some formats overshoot, so check, and aim earlier."""
    back = 0
    while True:
        container.seek(wanted - back, stream=stream)
        decoded = _decode(container, stream)
        frame = next(decoded, None)
        if (frame and frame.pts <= wanted) or wanted - back < start:
            return frame, decoded
        back = 2 * back or round(1 / stream.time_base)


class VideoWriter:
    """Writes H.264, or VP9 for `.webm`, keeping each frame's own time."""

    def __init__(self, path: Path, quality: int = 20) -> None:
        self.container = av.open(f"file:{path}", "w")
        self.codec = "libvpx-vp9" if path.suffix.lower() == ".webm" else "libx264"
        self.quality = quality
        self.stream: Any = None
        self.last = -1

    def write(self, pixels: np.ndarray, time: float) -> None:
        if self.stream is None:
            options = {"crf": str(self.quality), "preset": "veryfast", "threads": "1", "bf": "0"}
            self.stream = self.container.add_stream(self.codec, rate=30, options=options)
            self.stream.height, self.stream.width = (side + side % 2 for side in pixels.shape[:2])
            self.stream.pix_fmt = "yuv420p"
            self.stream.time_base = self.stream.codec_context.time_base = _WRITE_CLOCK
        frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
        self.last = max(round(time / _WRITE_CLOCK), self.last + 1)
        frame.pts, frame.time_base = self.last, _WRITE_CLOCK
        self.container.mux(self.stream.encode(frame))

    def close(self) -> None:
        if self.stream is not None:
            self.container.mux(self.stream.encode())
        self.container.close()
