import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch

from gazeflow.data.skips import Skips
from gazeflow.media.video import probe
from gazeflow.report.sheets import write_skipped
from tests import tiny
from tests.files import save, video


def ctrl_c(*_, **__):
    # Not the signal itself, which a test run in the background ignores.
    raise KeyboardInterrupt


def test_ctrl_c_keeps_the_rows_so_far_under_another_name(cli, model):
    clip, earlier = video(Path("a.mp4"), 9), save(Path("out.csv"), "earlier")
    for stop, mark in [(5, "partial"), (3, "partial-2")]:
        model.failures = {stop: ctrl_c}
        said = cli("predict", "model", clip, "--out", earlier, "--overlay", "out.mp4", "--overwrite", status=1).stderr
        assert f"first {stop} frames are kept in out.{mark}.csv" in said
        assert "resumes" not in said
        assert len(probe(Path(f"out.{mark}.mp4")).pts) == stop
    assert pl.read_csv("out.partial.csv")["frame"].to_list() == list(range(5))
    assert earlier.read_text() == "earlier"
    assert not Path("out.mp4").exists()


def test_ctrl_c_claims_nothing_when_nothing_is_kept(cli, model):
    clip, model.failures, model.export = video(Path("a.mp4"), 3), {0: ctrl_c}, ctrl_c
    assert "nothing was written" in cli("predict", "model", clip, "--out", "out.csv", status=1).stderr
    assert cli("export", "model", "--out", "a.onnx", status=1).stderr.strip() == "Interrupted."
    assert list(Path().iterdir()) == [clip]


def test_ctrl_c_is_how_a_camera_ends(cli, model, camera):
    camera([np.zeros((48, 64, 3), np.uint8)])
    model.failures = {4: ctrl_c}
    cli("predict", "model", "camera:0", "--out", "out.csv", "--frames", 9)
    assert pl.read_csv("out.csv").height == 4


@pytest.mark.parametrize("allocate", [np.empty, torch.empty])
def test_running_out_of_memory_is_a_message_and_keeps_the_rows(cli, model, allocate):
    model.failures = {2: lambda: allocate(2**58)}
    said = cli("predict", "model", video(Path("a.mp4"), 5), "--out", "out.csv", status=1).stderr
    assert "error: Out of memory" in said
    assert "out.partial.csv" in said
    assert pl.read_csv("out.partial.csv").height == 2


def into_a_closed_pipe(code, stream):
    reading, writing = os.pipe()
    os.close(reading)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: writing}
    done = subprocess.run([sys.executable, "-c", code], cwd=tiny.ROOT, text=True, **streams)
    os.close(writing)
    return done


def test_a_closed_pipe_ends_a_table_quietly():
    code = """
import sys, polars, gazeflow.cli.schema
from gazeflow.report.sheets import write_csv
gazeflow.cli.schema.command.callback = lambda **_: write_csv(polars.DataFrame({"a": [1]}), sys.stdout)
gazeflow.cli.main(["schema"])
"""
    done = into_a_closed_pipe(code, "stdout")
    assert (done.returncode, done.stderr) == (1, "")


def test_work_goes_on_when_nobody_reads_the_notices():
    done = into_a_closed_pipe("from gazeflow.progress import say; say('one'); say('two'); print('done')", "stderr")
    assert (done.returncode, done.stdout) == (0, "done\n")


def test_a_skipped_file_may_have_a_latin_1_name(tmp_path):
    write_skipped(Skips([("caf\udce9.jpg", "unreadable image", "")]), tmp_path)
    assert pl.read_csv(tmp_path / "skipped.csv")["where"].item() == r"caf\xe9.jpg"
