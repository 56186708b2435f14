import os
import threading
from pathlib import Path

import pytest

from gazeflow.errors import GazeflowWarning, RunError
from gazeflow.graph import slurm
from gazeflow.graph.schedule import Scheduler
from gazeflow.graph.step import Step
from gazeflow.threads import cores
from gazeflow.training.options import Compute
from tests import tiny
from tests.files import save
from tests.graph.toy import chain, lookout, seen_by

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("GAZEFLOW_TEST_SLURM" not in os.environ, reason="run it inside tests/graph/with_slurm.sh"),
]
# Sums depend on the number of threads, so the jobs get as many as this process has.
SLURM = ["--executor", "slurm", "--slurm", f"cpus_per_task={min(cores(), 2)}"]


def test_an_ablation_through_slurm_gives_the_local_metrics(cli, videos, tmp_path, monkeypatch):
    spec = tiny.written(tiny.ego(videos) | {"ablate": {"vary": {"mask.horizon": [0, 2]}}})
    cli("ablate", spec, "--out", "local")
    monkeypatch.setenv("GAZEFLOW_CACHE", str(tmp_path / "cache"))
    assert "train_student" in tiny.steps_run(cli("ablate", spec, "--out", "cluster", *SLURM))
    assert tiny.outcome(Path("cluster")) == tiny.outcome(Path("local"))


def test_a_preempted_training_is_requeued_and_resumes(cli, videos, tmp_path, monkeypatch):
    plugin = f"""
import os, signal, time
from gazeflow.api import hookimpl

@hookimpl
def gazeflow_event(event):
    if event.kind == "epoch_finished" and "SLURM_JOB_ID" in os.environ:
        restarts = os.environ.get("SLURM_RESTART_COUNT", "0")
        with open({str(tmp_path / "epochs")!r}, "a") as log:
            print(restarts, event.epoch, file=log)
        if (restarts, event.epoch) == ("0", 2):
            os.kill(os.getpid(), signal.SIGUSR2)  # What Slurm sends before it takes the node away.
            time.sleep(60)
"""
    spec = tiny.written(tiny.ego(videos) | {"compute": {"device": "cpu", "checkpoint_seconds": 0}})
    cli("run", spec, "--out", "local")
    monkeypatch.setenv("GAZEFLOW_CACHE", str(tmp_path / "cache"))
    cli("run", spec, "--set", "seed=1")
    cli("run", spec, "--out", "cluster", "--plugin", save(Path("preempt.py"), plugin), *SLURM)
    assert Path("epochs").read_text().splitlines() == ["0 1", "0 2", "1 2"]
    assert tiny.outcome(Path("cluster")) == tiny.outcome(Path("local"))


def test_one_training_spreads_over_a_jobs_tasks(cli, videos):
    spec = tiny.written(tiny.ego(videos) | {"seed": 5})
    cli("run", spec)
    cli(
        "run",
        spec,
        "--set",
        "compute.devices=2",
        "--out",
        "cluster",
        "--executor",
        "slurm",
        "--slurm",
        "cpus_per_task=1",
    )
    assert '"ranks": 2' in Path("cluster/provenance.json").read_text()


def test_what_follows_a_cutoff_is_submitted_once_and_warnings_come_back(empty_cache, monkeypatch, capsys):
    monkeypatch.setenv("PYTHONPATH", str(tiny.ROOT))
    steps = [chain(), chain(note="new"), Step("check", "tests.graph.toy:complain")]
    with pytest.warns(GazeflowWarning, match="the labels look odd"):
        Scheduler("slurm", slurm={"cpus_per_task": 1}).run(steps)
    assert "5 steps run, 2 cached" in capsys.readouterr().err
    assert Path("calls").read_text() == "bc"


@pytest.fixture
def submit(empty_cache, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tiny.ROOT))
    return lambda *steps, **parameters: Scheduler("slurm", slurm={"cpus_per_task": 1, **parameters}).run(steps)


def test_only_a_step_that_uses_a_gpu_gets_one_and_of_the_type_asked_for(submit):
    plain, on_card = lookout("plain"), lookout("on_card", Compute(device="cuda"))
    submit(plain, on_card, gpus_per_node="a100:1")
    assert "SLURM_JOB_GPUS" not in seen_by(plain)
    assert seen_by(on_card)["SLURM_JOB_GPUS"] == "1"


def test_a_job_inherits_nothing_from_the_allocation_that_submits_it(submit, monkeypatch):
    inherited = {"SLURM_MEM_PER_CPU": "999999", "SLURM_CPU_BIND": "mask_cpu:0xF000", "LOCAL_RANK": "3"}
    for name, value in {**inherited, "SBATCH_REQUEUE": "1"}.items():
        monkeypatch.setenv(name, value)
    submit(lookout("plain"))
    seen = seen_by(lookout("plain"))
    assert not inherited.items() & seen.items()
    assert seen["SBATCH_REQUEUE"] == "1"


def test_a_filter_on_squeue_hides_no_job(submit, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    monkeypatch.setattr(slurm, "_FILE_SYSTEM_SECONDS", 0)
    submit(lookout("plain"))
    assert seen_by(lookout("plain"))["SLURM_JOB_PARTITION"] == "main"


def show_late(monkeypatch, cache, pattern):
    """Files that a job wrote stay out of sight for a while after it has left the queue."""
    in_queue = slurm._in_queue

    def hide_when_done(job_id):
        if in_queue(job_id):
            return True
        (path,) = cache.glob(pattern)
        threading.Timer(2, path.rename(cache / "hidden").rename, [path]).start()
        return False

    monkeypatch.setattr(slurm, "_in_queue", hide_when_done)


def test_an_entry_on_a_slow_file_system_is_waited_for(submit, empty_cache, monkeypatch):
    show_late(monkeypatch, empty_cache, "steps/plain-*")
    submit(lookout("plain"))
    assert seen_by(lookout("plain"))["SLURM_JOB_NAME"] == "plain"


def test_a_failure_on_a_slow_file_system_keeps_its_message(submit, empty_cache, monkeypatch):
    show_late(monkeypatch, empty_cache, "slurm/*/*_result.pkl")
    with pytest.raises(RunError, match="ran out of memory in step big"):
        submit(Step("big", "tests.graph.toy:exhaust", {"library": "numpy"}))
