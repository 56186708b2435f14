"""Saves the first batch's gradients. Run as each rank of a job, or alone."""

import os
import sys

import numpy as np
import torch

from gazeflow.ego.nets.decoder import Decoder
from gazeflow.ego.nets.task import EgoTask, padded_window
from gazeflow.ego.spec import EgoSpec
from gazeflow.training.loop import Trainer
from gazeflow.training.options import Compute, Train
from tests import tiny


def window(index, rng):
    scored = np.arange(6) < [0, 1, 4, 4, 2][index]
    return padded_window(rng.standard_normal((6, 10, 8), np.float32), rng.random((6, 2)), scored, 4, 2)


def main(path):
    torch.manual_seed(0)
    spec = EgoSpec.model_validate(tiny.ego())
    task = EgoTask(Decoder(spec.architecture, 8, 3), spec.loss, 5, window)
    compute = Compute(device="cpu", precision="float32", devices=int(os.environ.get("WORLD_SIZE", 1)))
    trainer = Trainer(task, Train(batch_size=5), compute, seed=0)
    _, batch = next(trainer.batches())
    trainer.backward(batch)
    torch.save({"valid": batch.scored.sum(), "gradients": [parameter.grad for parameter in task.parameters()]}, path)


if __name__ == "__main__":
    main(sys.argv[1])
