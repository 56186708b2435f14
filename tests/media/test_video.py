import numpy as np
import pytest

from gazeflow.errors import InputError
from gazeflow.media.video import frames, frames_at, probe
from tests.files import number_of, numbered_frames, save, video

UNEVEN = 3 + np.cumsum(np.random.default_rng(0).uniform(0.02, 0.3, 200)).round(3)
FORMS = {
    "h264.mp4": {"options": {"g": "20"}},
    "h265.mp4": {"codec": "libx265", "options": {"x265-params": "log-level=none:keyint=20:open-gop=1"}},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "20", "deadline": "realtime"}},
    "h264.ts": {"options": {"g": "20"}},
}


@pytest.mark.parametrize("name", FORMS)
def test_seeking_and_reading_in_order_agree_on_uneven_video_that_starts_late(tmp_path, name):
    path = video(tmp_path / name, 200, UNEVEN, **FORMS[name])
    info = probe(path)
    assert info.times == pytest.approx(UNEVEN - UNEVEN[0], abs=1e-3)
    in_order = list(frames(path))
    assert [time for time, _ in in_order] == pytest.approx(info.times)
    assert [number_of(pixels) for _, pixels in in_order] == list(range(200))
    for wanted in ([0, 1, 59, 139, 199], [39, 119], [198]):
        assert [number_of(pixels) for pixels in frames_at(path, info.pts[wanted])] == wanted


@pytest.mark.parametrize("codec", ["mpeg4", "libx264"])
def test_avi_with_reordered_frames(tmp_path, codec):
    path = video(tmp_path / "old.avi", 200, codec=codec, options={"bf": "2", "b_strategy": "0"})
    info = probe(path)
    assert info.times == pytest.approx(np.arange(200) / 24)
    assert [number_of(pixels) for pixels in frames_at(path, info.pts[[0, 1, 2, 3, 190]])] == [0, 1, 2, 3, 190]


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_rotated_video_comes_upright(tmp_path, rotation):
    stored = [np.rot90(frame, -rotation // 90) for frame in numbered_frames(5)]
    path = video(tmp_path / "phone.mp4", stored, rotation=rotation)
    assert (probe(path).width, probe(path).height) == (64, 48)
    assert [number_of(pixels) for _, pixels in frames(path)] == list(range(5))


def test_a_truncated_file_whose_header_overstates_it_shifts_no_frame(tmp_path):
    path = video(tmp_path / "cut.mp4", 200, container_options={"movflags": "faststart"})
    save(path, path.read_bytes()[:-2000])
    info = probe(path)
    read = {
        round(24 * time): number_of(pixels)
        for time, pixels in zip(info.times, frames_at(path, info.pts), strict=True)
        if pixels is not None
    }
    assert 20 < len(read) < info.promised == 200
    assert list(read) == list(read.values())


def test_a_file_that_is_no_video_is_named(tmp_path):
    with pytest.raises(InputError, match=r"notes\.mp4"):
        probe(save(tmp_path / "notes.mp4", "hello"))
