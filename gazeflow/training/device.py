"""Chooses the device and the precision."""

from contextlib import AbstractContextManager
from typing import Any

import torch

from gazeflow.errors import InputError
from gazeflow.training.options import Compute


def choose_device(wanted: str = "auto") -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    # cuDNN would otherwise round float32 convolutions to 10 bits, differently for each batch size.
    torch.backends.cudnn.allow_tf32 = False
    if wanted == "auto":
        return torch.device(next(name for name, found in present.items() if found))
    if not present[wanted]:
        raise InputError(f"compute.device is {wanted}, and this machine has no such device")
    return torch.device(wanted)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def choose_precision(compute: Compute, device: torch.device) -> torch.dtype:
    if compute.precision == "float16" and device.type == "cpu":
        raise InputError("compute.precision float16 needs a GPU. On a CPU use bfloat16 or float32.")
    if compute.precision != "auto":
        return getattr(torch, compute.precision)
    if has_bfloat16(device):
        return torch.bfloat16
    return torch.float16 if device.type == "cuda" else torch.float32


def autocast(device: torch.device, precision: torch.dtype) -> AbstractContextManager[Any]:
    mixed = precision != torch.float32
    return torch.autocast(device.type, precision if mixed else None, enabled=mixed)


def describe(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
