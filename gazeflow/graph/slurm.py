"""Runs each step as a Slurm job, through submitit, over a cache that all nodes share."""

import getpass
import os
import re
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gazeflow.errors import InputError, RunError
from gazeflow.graph.allocation import allocation, gets_gpus
from gazeflow.graph.cache import Cache
from gazeflow.graph.step import Step
from gazeflow.graph.worker import Job, Outcome

_MAX_REQUEUES = 20
_FILE_SYSTEM_SECONDS = 60
"""How long NFS may, by default, go on believing that a file is missing."""
# Set by the allocation or the torchrun that this process runs in. Those that find the cluster or name an account stay.
_INHERITED = re.compile(
    r"SLURM_(?!CONF|CLUSTERS|JWT|ACCOUNT).*|SLURMD_.*|SRUN_.*|MASTER_(ADDR|PORT)|(LOCAL_)?(RANK|WORLD_SIZE)"
)


class _Requeueable:
    def __init__(self, job: Job) -> None:
        self.job = job

    def __call__(self) -> Outcome:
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
        self.parameters = parameters
        self._stopped = threading.Event()
        self._queued: set[Any] = set()

    def needs_worker(self, step: Step) -> bool:
        return True

    def describe(self, wanted: str) -> str:
        return "Slurm jobs with GPUs" if gets_gpus(wanted, self.parameters) else "Slurm jobs that ask for no GPU"

    def build(self, step: Step, cache: Cache) -> None:
        (cache.root / "slurm").mkdir(parents=True, exist_ok=True)
        # Private and new for each job, because submitit passes the job and its answer as pickles.
        folder = Path(tempfile.mkdtemp(prefix=f"{step.name}-", dir=cache.root / "slurm"))
        executor = self.submitit.SlurmExecutor(folder, max_num_timeout=_MAX_REQUEUES)
        # submitit's own `clean_env` edits `os.environ` under the other threads, and drops SLURM_CONF too.
        executor._make_submission_command = _clean_sbatch
        try:
            executor.update_parameters(**allocation(step, self.parameters))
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
        deadline = time.monotonic() + _FILE_SYSTEM_SECONDS
        self._appears(lambda: all(task.paths.result_pickle.exists() for task in tasks), folder, deadline)
        for task in tasks:
            if task.paths.result_pickle.exists():
                status, outcome = self.submitit.core.utils.pickle_load(task.paths.result_pickle)
                if status == "success":
                    outcome.deliver()
        if not self._appears(lambda: cache.flaw(step) is None, cache.folder(step).parent, deadline):
            raise RunError(f"Slurm job {job.job_id} ended without finishing step {step.name}. Its logs: {folder}")
        shutil.rmtree(folder, ignore_errors=True)

    def _appears(self, seen: Callable[[], bool], folder: Path, deadline: float) -> bool:
        """Wait until this machine sees what a node wrote into `folder`."""
        while not seen():
            if time.monotonic() > deadline or self._stopped.wait(1):
                return False
            # Changing a folder makes NFS forget what it knew of it.
            with suppress(OSError):
                os.utime(folder)
        return True

    def stop(self) -> None:
        for job in list(self._queued):
            job.cancel(check=False)
        self._stopped.set()


def _clean_sbatch(script: Path) -> list[str]:
    return ["env", *(f"-u{name}" for name in os.environ if _INHERITED.fullmatch(name)), "sbatch", str(script)]


def _in_queue(job_id: str) -> bool:
    # A hidden partition, or a filter such as SQUEUE_PARTITION, would make a running job look finished.
    command = ["squeue", "--all", "--noheader", "--format=%i", f"--user={getpass.getuser()}"]
    unfiltered = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    listing = subprocess.run(command, env=unfiltered, capture_output=True, text=True, check=False)
    # A controller that is briefly out of reach has not lost the job.
    return listing.returncode != 0 or job_id in listing.stdout.split()
