"""Time and peak memory of reading large data sets, each in a process of its own."""

import os
import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest

from tests import tiny
from tests.files import drawn_faces, numbered_frames, save, video


def many_faces(folder, rows):
    faces = drawn_faces(10, 10)
    for place, (_, image) in enumerate(faces):
        save(folder / f"{place}.jpg", image)
    table = pl.DataFrame(
        [(f"{n}.jpg", face.pitch_deg, face.yaw_deg) for n, (face, _) in enumerate(faces)],
        ["image", "pitch", "yaw"],
        orient="row",
    )
    table[np.arange(rows) % len(faces)].with_columns(subject=pl.int_range(rows) % len(faces) // 10).write_csv(
        folder / "table.csv"
    )
    return tiny.face(folder / "table.csv") | {"student": tiny.face()["student"] | {"size": 224}}


def many_hours(folder, recordings):
    """Ten minutes each, at 24 frames and 200 gaze samples a second."""
    video(folder / "0.mp4", numbered_frames(240) * 60, options={"preset": "ultrafast"})
    pl.DataFrame({"time": np.arange(120_000) / 200, "x": 0.51234, "y": 0.41234}).write_csv(folder / "gaze.csv")
    for number in range(1, recordings):
        os.link(folder / "0.mp4", folder / f"{number}.mp4")
    return tiny.ego(
        save(folder / "table.csv", "video,gaze\n" + "".join(f"{n}.mp4,gaze.csv\n" for n in range(recordings)))
    )


def many_clips(folder, sessions):
    """EGTEA's layout and size: 20 minutes of gaze and 120 clips a session, listed by action and not by session."""
    noise = np.random.default_rng(0).integers(256, size=(30, 40, 3), dtype=np.uint8).repeat(16, 0).repeat(16, 1)
    clip = video(folder / "clip.mp4", [np.roll(noise, n, 1) for n in range(77)], options={"preset": "veryfast"})
    stamps = (f"00:{n // 1440:02d}:{n // 24 % 60:02d}:{n % 24:02d}" for n in np.arange(36_000) * 24 // 30)
    rows = "".join(f"0\tSMP\t1\t1\t1\t640.25\t480.75\t{stamp}\t\tFixation\r\n" for stamp in stamps)
    header = "Time\tType\tTrial\tL POR X [px]\tL POR Y [px]\tB POR X [px]\tB POR Y [px]\tFrame\tAux1\tB Event Info"
    names = [
        f"P{s:02d}-R01-Salad-0-1-F{1 + 200 * n:06d}-F{78 + 200 * n:06d}" for n in range(120) for s in range(sessions)
    ]
    for session in {name[:13] for name in names}:
        save(folder / f"gaze_data/{session}.txt", f"## [BeGaze]\r\n{header}\r\n{rows}")
        (folder / "cropped_clips" / session).mkdir(parents=True)
    for name in names:
        os.link(clip, folder / "cropped_clips" / name[:13] / f"{name}.mp4")
    save(folder / "train_split1.txt", "\n".join(names[24 * sessions :]))
    save(folder / "test_split1.txt", "\n".join(names[: 24 * sessions]))
    return tiny.ego() | {"data": {"type": "egtea", "path": str(folder)}}


UP_TO_CROPS = """
import sys
from gazeflow.graph.schedule import Scheduler
from gazeflow.graph.step import in_order
from gazeflow.spec.load import load_study
spec = load_study(sys.argv[1]).spec
Scheduler().run(step for step in in_order([spec.recipe.plan(spec).results]) if step.name in ("inputs", "factors"))
"""
INSPECT = ["-m", "gazeflow", "inspect"]


@pytest.mark.parametrize(("label", "make", "size", "command"), [
    ("inspect, 30,000 face rows", many_faces, 30_000, INSPECT),
    ("inspect, 300,000 face rows", many_faces, 300_000, INSPECT),
    ("inspect, 2.8 hours of gaze", many_hours, 17, INSPECT),
    ("inspect, 28 hours of gaze", many_hours, 168, INSPECT),
    ("inspect, 3 hours as 1,080 EGTEA clips", many_clips, 9, INSPECT),
    ("inspect, 28 hours as 10,320 EGTEA clips", many_clips, 86, INSPECT),
    ("landmarks, factors and 224 px crops, 600 faces", many_faces, 600, ["-c", UP_TO_CROPS]),
    ("landmarks, factors and 224 px crops, 6,000 faces", many_faces, 6000, ["-c", UP_TO_CROPS]),
], ids=range(8))  # fmt: skip
def test_reading(benchmark, note, tmp_path, label, make, size, command):
    arguments = [sys.executable, *command, tiny.written(make(tmp_path / "data", size), tmp_path / "spec.yaml")]
    # A child's peak starts from its parent's at the fork, so a small process stands between.
    between = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True)"
    between += "; print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"

    def run():
        started, environment = time.perf_counter(), os.environ | {"GAZEFLOW_CACHE": str(tmp_path / "cache")}
        printed = subprocess.check_output([sys.executable, "-c", between, *arguments], cwd=tmp_path, env=environment)
        note(f"{label}: {time.perf_counter() - started:.0f} s, peak {int(printed.split()[-1]) / 1024:.0f} MB")

    benchmark.pedantic(run)
