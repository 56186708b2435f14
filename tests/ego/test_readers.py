import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from gazeflow.data import tables
from gazeflow.media.video import frames
from tests import tiny
from tests.ego import layouts
from tests.files import inspect, save, video


@pytest.mark.parametrize("write", layouts.FORMS, ids=lambda write: write.__name__)
def test_a_planted_gaze_comes_back_on_its_own_frame(cli, tmp_path, write):
    write(tmp_path / "download")
    samples, _ = inspect(cli, "ego", layouts.FORMS[write], tmp_path / "download")
    assert samples.columns == ["recording", "split", "frame", "time", "x", "y", "valid"]
    # The clips begin where the planted gaze jumps back, which Ego4D's protocol takes for a saccade.
    assert samples.filter(~pl.col("valid"))["frame"].to_list() == [0] * 3 * (write is layouts.ego4d_clips)
    samples = samples.filter("valid")
    assert samples.select("x", "y").to_numpy() == pytest.approx(layouts.planted(samples["frame"]), abs=1e-6)


def test_listed_ego4d_clips_are_read_from_the_whole_video(cli, tmp_path):
    layouts.ego4d_clips(tmp_path)
    shutil.rmtree("clips")
    for uid in ("aa-1", "bb-2", "cc-3"):
        video(tmp_path / f"{uid}.mp4", 120, rate=30)
    samples = inspect(cli, "ego", "ego4d", tmp_path)[0].filter("valid", split="test")
    assert samples["frame"].to_list() == list(range(61, 90))
    assert samples.select("x", "y").to_numpy() == pytest.approx(layouts.planted(range(1, 30)))


@pytest.mark.parametrize(("session", "first", "expected"), [
    ("OP99", 2, [(640, 480), (655, 495), None, None, (1280, 0), None, (320, 240), (322, 242)]),
    ("P99", 21, [None, (640, 480), (655, 495), None, None, (1280, 0), (320, 240), None]),
])  # fmt: skip
def test_egteas_protocol_on_both_sample_layouts(cli, real_data, tmp_path, session, first, expected):
    name = f"{session}-R01-Sample"
    save(tmp_path / f"gaze_data/{name}.txt", (real_data / f"egtea_layout/{name}.txt").read_bytes())
    video(tmp_path / f"cropped_clips/{name}/{name}-0-333-F{first:06d}-F{first + 8:06d}.mp4", 8)
    samples, _ = inspect(cli, "ego", "egtea", tmp_path)
    assert [
        (round(1280 * x), round(960 * y)) if valid else None for x, y, valid in samples["x", "y", "valid"].rows()
    ] == expected


def test_shuffled_clips_read_each_sessions_gaze_once(cli, tmp_path, monkeypatch):
    names = [f"P{session}-R01-Salad-0-1-F{first:06d}-F{first + 4:06d}" for first in (1, 2) for session in range(6)]
    for name in names:
        video(tmp_path / f"data/cropped_clips/{name[:12]}/{name}.mp4", 4)
        rows = "".join(f"640\t480\t{frame}\tFixation\n" for frame in range(6))
        save(tmp_path / f"data/gaze_data/{name[:12]}.txt", f"L POR X [px]\tL POR Y [px]\tFrame\tL Event Info\n{rows}")
    save(tmp_path / "data/train_split1.txt", "\n".join(names[:6]))
    save(tmp_path / "data/test_split1.txt", "\n".join(names[6:]))
    read, read_table = [], tables.read_table
    monkeypatch.setattr(tables, "read_table", lambda path, *rest: read.append(path) or read_table(path, *rest))
    samples, _ = inspect(cli, "ego", "egtea", tmp_path / "data")
    assert samples["valid"].sum() == 48
    assert len(read) == 6


def test_the_real_player_export_lands_on_the_vendors_ring(cli, real_data):
    samples, _ = inspect(cli, "ego", "pupil_player", real_data / "pupil_player_export")
    greenness = []
    for (_, pixels), (x, y, valid) in zip(
        frames(real_data / "pupil_player_export/world.mp4"), samples["x", "y", "valid"].rows(), strict=True
    ):
        # Player fills its ring with translucent green, 20 pixels in radius. Look on a circle of 8 around the point.
        if valid:
            turn = np.linspace(0, 2 * np.pi, 16)
            rows, columns = y * pixels.shape[0] + 8 * np.sin(turn), x * pixels.shape[1] + 8 * np.cos(turn)
            red, green, _ = pixels[rows.astype(int), columns.astype(int)].astype(int).T
            greenness.append(np.median(green - red))
    assert len(greenness) > 50
    assert min(greenness) > 25


