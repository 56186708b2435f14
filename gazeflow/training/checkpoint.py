"""Weights and resumable training state, as safetensors."""

import hashlib
import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, load_file, save, save_file
from torch import nn

from gazeflow.errors import InputError


def _portable(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}


def save_weights(module: nn.Module, path: Path) -> None:
    save_file(_portable(module.state_dict()), path)


def load_weights(module: nn.Module, path: Path) -> None:
    try:
        module.load_state_dict(load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise InputError(f"{path}: these weights are missing, damaged or for another network: {error}") from None


def save_checkpoint(
    folder: Path, module: nn.Module, optimizer: torch.optim.Optimizer, progress: dict[str, Any]
) -> None:
    tensors = {f"module/{name}": tensor for name, tensor in module.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": tensor for name, tensor in state.items()}
    tensors["progress"] = torch.frombuffer(bytearray(json.dumps(progress).encode()), dtype=torch.uint8)
    content = save(_portable(tensors))
    folder.mkdir(parents=True, exist_ok=True)
    # Named by its checksum, so a file cut short by a kill or a full disk is never trusted.
    path = folder / f"{progress['step']:012d}-{hashlib.sha256(content).hexdigest()}.safetensors"
    path.write_bytes(content)
    for older in folder.iterdir():
        if older != path:
            older.unlink()


def load_checkpoint(folder: Path, module: nn.Module, optimizer: torch.optim.Optimizer) -> dict[str, Any] | None:
    """Restore the newest whole checkpoint, and return its progress."""
    for path in sorted(folder.glob("*.safetensors"), reverse=True):
        content = path.read_bytes()
        if hashlib.sha256(content).hexdigest() != path.stem.partition("-")[2]:
            continue
        tensors = load(content)
        progress = json.loads(tensors.pop("progress").numpy().tobytes())
        weights: dict[str, torch.Tensor] = {}
        moments: dict[int, dict[str, torch.Tensor]] = {}
        for key, tensor in tensors.items():
            owner, _, name = key.partition("/")
            if owner == "module":
                weights[name] = tensor
            else:
                index, _, name = name.partition("/")
                moments.setdefault(int(index), {})[name] = tensor
        module.load_state_dict(weights)
        optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})
        for parameter, state in optimizer.state.items():
            # The fused optimiser walks raw memory, so its moments must be laid out as their parameter is.
            for name in ("exp_avg", "exp_avg_sq"):
                state[name] = torch.empty_like(parameter).copy_(state[name])
        return progress
    return None
