"""What a step's Slurm job asks for."""

from collections.abc import Mapping
from typing import Any

from gazeflow.graph.step import Step
from gazeflow.training.options import CUDA_DEVICES

_MINUTES = 24 * 60
_CPUS = 2
_CPUS_WITH_A_GPU = 8
"""As many as the threads that load a training's batches."""
_GPU_COUNTS = ("gpus_per_node", "gpus_per_task", "num_gpus")
_PER_GPU = ("cpus_per_gpu", "mem_per_gpu")


def allocation(step: Step, given: Mapping[str, Any]) -> dict[str, Any]:
    """submitit's parameters for this step, from those that the user gave for all steps."""
    nodes, devices = (step.trains.nodes, step.trains.devices) if step.trains else (1, 1)
    parameters = dict(given)
    cpu_partition = parameters.pop("cpu_partition", None)
    if gets_gpus(step.device, given):
        if "gpus_per_node" in given or not _asks_for_gpus(given):
            # The type, as in `a100:1`, is the user's. The count is the step's.
            kind, colon, _ = str(given.get("gpus_per_node", "")).rpartition(":")
            parameters["gpus_per_node"] = f"{kind}{colon}{devices}"
        if "cpus_per_gpu" not in given:
            parameters.setdefault("cpus_per_task", _CPUS_WITH_A_GPU)
    else:
        parameters = {"cpus_per_task": _CPUS} | _without_gpus(parameters)
        if cpu_partition:
            parameters["partition"] = cpu_partition
    return {"time": _MINUTES, **parameters, "job_name": step.name, "nodes": nodes, "ntasks_per_node": devices}


def gets_gpus(device: str, given: Mapping[str, Any]) -> bool:
    return device == "cuda" or (device in CUDA_DEVICES and _asks_for_gpus(given))


def _asks_for_gpus(given: Mapping[str, Any]) -> bool:
    return any(given.get(key) for key in _GPU_COUNTS) or any(map(_is_gpu, _resources(given)))


def _without_gpus(given: Mapping[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in given.items() if key not in (*_GPU_COUNTS, *_PER_GPU, "gres")}
    if others := [resource for resource in _resources(given) if not _is_gpu(resource)]:
        kept["gres"] = ",".join(others)
    return kept


def _resources(given: Mapping[str, Any]) -> list[str]:
    """Slurm's generic resources, such as `gpu:a100:1` and `scratch:100`."""
    return str(given["gres"]).split(",") if given.get("gres") else []


def _is_gpu(resource: str) -> bool:
    return resource.partition(":")[0] == "gpu"
