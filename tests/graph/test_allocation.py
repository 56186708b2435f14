import pytest

from gazeflow.graph.allocation import allocation
from gazeflow.graph.step import Step
from gazeflow.training.options import Compute
from tests.graph.toy import lookout

PLAIN, AUTO, CUDA = lookout("plain"), lookout("auto", Compute()), lookout("cuda", Compute(device="cuda"))
ON_FOUR = Step("train", "", trains=Compute(devices=4))
ON_CPUS = Step("train", "", trains=Compute(device="cpu", devices=4))
PARTITIONS = {"gpus_per_node": 1, "partition": "cards", "cpu_partition": "cores"}


@pytest.mark.parametrize(("step", "given", "asked"), [
    (ON_FOUR, {"gpus_per_node": "a100:1"}, {"gpus_per_node": "a100:4", "cpus_per_task": 8}),
    (AUTO, {"gpus_per_node": 4, "cpus_per_task": 3}, {"gpus_per_node": "1", "cpus_per_task": 3}),
    (AUTO, {}, {"cpus_per_task": 2}),
    (CUDA, {}, {"gpus_per_node": "1", "cpus_per_task": 8}),
    (CUDA, {"gres": "gpu:a100:1"}, {"gres": "gpu:a100:1", "cpus_per_task": 8}),
    (AUTO, {"gpus_per_task": 1, "cpus_per_gpu": 6}, {"gpus_per_task": 1, "cpus_per_gpu": 6}),
    (ON_CPUS, {"gpus_per_node": 1}, {"cpus_per_task": 2}),
    (PLAIN, {"gpus_per_task": 1, "cpus_per_gpu": 6, "mem_per_gpu": "9G"}, {"cpus_per_task": 2}),
    (PLAIN, {"gres": "gpu:1,scratch:9"}, {"gres": "scratch:9", "cpus_per_task": 2}),
    (PLAIN, PARTITIONS, {"partition": "cores", "cpus_per_task": 2}),
    (AUTO, PARTITIONS, {"partition": "cards", "gpus_per_node": "1", "cpus_per_task": 8}),
])  # fmt: skip
def test_a_job_asks_for_gpus_only_if_its_step_uses_them(step, given, asked):
    always = {"time": 1440, "job_name": step.name, "nodes": 1, "ntasks_per_node": step.ranks}
    assert allocation(step, given) == always | asked
