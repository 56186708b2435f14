import os

import pytest

from gazeflow.errors import InputError
from gazeflow.media.files import files_under
from tests.files import save


def test_links_are_followed_once_and_hidden_files_left_out(tmp_path):
    data = tmp_path / ".hidden above" / "data"
    for name in ("b/x.mp4", "b/._x.mp4", ".gazeflow-partial-1/y.jpg", "../beside.jpg", "../../elsewhere/z.jpg"):
        save(data / name, "")
    links = {"a_latest": "b", "b/loop": "..", "up": "..", "linked": tmp_path / "elsewhere", "gone.jpg": "nowhere"}
    for name, target in links.items():
        (data / name).symlink_to(target)
    os.mkfifo(data / "pipe")
    assert files_under(data) == [data / "b/x.mp4", data / "gone.jpg", data / "linked/z.jpg"]


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="absent"):
        files_under(tmp_path / "absent")
