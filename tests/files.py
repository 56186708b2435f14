"""Writes test data, and reads it back through `gazeflow inspect`."""

import tempfile
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import polars as pl
from PIL import Image

from gazeflow.data.skips import Skips
from gazeflow.face.datasets.synthetic import SyntheticFaces
from tests import tiny


def drawn_faces(people, each):
    dataset = SyntheticFaces(people=people, images_per_person=each)
    return [(face, dataset.load(face)) for face in dataset.faces(Skips())]


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def face_table(folder, people=6, each=8):
    splits = ["train"] * (people - 3) + ["val", "test", "test"]
    lines = ["image,subject,pitch,yaw,split"]
    for face, pixels in drawn_faces(people, each):
        save(folder / f"{face.id}.jpg", pixels)
        lines.append(
            f"{face.id}.jpg,{face.subject},{face.pitch_deg:.2f},{face.yaw_deg:.2f},{splits[int(face.subject[1:])]}"
        )
    return save(folder / "labels.csv", "\n".join(lines) + "\n")


def numbered_frames(count, width=64, height=48):
    """Each frame shows its own number in eight stripes."""
    bits = (np.arange(count)[:, None] >> np.arange(8)) & 1
    return [np.tile((255 * row).astype(np.uint8).repeat(width // 8)[None, :, None], (height, 1, 3)) for row in bits]


def number_of(pixels):
    return int(sum(int(stripe.mean() > 127) << bit for bit, stripe in enumerate(np.hsplit(pixels, 8))))


def video(path, frames, times=None, rate=24, codec="libx264", options=None, container_options=None, rotation=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    frames = numbered_frames(frames) if isinstance(frames, int) else frames
    clock = Fraction(1, rate) if times is None else Fraction(1, 1000)
    with av.open(str(path), "w", options=container_options or {}) as container:
        stream = container.add_stream(codec, rate=rate, options=options or {})
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt, stream.codec_context.time_base = "yuv420p", clock
        if rotation:
            stream.set_display_rotation(rotation)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame.pts, frame.time_base = number if times is None else round(1000 * times[number]), clock
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def inspect(cli, recipe, kind, path, status=0, **options):
    """`samples.csv` and the command's result."""
    spec = tiny.written({"recipe": recipe, "data": {"type": kind, "path": str(path), **options}}, "inspect.yaml")
    out = Path(tempfile.mkdtemp(dir="."))
    result = cli("inspect", spec, "--out", out, status=status)
    result.folder = out
    return pl.read_csv(out / "samples.csv", infer_schema_length=None) if status == 0 else None, result
