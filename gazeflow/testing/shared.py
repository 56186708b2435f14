"""The checks of the kinds that belong to no one recipe."""

import math
import tempfile
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from gazeflow import api
from gazeflow.predict.stages import FORGET_AFTER_S, Pipeline
from gazeflow.testing.exercise import exercise, require

_RUNTIME_TOLERANCE = 0.05
"""Enough for 8 bits, on outputs of about 1."""
_COLUMN_TYPES: dict[type, Any] = {bool: bool | np.bool_, int: Integral, float: Real, str: str}


@exercise.register
def _(recipe: api.Recipe) -> Any:
    plan = recipe.plan(recipe.spec_class()(recipe=recipe))
    require(isinstance(plan, api.Plan), "`plan` must return a Plan")
    return plan.results.key


@exercise.register
def _(optimiser: api.Optimiser) -> Any:
    losses = _descend(optimiser, lr=0.01)
    require(losses[-1] < losses[0], f"the optimiser does not lower a simple loss: {losses[0]:.3g} to {losses[-1]:.3g}")
    require(_descend(optimiser, lr=0.002) != losses, "the optimiser must read each group's `lr` at every step")
    require(
        _descend(optimiser, lr=0.01, resume_at=7) == losses,
        "the optimiser does not resume exactly. All that it remembers must be in its `state_dict`.",
    )
    return losses


def _descend(optimiser: api.Optimiser, lr: float, resume_at: int | None = None) -> list[float]:
    """The loss at each step of fitting a linear layer."""
    import torch

    from gazeflow.training.checkpoint import Unstorable, load_checkpoint, save_checkpoint

    torch.manual_seed(0)
    layer, inputs, losses = torch.nn.Linear(4, 3), torch.randn(16, 4), []

    def build() -> torch.optim.Optimizer:
        groups = [{"params": [each], "weight_decay": 1e-5} for each in layer.parameters()]
        built = optimiser.build(groups, 0.01, fused=True)
        require(isinstance(built, torch.optim.Optimizer), "`build` must return a torch optimiser")
        return built

    built = build()
    for step in range(20):
        if step == resume_at:
            with tempfile.TemporaryDirectory() as scratch:
                try:
                    save_checkpoint(Path(scratch), step, built.state_dict())
                except Unstorable as error:
                    raise AssertionError(f"the optimiser cannot be checkpointed: {error}") from None
                built = build()
                built.load_state_dict(load_checkpoint(Path(scratch)) or {})
        for group in built.param_groups:
            group["lr"] = lr
        built.zero_grad()
        loss = (layer(inputs) - inputs[:, :3]).square().mean()
        loss.backward()
        built.step()
        losses.append(loss.item())
    return losses


@exercise.register
def _(schedule: api.Schedule) -> Any:
    curves = []
    for steps, steps_per_epoch in ((95, 10), (3, 1), (1, 1)):
        curve = [schedule.factor(step, steps, steps_per_epoch) for step in range(steps)]
        require(
            all(isinstance(factor, Real) and 0 <= float(factor) < math.inf for factor in curve),
            f"every factor must be a finite number from 0 up, and over {steps} steps one is not",
        )
        backwards = [schedule.factor(step, steps, steps_per_epoch) for step in reversed(range(steps))]
        require(curve == backwards[::-1], "a factor must depend on its arguments alone, so that training can resume")
        curves.append(curve)
    require(any(curves[0]), "every factor is 0, so nothing would be learnt")
    return curves


@exercise.register
def _(runtime: api.Runtime) -> Any:
    from gazeflow.runtimes.builtin import Float32
    from gazeflow.runtimes.export import largest_difference
    from gazeflow.testing.networks import batched_network, streaming_network
    from gazeflow.training.device import choose_device

    device, differences = choose_device().type if runtime.accelerated else "cpu", []
    for what, network in {"a batch of two inputs": batched_network(), "a stream": streaming_network()}.items():
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch) / (runtime.name + runtime.suffix)
            runtime.prepare(path, network, [network.example] if runtime.needs_examples else [])
            require(set(Path(scratch).iterdir()) <= {path}, "`prepare` must write nothing but its `path`")
            engine = runtime.start(path, network, device)
        require(callable(engine) and hasattr(engine, "numpy"), "`start` must return an Engine")
        differences.append(largest_difference((engine, Float32().start(path, network, "cpu")), network))
        require(differences[-1] <= _RUNTIME_TOLERANCE, f"on {what}, it differs from float32 by {differences[-1]:.2g}")
    return differences


@exercise.register
def _(stage: api.Stage) -> Any:
    """On two tracks of a video, with a gap that ends them, and then on a still image."""
    rng, pipeline, samples = np.random.default_rng(0), Pipeline([stage]), []
    times: list[float | None] = [frame / 30 + 2 * FORGET_AFTER_S * (frame >= 45) for frame in range(60)]
    for frame, time_s in enumerate([*times, None]):
        if time_s is None:
            pipeline.finish()
        arrived = [api.Sample(_row(stage, frame, track, rng), time_s, track) for track in range(2)]
        pipeline.push(arrived, time_s)
        samples += arrived
    for sample in samples:
        undeclared = sample.values.keys() ^ {*_row(stage, 0, 0, rng), *stage.columns}
        require(not undeclared, f"the stage must keep every column and declare those it adds: {sorted(undeclared)}")
        for name, declared in stage.columns.items():
            require(declared in _COLUMN_TYPES, f"the column '{name}' must be declared as bool, int, float or str")
            value = sample.values[name]
            require(
                value is None or isinstance(value, _COLUMN_TYPES[declared]),
                f"the column '{name}' is declared as {declared.__name__}, and holds {value!r}",
            )
    return [sample.values for sample in samples]


def _row(stage: api.Stage, frame: int, track: int, rng: np.random.Generator) -> dict[str, Any]:
    """The columns of both recipes, for gaze that rests, jumps, and is lost in a blink."""
    target, blink = (frame // 15 + track) % 3 - 1, frame in (20, 21, 22)
    pitch, yaw = (np.array([5, 15]) * target + rng.normal(0, 0.3, 2)).tolist()
    error = rng.uniform(3, 8) + 15 * blink
    face = {
        "face_found": True, "pitch": pitch, "yaw": yaw, "uncertainty": error, "expected_error": error,
        "cone": 1.7 * error, "rejected": blink, "head_pitch": pitch / 2, "head_yaw": yaw / 2, "head_roll": 1.0,
        "eye_openness": 0.05 if blink else 0.3, "blink": blink, "familiar": True,
    }  # fmt: skip
    ego = {"x": 0.5 - yaw / 60, "y": 0.5 - pitch / 60, "confidence": 2 / error, "reason": None}
    return {name: rng.random() for name in stage.reads} | face | ego
