"""The modules that the built-in students and uncertainty methods are made of."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from gazeflow.errors import InputError

_FLATTENED_WIDTH = 128


class FirstStages(nn.Module):
    def __init__(self, model: Any, stages: int) -> None:
        super().__init__()
        if not hasattr(model, "prune_intermediate_layers") or stages >= len(model.feature_info):
            raise InputError(f"student.stages: this model cannot be stopped after {stages} stages")
        self.model, self.indices = model, [stages]
        model.prune_intermediate_layers(self.indices)

    def forward(self, images: Tensor) -> Tensor:
        """(B, 3, H, W) to a map (B, C, H', W')."""
        return self.model.forward_intermediates(images, self.indices, stop_early=True, intermediates_only=True)[0]


def plain_stages(widths: Sequence[int]) -> nn.Sequential:
    def unit(before: int, after: int, stride: int) -> list[nn.Module]:
        return [nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU(inplace=True)]

    layers = unit(3, widths[0], 2)
    for before, after in pairwise(widths):
        layers += [*unit(before, after, 2), *unit(after, after, 1)]
    return nn.Sequential(*layers)


def flattened(body: nn.Module, image_size: tuple[int, int]) -> nn.Sequential:
    with torch.no_grad():
        cells = body.eval()(torch.zeros(1, 3, *image_size)).numel()
    width = _FLATTENED_WIDTH
    return nn.Sequential(body, nn.Flatten(), nn.Linear(cells, width, bias=False), nn.BatchNorm1d(width), nn.ReLU())


def standardised(pixels: Tensor) -> tuple[Tensor, Tensor]:
    """RGB (B, H, W, 3) in 0..255 to grey (B, 3, H, W) of mean 0 and contrast 1, and what was taken out, (B, 2)."""
    # A plane at a time, since ONNX Runtime is slow at anything along a last axis of three.
    red, green, blue = pixels.permute(0, 3, 1, 2).contiguous().unbind(1)
    grey = 0.299 * red + 0.587 * green + 0.114 * blue
    mean = grey.mean((1, 2), keepdim=True)
    contrast = (grey - mean).square().mean((1, 2), keepdim=True).sqrt() + 1
    image = ((grey - mean) / contrast)[:, None].expand(-1, 3, -1, -1)
    return image, torch.cat([mean / 128 - 1, contrast.log() - 3], 1)[..., 0]


def error_head(width: int, outputs: int = 1) -> nn.Sequential:
    """The paper's uncertainty head: features (B, width) to (B, outputs)."""
    layers: list[nn.Module] = []
    for before, after in ((width, 256), (256, 128)):
        layers += [nn.Linear(before, after), nn.BatchNorm1d(after), nn.ReLU(), nn.Dropout(0.3)]
    return nn.Sequential(*layers, nn.Linear(128, outputs))
