import shutil

import numpy as np
import polars as pl
import pytest
from PIL import Image

from gazeflow.data.skips import Skips
from gazeflow.face.datasets.contract import FaceDataset
from gazeflow.face.detect.contract import MediaPipe
from gazeflow.face.detect.finder import main_face
from tests import tiny
from tests.face import layouts
from tests.files import drawn_faces, face_table, inspect, save


@pytest.mark.parametrize("write", layouts.FORMS, ids=lambda write: write.__name__)
def test_a_planted_gaze_comes_back(cli, tmp_path, write):
    write(tmp_path / "download")
    samples, _ = inspect(cli, "fiud", layouts.FORMS[write], tmp_path / "download")
    assert samples.height == layouts.PEOPLE * layouts.EACH
    assert samples["subject"].n_unique() == samples.select("subject", "split").n_unique() == layouts.PEOPLE
    assert samples.select("pitch", "yaw").to_numpy() == pytest.approx(
        np.tile([layouts.PITCH, layouts.YAW], (samples.height, 1))
    )

    dataset = FaceDataset.model_validate({"type": layouts.FORMS[write], "path": tmp_path / "download"})
    pixels = dataset.load(next(iter(dataset.faces(Skips()))))
    red, _, blue = pixels[len(pixels) // 2 :, pixels.shape[1] // 2][:20].mean(0)
    assert red > blue + 15, "skin must come back as RGB"


def test_the_real_mpiifacegaze_frame(cli, real_data):
    samples, _ = inspect(cli, "fiud", "mpiifacegaze", real_data / "mpiifacegaze")
    assert samples.select("pitch", "yaw").row(0) == pytest.approx((0.46, 15.94), abs=0.005)
    dataset = FaceDataset.model_validate({"type": "mpiifacegaze", "path": real_data / "mpiifacegaze"})
    landmarks = main_face(MediaPipe(), dataset.load(next(iter(dataset.faces(Skips())))), search=False)
    assert landmarks[[33, 133, 362, 263, 61, 291], :2].mean(0) == pytest.approx([112, 112], abs=10)
    assert landmarks[33, 1] == pytest.approx(landmarks[263, 1], abs=6)


def test_columns_units_signs_and_parquet(cli, photos, tmp_path):
    clean, _ = inspect(cli, "fiud", "face_table", photos)
    theirs = pl.read_csv(photos).select(
        file=str(photos.parent) + "/" + pl.col("image"), who="subject", split="split",
        el=-pl.col("pitch").radians(), az=pl.col("yaw").radians(),
    )  # fmt: skip
    theirs.write_parquet(tmp_path / "theirs.parquet")
    columns = {"image": "file", "subject": "who", "pitch": "el", "yaw": "az"}
    samples, _ = inspect(cli, "fiud", "face_table", "theirs.parquet", columns=columns, unit="radians", pitch_sign=-1)
    assert samples.select("pitch", "yaw").to_numpy() == pytest.approx(clean.select("pitch", "yaw").to_numpy())
    assert samples.select("subject", "split").equals(clean.select("subject", "split"))


def test_people_are_split_whole_and_whatever_the_order_of_the_rows(cli, photos):
    table = pl.read_csv(photos).drop("split").with_columns(image=str(photos.parent) + "/" + pl.col("image"))
    table.write_csv("a.csv")
    table.reverse().write_csv("b.csv")
    a, b = (
        inspect(cli, "fiud", "face_table", name)[0].select("subject", "split").unique().sort("subject")
        for name in ("a.csv", "b.csv")
    )
    assert a.equals(b)
    assert a.height == 6
    assert set(a["split"]) == {"train", "val", "test"}


def test_a_person_in_two_splits_is_an_error_unless_asked_for(cli, photos, tmp_path):
    table = shutil.copytree(photos.parent, tmp_path / "data") / "labels.csv"
    table.write_text(table.read_text().replace("p05/000.jpg,p05", "p05/000.jpg,P00"))
    assert "'p00' is in both train and test" in inspect(cli, "fiud", "face_table", table, status=2)[1].stderr
    cli("inspect", "inspect.yaml", "--set", "split.allow_shared=true")


def test_bad_rows_are_named_skipped_and_shift_no_label(cli, photos, tmp_path):
    table = shutil.copytree(photos.parent, tmp_path / "data") / "labels.csv"
    truth, lines = pl.read_csv(table), table.read_text().splitlines()
    (table.parent / "p00/000.jpg").unlink()
    save(table.parent / "p00/001.jpg", (table.parent / "p00/001.jpg").read_bytes()[:900])
    lines[3], lines[4] = "p00/002.jpg,p00,3", "p00/003.jpg,p00,NaN,1,train"
    table.write_text("\n".join(lines))

    stopped = cli("run", tiny.written(tiny.face(table)), status=2).stderr
    assert "max_skipped" in stopped
    assert "labels.csv:4: short row" in stopped
    cli("run", "spec.yaml", "--set", "data.max_skipped=0.2", "--out", "run")
    skipped = pl.read_csv("run/skipped.csv").sort("where")
    assert [where.rpartition("/")[2] for where in skipped["where"]] == [f"labels.csv:{line}" for line in (2, 3, 4, 5)]
    assert [reason.split()[0] for reason in skipped["reason"]] == ["missing", "unreadable", "short", "label"]
    predicted = pl.read_parquet("run/predictions.parquet").join(truth, left_on="id", right_on="image")
    assert predicted["yaw"].to_list() == predicted["yaw_right"].to_list()
    samples, _ = inspect(cli, "fiud", "face_table", table, max_skipped=0.2)
    assert samples["id"].to_list() == truth["image"].to_list()[4:]


def test_unusual_images_read_like_plain_ones(tmp_path):
    from gazeflow.media.images import read_image

    pixels = drawn_faces(1, 1)[0][1][:, :150]
    grey = np.asarray(Image.fromarray(pixels).convert("L"))
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save("turned.png", exif=turned)
    Image.fromarray(pixels).convert("RGBA").save("rgba.png")
    Image.fromarray(grey).save("grey.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save("deep.png")
    for name, expected in {"turned": pixels, "rgba": pixels, "grey": grey[..., None], "deep": grey[..., None]}.items():
        assert (read_image(f"{name}.png") == expected).all(), name


def test_an_image_over_the_pixel_limit_is_refused(cli, face_run):
    Image.new("1", (9000, 8000)).save("huge.png")
    assert "over the limit" in cli("predict", face_run, "huge.png", "--out", "out.csv", status=2).stderr


@pytest.mark.parametrize("header", ["Person", "ParticipantID", "subject id"])
def test_people_stay_in_one_split_under_any_usual_header(cli, tmp_path, header):
    table = face_table(tmp_path, people=4, each=3)
    pl.read_csv(table).drop("split").rename({"subject": header}).write_csv(table)
    samples, _ = inspect(cli, "fiud", "face_table", table)
    assert samples.select("subject", "split").n_unique() == samples["subject"].n_unique() == 4
