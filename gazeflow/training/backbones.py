"""Image backbones from timm."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from gazeflow.errors import InputError, suggest
from gazeflow.training.local_weights import load_fully


def published_settings(model: str) -> Any:
    """timm's record of how the model's weights were trained."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import timm

    architecture = model.partition(".")[0]
    if not timm.is_model(architecture):
        raise InputError(f"timm has no model '{architecture}'. {suggest(architecture, timm.list_models())[:200]}")
    try:
        return timm.models.get_pretrained_cfg(model) or timm.models.PretrainedCfg()
    except RuntimeError as error:
        raise InputError(f"Cannot load {model}: {error}") from None


def create_timm(
    model: str, pretrained: bool, weights: Path | None, size: int | tuple[int, int], **options: Any
) -> nn.Module:
    """The backbone without its classifier. Weights that cannot be loaded are an error, never a random start."""
    if published_settings(model).fixed_input_size:
        options["img_size"] = size
    import timm

    def create(**source: Any) -> nn.Module:
        return timm.create_model(model, pretrained=pretrained, num_classes=0, pretrained_cfg_overlay=source, **options)

    if pretrained and weights:
        return load_fully(create, weights, model)
    try:
        return create(file=file) if pretrained and (file := _downloaded(model)) else create()
    except Exception as error:
        raise InputError(
            f"Cannot load {model}: {type(error).__name__}: {str(error)[:300]}\n"
            "If its weights cannot be downloaded here, give a local .safetensors file as `weights`."
        ) from None


def _downloaded(model: str) -> str | None:
    """Weights already on disk, so that only the first use asks the hub anything."""
    import timm
    from huggingface_hub import try_to_load_from_cache

    config = timm.models.get_pretrained_cfg(model)
    found = config and config.hf_hub_id and try_to_load_from_cache(config.hf_hub_id, "model.safetensors")
    return found if isinstance(found, str) else None


class Normalise(nn.Module):
    """RGB pixels (B, H, W, 3) in 0..255 to normalised (B, 3, H, W), laid out channels last."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(mean), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(std), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        # Channels come first before the sums, since ONNX Runtime broadcasts slowly over a last axis of three.
        return (pixels.permute(0, 3, 1, 2).to(self.mean.dtype) - self.mean[:, None, None]) / self.std[:, None, None]
