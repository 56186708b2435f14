"""The two shapes of network that a runtime must run."""

import numpy as np
import torch
from torch import Tensor, nn

from gazeflow.runtimes.engines import Deployable


class _Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convolution, self.head = nn.Conv2d(3, 4, 3), nn.Linear(8, 4)

    def forward(self, pixels: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
        """uint8 (B, 8, 8, 3) and (B, 4) to (B,) and (B, 4)."""
        features = self.convolution(pixels.permute(0, 3, 1, 2).to(other.dtype) / 128 - 1)
        mixed = self.head(torch.cat([features[:, :, 0, 0], other], 1))
        return mixed[:, 0], mixed


def _build() -> nn.Module:
    torch.manual_seed(0)
    return _Network().eval()


def batched_network() -> Deployable:
    rng = np.random.default_rng(0)
    pixels, pose = rng.integers(256, size=(8, 8, 8, 3), dtype=np.uint8), rng.random((8, 4), np.float32)
    return Deployable(_build, {"pixels": pixels, "pose": pose}, ["sigma", "gaze"], {}, batched=True)


def streaming_network() -> Deployable:
    example = {"frame": batched_network().example["pixels"][:1], "state": np.zeros((1, 4), np.float32)}
    return Deployable(_build, example, ["answer", "next_state"], {}, batched=False)
