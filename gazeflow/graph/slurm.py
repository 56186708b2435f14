"""Runs each step as a Slurm job, through submitit, over a cache that all nodes share."""

import getpass
import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gazeflow.errors import InputError, RunError
from gazeflow.graph.cache import Cache
from gazeflow.graph.step import Step
from gazeflow.graph.worker import Job, Outcome
from gazeflow.plugin.options import walk
from gazeflow.training.options import Compute

DEFAULTS = {"time": 24 * 60, "cpus_per_task": 2}
_MAX_REQUEUES = 20


class _Requeueable:
    def __init__(self, job: Job) -> None:
        self.job = job

    def __call__(self) -> Outcome:
        # A submitter that was itself started by torchrun must not lend its rank to the job.
        os.environ.pop("LOCAL_RANK", None)
        return self.job(int(os.environ["SLURM_PROCID"]))

    def checkpoint(self) -> Any:
        """submitit calls this on pre-emption. The same job is queued again, and resumes from its checkpoint."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


class SlurmExecutor:
    """`parameters` are submitit's Slurm parameters, such as `partition`, `time` and `gpus_per_node`."""

    def __init__(self, jobs: int | None, parameters: Mapping[str, Any]) -> None:
        try:
            import submitit
        except ImportError:
            raise InputError('--executor slurm needs the `slurm` extra: pip install ".[slurm]"') from None
        if not shutil.which("sbatch"):
            raise InputError("--executor slurm needs `sbatch`, which is not on the PATH")
        self.submitit = submitit
        self.jobs = jobs or 32
        self.parameters = {**DEFAULTS, **parameters}
        self._stopped = threading.Event()
        self._queued: set[Any] = set()

    def needs_worker(self, step: Step) -> bool:
        return True

    def build(self, step: Step, cache: Cache) -> None:
        (cache.root / "slurm").mkdir(parents=True, exist_ok=True)
        # Private and new for each job, because submitit passes the job and its answer as pickles.
        folder = Path(tempfile.mkdtemp(prefix=f"{step.name}-", dir=cache.root / "slurm"))
        executor = self.submitit.SlurmExecutor(folder, max_num_timeout=_MAX_REQUEUES)
        nodes, devices = (step.trains.nodes, step.trains.devices) if step.trains else (1, 1)
        parameters = {**self.parameters, "job_name": step.name, "nodes": nodes, "ntasks_per_node": devices}
        wants_cuda = any(isinstance(value, Compute) and value.device == "cuda" for value in walk(step.options))
        if wants_cuda or (step.trains and "gpus_per_node" in parameters):
            parameters["gpus_per_node"] = devices
        try:
            executor.update_parameters(**parameters)
            job = executor.submit(_Requeueable(Job(step, cache)))
        except (ValueError, self.submitit.core.utils.FailedJobError) as error:
            raise InputError(f"Slurm refused the job for step {step.name}: {error}") from None
        self._queued.add(job)
        pause = 0.5
        # submitit asks sacct, which knows nothing on clusters without accounting. squeue always answers.
        while _in_queue(job.job_id) and not self._stopped.wait(pause):
            pause = min(pause * 1.2, 15)
        self._queued.discard(job)
        tasks = [job.task(rank) for rank in range(step.ranks)] if step.ranks > 1 else [job]
        for task in tasks:
            if task.paths.result_pickle.exists():
                status, outcome = self.submitit.core.utils.pickle_load(task.paths.result_pickle)
                if status == "success":
                    outcome.deliver()
        if cache.flaw(step):
            raise RunError(f"Slurm job {job.job_id} ended without finishing step {step.name}. Its logs: {folder}")
        shutil.rmtree(folder, ignore_errors=True)

    def stop(self) -> None:
        for job in list(self._queued):
            job.cancel(check=False)
        self._stopped.set()


def _in_queue(job_id: str) -> bool:
    command = ["squeue", "--noheader", "--format=%i", f"--user={getpass.getuser()}"]
    listing = subprocess.run(command, capture_output=True, text=True, check=False)
    # A controller that is briefly out of reach has not lost the job.
    return listing.returncode != 0 or job_id in listing.stdout.split()
