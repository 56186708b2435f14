"""The one training loop.

A step's batch and randomness depend only on the seed and the step's number. So training can resume at any step,
and any number of ranks sees the same global batch.
"""

import json
import logging
import math
import os
import time
import warnings
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import LightningEnvironment, SLURMEnvironment
from lightning_fabric.strategies import DDPStrategy
from timm.layers import convert_sync_batchnorm

from gazeflow import progress
from gazeflow.errors import InputError, RunError
from gazeflow.plugin.registry import registry
from gazeflow.threads import cores, ordered_map
from gazeflow.training.checkpoint import load_checkpoint, save_checkpoint
from gazeflow.training.device import choose_device, choose_precision, describe
from gazeflow.training.options import RESUME_SUFFIX, Compute, Train
from gazeflow.training.task import Task, Term

_PRECISIONS: dict[torch.dtype, Any] = {
    torch.float32: "32-true",
    torch.bfloat16: "bf16-mixed",
    torch.float16: "16-mixed",
}
_GPU_STEPS_BETWEEN_READS = 50


def fit(task: Task, train: Train, compute: Compute, seed: int, out: Path) -> dict[str, Any] | None:
    """Train `task` in place and write `history.json` to `out`.

    Returns facts for the provenance record on the rank that is to save the results, and None on the others.
    """
    if train.epochs == 0:
        fabric, precision = _launch(compute)
        return _finish(fabric, precision, [], out)
    trainer = Trainer(task, train, compute, seed)
    fabric, resume = trainer.fabric, out.with_suffix(RESUME_SUFFIX)
    state = trainer.restore(resume)
    totals = {name: torch.tensor(pair, device=fabric.device) for name, pair in state["totals"].items()}
    read_every = 1 if fabric.device.type == "cpu" else _GPU_STEPS_BETWEEN_READS
    saved, note = time.monotonic(), ""
    with progress.bar("training", trainer.steps, state["step"]) as advance:
        for step, batch in trainer.batches(state["step"]):
            for name, pair in trainer.step(step, batch).items():
                totals[name] = totals[name] + pair if name in totals else pair
            epoch, left = divmod(step + 1, trainer.steps_per_epoch)
            if left == 0 or step % read_every == 0:
                means = _finite_means(totals, step)
                note = " ".join(f"{name} {value:.3g}" for name, value in means.items())
                if left == 0:
                    totals = {}
                    if fabric.is_global_zero:
                        state["history"].append(means | trainer.validate())
                        registry().emit("epoch_finished", out.stem, state["history"][-1], epoch)
                due = time.monotonic() - saved >= compute.checkpoint_seconds
                if due and fabric.is_global_zero and step + 1 < trainer.steps:
                    state |= {"step": step + 1, "totals": {name: pair.tolist() for name, pair in totals.items()}}
                    trainer.save(resume, state)
                    saved = time.monotonic()
            advance(note)
    return _finish(fabric, trainer.precision, state["history"], out)


def _finish(fabric: Fabric, precision: str, history: list[dict[str, float]], out: Path) -> dict[str, Any] | None:
    fabric.barrier()
    if not fabric.is_global_zero:
        return None
    (out / "history.json").write_text(json.dumps(history))
    return {"device": describe(fabric.device), "precision": precision, "ranks": fabric.world_size}


def _finite_means(totals: dict[str, torch.Tensor], step: int) -> dict[str, float]:
    means = {name: float(total / count.clamp(min=1)) for name, (total, count) in totals.items()}
    for name, mean in means.items():
        if not math.isfinite(mean):
            raise RunError(
                f"The {name} loss became {mean} by training step {step + 1}. Lower `train.lr`, set "
                "`train.clip_norm`, or set `compute.precision: float32`."
            )
    return means


