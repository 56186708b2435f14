"""Video is read as a player shows it, in the same way by `probe`, `frames` and `frames_at`."""

import warnings
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from gazeflow.errors import GazeflowWarning, InputError
from gazeflow.media.video import frames, frames_at, probe
from tests.files import number_of, save, video

PICTURE = np.random.default_rng(0).integers(40, 220, (2, 3, 3), np.uint8).repeat(32, 0).repeat(32, 1)


def encode(path, pictures, prepare, layout="rgb24", **conversion):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=24, options={"crf": "5"})
        stream.height, stream.width = pictures[0].shape[:2]
        prepare(stream)
        for pixels in pictures:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format=layout)
            container.mux(stream.encode(frame.reformat(format=stream.pix_fmt, **conversion)))
        container.mux(stream.encode())
    return Path(path)


def assert_shows(path, expected):
    info = probe(path)
    assert (info.height, info.width) == expected.shape[:2]
    read = [*(pixels for _, pixels in frames(path)), *frames_at(path, info.pts)]
    assert len(read) == 2 * len(info.pts)
    for pixels in read:
        assert np.abs(pixels - expected.astype(int)).mean() < 4


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_all_eight_orientations(turns, mirrored):
    stored = np.rot90(PICTURE[:, ::-1] if mirrored else PICTURE, -turns)
    path = encode("a.mp4", [stored] * 3, lambda stream: stream.set_display_rotation(90 * turns, hflip=mirrored))
    assert_shows(path, PICTURE)


@pytest.mark.parametrize(("name", "turns"), [("a.mp4", 0), ("a.mp4", 1), ("a.mkv", 0), ("a.ts", 0)])
def test_wide_pixels_are_made_square(name, turns):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        if turns:
            stream.set_display_rotation(90)

    assert_shows(encode(name, [np.rot90(PICTURE, -turns)[:, ::2]] * 12, prepare), PICTURE)
    assert probe(Path(name)).stored_size == ((96, 32) if turns else (48, 64))


def pq(nits):
    power = (nits / 10_000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


def hlg(nits):
    scene = nits / 1000 * (nits @ [0.2627, 0.678, 0.0593] / 1000)[..., None] ** (-0.2 / 1.2)
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), 0.178833 * np.log(np.abs(12 * scene - 0.284669)) + 0.559911)


@pytest.mark.parametrize(("transfer", "coded"), [(16, pq), (18, hlg)])
def test_hdr_looks_like_the_picture_it_was_made_from(transfer, coded):
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    signal = (65535 * coded(203 * (PICTURE / 255) ** 2.4 @ to_bt2020.T)).astype(np.uint16)

    def prepare(stream):
        stream.pix_fmt, codec = "yuv420p10le", stream.codec_context
        codec.color_trc, codec.color_primaries, codec.colorspace = transfer, 9, 9

    assert_shows(encode("a.mp4", [signal] * 3, prepare, "rgb48le", dst_colorspace=9), PICTURE)


def test_a_stream_without_timestamps_runs_at_its_own_rate_or_the_given_one():
    path = video(Path("pi.h264"), 80, rate=10)
    assert [(time, number_of(pixels)) for time, pixels in frames(path)] == [(n / 10, n) for n in range(80)]
    assert [time for time, _ in frames(path, fps=50)] == [n / 50 for n in range(80)]
    info = probe(path)
    assert info.times == pytest.approx(np.arange(80) / 10)
    assert [number_of(pixels) for pixels in frames_at(path, info.pts[[1, 79]])] == [1, 79]


def test_a_stream_that_states_no_rate_asks_for_one():
    path = video(Path("a.hevc"), 6, codec="libx265", options={"x265-params": "log-level=none:vui-timing-info=0"})
    for read in (probe, lambda path: list(frames(path))):
        with pytest.raises(InputError, match=r"no timestamps.*--fps"):
            read(path)
    assert [time for time, _ in frames(path, fps=4)] == [n / 4 for n in range(6)]


@pytest.mark.parametrize(("name", "options"), [
    ("a.mkv", {}), ("a.mp4", {"container_options": {"movflags": "faststart"}}), ("a.avi", {"codec": "mpeg4"}),
])  # fmt: skip
def test_a_cut_file_is_warned_of(name, options):
    path = video(Path(name), 200, **options)
    assert_whole(path, 200)
    save(path, path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert probe(path).promised == pytest.approx(200, abs=8)
    with pytest.warns(GazeflowWarning, match="ends early"):
        assert 20 < len(list(frames(path))) < 190


def assert_whole(path, count):
    with warnings.catch_warnings(action="error", category=GazeflowWarning):
        assert len(list(frames(path))) == count
    assert (len(probe(path).pts), probe(path).promised) == (count, 0)


@pytest.mark.parametrize("key_frames", [10, 250])
def test_a_trimmed_mp4_is_whole(key_frames):
    # Trimming without encoding again keeps the earlier frames in the file, at times before 0.
    path = video(Path("a.mp4"), 100, (np.arange(100) - 40) / 25, rate=25, options={"g": str(key_frames)})
    assert_whole(path, 60)
    assert number_of(next(frames(path))[1]) == 40


def test_an_mkv_whose_sound_outlasts_its_pictures_is_whole():
    def add_sound(stream):
        sound = stream.container.add_stream("flac", rate=8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 24_000), np.int16), layout="mono")
        silence.sample_rate, silence.pts = 8000, 0
        stream.container.mux([*sound.encode(silence), *sound.encode()])

    assert_whole(encode("a.mkv", [PICTURE] * 12, add_sound), 12)


def test_metadata_that_is_not_utf_8_does_no_harm():
    path = encode("a.mp4", [PICTURE] * 3, lambda stream: stream.container.metadata.update(title="cafX society"))
    assert_shows(save(path, path.read_bytes().replace(b"cafX", b"caf\xe9")), PICTURE)
