"""A task that trains in milliseconds. Run as a module, it is one rank of a job that uses every option."""

import os
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

from gazeflow.training.loop import fit
from gazeflow.training.options import Compute, Train
from gazeflow.training.task import Task, masked_term


class Interrupted(Exception):
    pass


class Toy(Task):
    """Its two terms count different samples. `noisy` adds batch norm and dropout."""

    samples = 24

    def __init__(self, noisy=True, passes=None, curve=None):
        super().__init__()
        torch.manual_seed(0)
        middle = [nn.BatchNorm2d(4), nn.Dropout(0.2)] if noisy else []
        self.network = nn.Sequential(nn.Conv2d(2, 4, 2, bias=False), *middle, nn.Tanh(), nn.Flatten(), nn.Linear(16, 2))
        self.network.to(memory_format=torch.channels_last)
        self.passes, self.curve, self.validated = passes, curve, []
        self.register_buffer("seen", torch.tensor(0))

    def sample(self, index, rng):
        return {"x": rng.standard_normal((2, 3, 3), np.float32), "labelled": np.array(index % 3 == 0)}

    def forward(self, batch):
        if self.passes == 0:
            raise Interrupted
        self.passes = self.passes and self.passes - 1
        self.seen += len(batch.x)
        first, second = (self.network(batch.x) - batch.x[:, :, 0, 0]).square().unbind(1)
        return {"first": masked_term(first, batch.labelled), "second": masked_term(second, second > 0.1, 0.5)}

    def validate(self):
        """`curve` has a figure for each number of epochs done."""
        self.validated.append(weights(self))
        if self.curve is None:
            return {}
        epochs = int(self.seen) * int(os.environ.get("WORLD_SIZE", 1)) // self.samples
        return {"error": self.curve[epochs], "accuracy": -epochs}


def weights(module):
    return {name: tensor.clone() for name, tensor in module.state_dict().items()}


def train(task, out, devices=1, **options):
    out = Path(out)
    out.mkdir(exist_ok=True)
    compute = Compute(device="cpu", precision="float32", checkpoint_seconds=0, devices=devices)
    return fit(task, Train(**{"epochs": 3, "batch_size": 12, "lr": 0.02} | options), compute, 0, out)


CURVE = [9, 5, 3, 4, 3, 2, 1, 1, 1]
EVERYTHING = {"epochs": 8, "optimiser": "sgd", "accumulate": 2, "average": 0.8, "patience": 2}


def interrupted_and_resumed(out, devices=1):
    try:
        train(Toy(noisy=False, passes=21, curve=CURVE), out, devices, **EVERYTHING)
    except Interrupted:
        task = Toy(noisy=False, curve=CURVE)
        train(task, out, devices, **EVERYTHING)
        return weights(task)


if __name__ == "__main__":
    torch.save(interrupted_and_resumed("shared", devices=2), sys.argv[1])
