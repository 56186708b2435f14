"""Angles by the camera's own field of view, and what GLC's protocol fixes."""

import numpy as np
import polars as pl
import pytest

import gazeflow
from gazeflow.ego.camera import Camera, angle_deg
from tests import tiny
from tests.ego import layouts


def apart(camera, width, height, a, b):
    return angle_deg(np.array([a]), np.array([b]), np.array([camera.view(width, height)])).item()


def test_a_frame_spans_its_field_of_view():
    pinhole, neon = Camera(90), Camera(103, "fisheye")
    assert apart(pinhole, 200, 100, (0, 0.5), (1, 0.5)) == pytest.approx(90)
    assert apart(pinhole, 200, 100, (0.5, 0), (0.5, 0.5)) == pytest.approx(26.565, abs=1e-3)
    assert apart(neon, 1600, 1200, (0.5, 0), (0.5, 1)) == pytest.approx(77.25)
    # A real Neon's calibration puts 30° at 467 pixels from the centre, where a pinhole of 103° has 36°.
    assert apart(neon, 1600, 1200, (0.5, 0.5), (0.5 + 467 / 1600, 0.5)) == pytest.approx(30, abs=0.1)


@pytest.mark.parametrize("lens", ["pinhole", "fisheye"])
def test_a_projected_direction_keeps_its_angle(lens):
    camera = Camera(110, lens)
    (point,) = camera.project(np.arctan([[0.6, -0.45]]), 160, 120)
    assert point[0] > 0.5 > point[1]
    assert apart(camera, 160, 120, point, (0.5, 0.5)) == pytest.approx(np.degrees(np.arctan(0.75)))


def student(folder):
    return pl.read_parquet(folder / "predictions.parquet").filter("valid", method="student")


def figures(folder, method="student"):
    return dict(pl.read_csv(folder / "metrics.csv").filter(method=method)["metric", "value"].rows())


@pytest.mark.parametrize("write", [layouts.neon, layouts.cloud], ids=["native", "cloud"])
def test_errors_on_a_neon_recording_are_in_its_own_degrees(cli, ego_run, tmp_path, write):
    write(tmp_path / "data")
    for name, options in {"own": {}, "half": {"field_of_view": 51.5}}.items():
        spec = tiny.ego() | {"data": {"type": layouts.FORMS[write], "path": "data", **options}}
        result = cli("evaluate", ego_run, tiny.written(spec), "--out", name)
    assert "a view 51.5° wide" in result.output
    rows = student(tmp_path / "own")
    flat = np.hypot(103 * (rows["x"] - rows["pred_x"]), 77.25 * (rows["y"] - rows["pred_y"]))
    assert rows["error"].to_numpy() == pytest.approx(flat.to_numpy(), rel=0.08)
    for method in ("student", "mean_gaze"):
        own, half = figures(tmp_path / "own", method), figures(tmp_path / "half", method)
        assert [own["aae"], own["angular_error"]] == pytest.approx(
            [2 * half["aae"], 2 * half["angular_error"]], rel=0.08
        )
    scored = pl.read_csv(cli("score", "own/predictions.parquet", "--method", "student").stdout.encode())
    assert scored.filter(metric="angular_error")["value"].item() == pytest.approx(rows["error"].mean(), abs=1e-3)


def test_glcs_protocol_keeps_its_60_degrees_and_follows_the_stride(videos):
    run = gazeflow.run(tiny.ego(videos), overrides={"frames.protocol": "glc", "data.field_of_view": 120})
    rows = pl.read_parquet(run.folder / "predictions.parquet").filter(method="student")
    assert rows["frame"].to_list() == [0, 3, 6, 9, 13, 16, 19, 23]
    assert "Published figures are for a stride of 8" in (run.folder / "report.html").read_text()
    rows = rows.filter("valid")
    true, predicted = rows.select("x", "y").to_numpy(), rows.select("pred_x", "pred_y").to_numpy()
    assert rows["error"].to_numpy() == pytest.approx(angle_deg(true, predicted))