class Trainer:
    """A task on its devices, with its optimiser and schedule."""

    def __init__(self, task: Task, train: Train, compute: Compute, seed: int) -> None:
        self.task, self.train, self.seed = task, train, seed
        self.fabric, self.precision = _launch(compute)
        self.batch_size = min(train.batch_size, task.samples)
        if self.batch_size < task.smallest_batch * self.fabric.world_size:
            raise InputError(
                f"A batch holds {self.batch_size} samples, and each of {self.fabric.world_size} devices needs "
                f"{task.smallest_batch}. Raise `train.batch_size`, or give more training data."
            )
        self.steps_per_epoch = task.samples // self.batch_size
        self.steps = self.steps_per_epoch * train.epochs
        task.to(self.fabric.device).train()
        if self.fabric.device.type == "cuda" and self.fabric.world_size > 1:
            # torch's own conversion drops the activation that many timm backbones keep inside their norm layers.
            convert_sync_batchnorm(task)
        self.raw_optimizer = _optimizer(task, train, fused=self.fabric.device.type != "mps" and not self._scaler)
        compiled: Any = torch.compile(task) if compute.compile else task
        self.module, self.optimizer = self.fabric.setup(compiled, self.raw_optimizer)

    @property
    def _scaler(self) -> Any:
        return getattr(self.fabric.strategy.precision, "scaler", None)

    def batches(self, first_step: int = 0) -> Iterator[tuple[int, SimpleNamespace]]:
        """This rank's share of each step's batch, loaded ahead on threads."""
        device = self.fabric.device

        @lru_cache(maxsize=2)
        def order(epoch: int) -> np.ndarray:
            return np.random.default_rng([self.seed, epoch]).permutation(self.task.samples)

        def load(step: int) -> dict[str, torch.Tensor]:
            epoch, position = divmod(step, self.steps_per_epoch)
            indices = order(epoch)[position * self.batch_size :][: self.batch_size]
            mine = np.array_split(indices, self.fabric.world_size)[self.fabric.global_rank]
            samples = [self.task.sample(int(i), np.random.default_rng([self.seed, epoch, i, 1])) for i in mine]
            batch = {name: torch.from_numpy(np.stack([each[name] for each in samples])) for name in samples[0]}
            return {name: tensor.pin_memory() for name, tensor in batch.items()} if device.type == "cuda" else batch

        steps = range(first_step, self.steps)
        loaded = ordered_map(load, steps, threads=1 if device.type == "cpu" else min(cores(), 8))
        for step, batch in zip(steps, loaded, strict=True):
            # Not a dict: Fabric would cast every float in one, labels included, to half precision.
            moved = {name: tensor.to(device, non_blocking=device.type == "cuda") for name, tensor in batch.items()}
            yield step, SimpleNamespace(**moved)

    def backward(self, batch: SimpleNamespace) -> dict[str, torch.Tensor]:
        """Accumulate the global batch's gradient. Returns each term's sum and count over all ranks."""
        terms: dict[str, Term] = self.module(batch)
        pairs: Any = torch.stack([torch.stack([t.total.detach().float(), t.size.float()]) for t in terms.values()])
        if self.fabric.world_size > 1:
            pairs = self.fabric.all_reduce(pairs, reduce_op="sum")
        shares = [t.weight * t.total / pair[1].clamp(min=1) for t, pair in zip(terms.values(), pairs, strict=True)]
        # DDP averages over ranks, and these shares are to be summed.
        self.fabric.backward(torch.stack(shares).sum() * self.fabric.world_size)
        return dict(zip(terms, pairs, strict=True))

    def step(self, step: int, batch: SimpleNamespace) -> dict[str, torch.Tensor]:
        torch.manual_seed(int(np.random.SeedSequence([self.seed, step, self.fabric.global_rank]).generate_state(1)[0]))
        for group in self.raw_optimizer.param_groups:
            group["lr"] = self.train.lr * group["scale"] * self._schedule(step)
        self.optimizer.zero_grad()
        pairs = self.backward(batch)
        if self.train.clip_norm:
            self.fabric.clip_gradients(
                self.module, self.optimizer, max_norm=self.train.clip_norm, error_if_nonfinite=False
            )
        self.optimizer.step()
        return pairs

    def _schedule(self, step: int) -> float:
        warmup = min(round(self.train.warmup_epochs * self.steps_per_epoch), self.steps // 2)
        if step < warmup:
            return (step + 1) / warmup
        return 0.5 * (1 + math.cos(math.pi * (step - warmup) / (self.steps - warmup)))

    def validate(self) -> dict[str, float]:
        self.task.eval()
        with torch.no_grad(), self.fabric.autocast():
            figures = self.task.validate()
        self.task.train()
        return figures

    def save(self, folder: Path, state: dict[str, Any]) -> None:
        scaler = self._scaler.state_dict() if self._scaler else None
        save_checkpoint(folder, self.task, self.raw_optimizer, state | {"scaler": scaler})

    def restore(self, folder: Path) -> dict[str, Any]:
        self.fabric.barrier()
        state = load_checkpoint(folder, self.task, self.raw_optimizer)
        self.fabric.barrier()
        if state is None:
            return {"step": 0, "totals": {}, "history": []}
        if self._scaler and state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])
        progress.say(f"  resuming at training step {state['step']} of {self.steps}")
        return state


def _launch(compute: Compute) -> tuple[Fabric, str]:
    device = choose_device(compute.device)
    precision = choose_precision(compute, device)
    distributed = compute.devices * compute.nodes > 1
    # Our own workers carry LOCAL_RANK. Left alone, Fabric would take any Slurm allocation for its launcher.
    under_slurm = distributed and "LOCAL_RANK" not in os.environ
    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*srun.*")
        fabric = Fabric(
            accelerator=device.type,
            devices=compute.devices,
            num_nodes=compute.nodes,
            precision=_PRECISIONS[precision],
            # A head that no term uses, as in an ablation, would otherwise stall DDP.
            strategy=DDPStrategy(find_unused_parameters=True) if distributed else "auto",
            plugins=[SLURMEnvironment(auto_requeue=False) if under_slurm else LightningEnvironment()],
        )
    fabric.launch()
    return fabric, str(precision).removeprefix("torch.")


def _optimizer(task: Task, train: Train, fused: bool) -> torch.optim.AdamW:
    groups: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
    for name, parameter in task.named_parameters():
        if parameter.requires_grad:
            decay = train.weight_decay if parameter.ndim > 1 else 0.0
            groups.setdefault((task.lr_scale(name), decay), []).append(parameter)
    settings = [{"params": params, "scale": scale, "weight_decay": decay} for (scale, decay), params in groups.items()]
    return torch.optim.AdamW(settings, lr=train.lr, fused=fused)
