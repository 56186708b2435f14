"""The checks of optimisers, schedules, runtimes and stages pass their scaffolds, and each can fail."""

import itertools
import random

import pytest
import torch

from gazeflow.api import Engine, Optimiser, Runtime, Schedule, Stage
from gazeflow.plugin.registry import registry
from gazeflow.runtimes.builtin import Float32
from gazeflow.testing import check_behaviour
from tests.training.scaffolds import plugin_file


@pytest.mark.parametrize("contract", [Optimiser, Schedule, Runtime, Stage])
def test_the_scaffolds_pass(contract):
    registry().use_files([plugin_file(contract.kind)])
    check_behaviour(contract.model_validate(f"my_{contract.kind}"))


class Forgetful(torch.optim.SGD):
    def load_state_dict(self, state):
        pass


class Deaf(torch.optim.SGD):
    def step(self):
        for group in self.param_groups:
            group["lr"] = 0.01
        super().step()


@pytest.mark.parametrize(("make", "cause"), [
    (lambda groups: None, "must return a torch optimiser"),
    (lambda groups: torch.optim.SGD(groups, maximize=True), "does not lower"),
    (Deaf, "read each group's `lr`"),
    (lambda groups: Forgetful(groups, momentum=0.9), "does not resume"),
    (lambda groups: torch.optim.SGD([group | {"odd": {1}} for group in groups]), "cannot be checkpointed"),
])  # fmt: skip
def test_a_faulty_optimiser(make, cause):
    class Faulty(Optimiser):
        name = "faulty"

        def build(self, groups, lr, fused):
            return make(groups)

    with pytest.raises(AssertionError, match=cause):
        check_behaviour(Faulty())


@pytest.mark.parametrize(("curve", "cause"), [
    (lambda step, calls: 1 - step / 50, "from 0 up"),
    (lambda step, calls: float("nan"), "from 0 up"),
    (lambda step, calls: 0.99 ** next(calls), "arguments alone"),
    (lambda step, calls: 0, "nothing would be learnt"),
])  # fmt: skip
def test_a_faulty_schedule(curve, cause):
    calls = itertools.count()

    class Faulty(Schedule):
        name = "faulty"

        def factor(self, step, steps, steps_per_epoch):
            return curve(step, calls)

    with pytest.raises(AssertionError, match=cause):
        check_behaviour(Faulty())


@pytest.mark.parametrize(("run", "cause"), [
    (lambda exact, pixels, other: exact(pixels[..., ::-1], other), "on a batch"),
    (lambda exact, pixels, other: exact(pixels[:1], other[:1]), "on a batch.*by inf"),
    (lambda exact, pixels, other: exact(pixels, other * (not torch.is_tensor(other))), "on a stream"),
], ids=["bgr", "one row", "no state"])  # fmt: skip
def test_a_faulty_runtime(run, cause):
    class Faulty(Runtime):
        name = "faulty"

        def start(self, path, deployable, device):
            class Started(Engine):
                def __call__(self, *inputs):
                    return run(Float32().start(path, deployable, device), *inputs)

            return Started()

    with pytest.raises(AssertionError, match=cause):
        check_behaviour(Faulty())


def setting(sample, **values):
    sample.values.update(values)
    return [sample]


@pytest.mark.parametrize(("work", "cause"), [
    (lambda sample: [] if sample.values["blink"] else setting(sample, speed=1.0), "lost, repeated or reordered"),
    (lambda sample: setting(sample, speed=1.0) * 2, "lost, repeated or reordered"),
    (lambda sample: setting(sample, speed=1.0) if sample.time_s is not None else [sample], "did not set"),
    (lambda sample: setting(sample, speed="fast"), "declared as float"),
    (lambda sample: setting(sample, speed=1.0, extra=1), "declare those it adds.*extra"),
    (lambda sample: setting(sample, speed=random.random()), "different results"),
])  # fmt: skip
def test_a_faulty_stage(work, cause):
    class Faulty(Stage):
        name = "faulty"
        columns = {"speed": float}

        def step(self, sample, state):
            return work(sample)

    with pytest.raises(AssertionError, match=cause):
        check_behaviour(Faulty())
