import cv2
import numpy as np
import polars as pl
import pytest

from gazeflow.face.detect.contract import MediaPipe
from gazeflow.face.detect.finder import main_face
from gazeflow.face.uncertainty.factors import PAPER_EXTRACTORS
from gazeflow.face.uncertainty.measure import declared, measure
from gazeflow.media.images import read_image
from tests.files import drawn_faces


def factors(images):
    rows = [measure(PAPER_EXTRACTORS, image, main_face(MediaPipe(), image, search=False)) for image in images]
    return pl.DataFrame(np.array(rows), schema=list(declared(PAPER_EXTRACTORS)), orient="row")


@pytest.fixture(scope="module")
def real(real_data):
    labels = pl.read_csv(real_data / "pointing04/labels.csv").gather_every(11)
    return labels, [read_image(real_data / "pointing04" / name) for name in labels["image"]]


def test_drawn_faces_are_found_and_have_all_17_factors():
    table = factors([pixels for _, pixels in drawn_faces(10, 2)])
    assert table.width == 17
    assert table.drop_nans().height >= 19


def test_head_pose_follows_real_labels(real):
    table = real[0].hstack(factors(real[1])).drop_nans()
    assert table.select(pl.corr("pitch", "head_pitch")).item() >= 0.9
    assert table.select(pl.corr("yaw", "head_yaw")).item() >= 0.9


def test_roll_is_positive_clockwise():
    image = drawn_faces(1, 1)[0][1]
    turned = cv2.warpAffine(image, cv2.getRotationMatrix2D((96, 96), -20, 1), (192, 192))
    assert factors([image, turned])["head_roll"].diff()[1] == pytest.approx(20, abs=5)


def test_blur_lowers_sharpness_and_darkness_lowers_brightness(real):
    images = real[1][::5]
    clean, blurred = factors(images), factors([cv2.GaussianBlur(image, (0, 0), 3) for image in images])
    for name in ("sharpness", "sharpness_variation", "face_clarity"):
        assert (blurred[name] < clean[name]).mean() > 0.95, name
    assert (factors([image // 3 for image in images])["face_brightness"] < 0.6 * clean["face_brightness"]).all()