def test_the_other_real_exports_load(cli, real_data):
    neon, _ = inspect(cli, "ego", "pupil_neon", real_data / "neon_native")
    assert (neon.height, neon["valid"].sum()) == (144, 112)
    cloud, _ = inspect(cli, "ego", "pupil_cloud", real_data / "pupil_cloud_labels")
    assert cloud.filter("valid").select("x", "y").row(0) == pytest.approx((630 / 1088, 648 / 1080), abs=0.003)

    folder = real_data / "gaze_table_video"
    table = save(Path("table.csv"), f"video,gaze\n{folder}/worldCamera.mp4,{folder}/gazeData_world.tsv\n")
    columns = {"time": "timestamp", "x": "norm_pos_x", "y": "norm_pos_y"}
    assert "LOOKS WRONG (overlap)" in inspect(cli, "ego", "video_table", table, columns=columns)[1].stdout
    timed, _ = inspect(cli, "ego", "video_table", table, columns=columns, time_unit="ms", time_origin="first_sample")
    numbered, _ = inspect(cli, "ego", "video_table", table, columns=columns | {"frame": "frame_idx"})
    assert numbered["valid"].to_list() == [True] * 50
    assert timed.select("x", "y").row(0) == numbered.select("x", "y").row(0) == (0.5098, 0.0529)


def one_recording(folder, rows):
    video(folder / "a.mp4", 20, rate=10)
    save(folder / "a.csv", "time,x,y\n" + "".join(f"{time},{x},{y}\n" for time, x, y in rows))
    return save(folder / "table.csv", "video,gaze\na.mp4,a.csv\n")


def test_units_origin_and_offset(cli, tmp_path):
    rows = [(100 * (n - 3), 64 * x, 48 * (1 - y)) for n, (x, y) in enumerate(layouts.planted(range(20)))]
    rows[5] = (200, "", "")
    options = {"unit": "pixels", "origin": "bottom_left", "time_unit": "ms", "time_offset": 0.3}
    samples, _ = inspect(cli, "ego", "video_table", one_recording(tmp_path, rows[:15]), **options)
    samples = samples.filter("valid")
    assert samples["frame"].to_list() == [*range(5), *range(6, 15)]
    assert samples.select("x", "y").to_numpy() == pytest.approx(layouts.planted(samples["frame"]))


@pytest.mark.parametrize(
    ("finding", "row"), [("pixels", lambda n: (n / 10, 30, 20)), ("overlap", lambda n: (100 * n, 0.5, n / 20))]
)
def test_labels_that_look_wrong_stop_a_run(cli, tmp_path, finding, row):
    spec = tiny.written(tiny.ego(one_recording(tmp_path, map(row, range(20)))))
    assert f"intended: [{finding}]" in cli("run", spec, status=2).stderr


def test_bad_recordings_and_rows_are_named(cli, videos, tmp_path):
    table = shutil.copytree(videos.parent, tmp_path / "data") / "recordings.csv"
    save(table.parent / "scene001.mp4", b"not a video")
    gaze = table.parent / "scene002.csv"
    gaze.write_text(gaze.read_text() + "9.0,oops,0.5,hand\n")
    assert "recordings.csv:3: unreadable recording" in inspect(cli, "ego", "video_table", table, status=2)[1].stderr
    samples, result = inspect(cli, "ego", "video_table", table, max_skipped=0.25)
    assert samples["recording"].n_unique() == 4
    assert "scene002.csv:50" in result.stdout


def test_a_frame_missing_from_the_timestamps_is_refused_not_shifted(cli, tmp_path):
    layouts.player(tmp_path)
    np.save("exports/000/world_timestamps.npy", np.delete(np.arange(layouts.FRAMES) / 24, 10))
    assert "drift apart" in inspect(cli, "ego", "pupil_player", tmp_path, status=2)[1].stderr


def test_a_frame_without_a_row_borrows_no_neighbours(cli, tmp_path):
    table = one_recording(tmp_path, [(n, 0.5, 0.5) for n in range(20) if n not in (4, 5)])
    video(tmp_path / "a.mp4", 20, rate=60)
    samples, _ = inspect(cli, "ego", "video_table", table, columns={"frame": "time"})
    assert samples.filter(~pl.col("valid"))["frame"].to_list() == [4, 5]


def test_a_recording_without_gaze_is_named(cli, tmp_path):
    assert (
        "a.csv holds no valid gaze"
        in inspect(cli, "ego", "video_table", one_recording(tmp_path, []), status=2)[1].stderr
    )


def test_whole_ego4d_videos_are_read_as_clips(cli, tmp_path):
    layouts.ego4d_clips(tmp_path)
    for path in [*tmp_path.glob("*.csv"), *tmp_path.rglob("*.mp4")]:
        path.unlink()
    # Identical files would be one video with three viewers.
    for quality, uid in enumerate(("aa-1", "bb-2", "cc-3"), 20):
        video(tmp_path / f"{uid}.mp4", 120, rate=30, options={"crf": str(quality)})
    samples = inspect(cli, "ego", "ego4d", tmp_path, clip_seconds=2)[0].filter(split="test")
    assert samples["frame"].to_list() == list(range(120))
    assert samples["recording"].n_unique() == 2
