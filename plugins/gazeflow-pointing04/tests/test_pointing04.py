import csv
import os
from pathlib import Path

import pytest
from gazeflow_pointing04 import Pointing04
from PIL import Image

from gazeflow.api import Skips
from gazeflow.testing import check_component


def test_labels_come_from_the_names_and_front_is_left_out(tmp_path):
    for name in ("Person03/person03114-30+45.jpg", "Front/person03146+0+0.jpg", "Person03/thumbnail.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (38, 28)).save(tmp_path / name)
    dataset, skips = Pointing04(path=tmp_path), Skips()
    assert [(face.subject, face.pitch_deg, face.yaw_deg) for face in dataset.faces(skips)] == [("p03", -30, 45)]
    assert len(skips) == 1
    check_component(dataset)


@pytest.mark.skipif("GAZEFLOW_TEST_DATA" not in os.environ, reason="needs GAZEFLOW_TEST_DATA")
def test_the_real_photos_match_their_table():
    folder = Path(os.environ["GAZEFLOW_TEST_DATA"]) / "pointing04"
    with (folder / "labels.csv").open() as file:
        table = {row["image"]: (row["subject"], float(row["pitch"]), float(row["yaw"])) for row in csv.DictReader(file)}
    assert {face.id: face[1:4] for face in Pointing04(path=folder).faces(Skips())} == table
