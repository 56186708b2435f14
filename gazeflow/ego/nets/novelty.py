"""How far a frame's frozen features lie from those of the training frames."""

from pathlib import Path

import torch
from torch import Tensor, nn

from gazeflow.ego.familiar import CEILING, NOVELTY
from gazeflow.training.checkpoint import load_weights
from gazeflow.training.novelty import Novelty, familiar_up_to


def pooled(tokens: Tensor) -> Tensor:
    """(B, N, C) to (B, 2C): the global token and the mean patch."""
    return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)


class FrameNovelty(nn.Module):
    """In units of the limit, so that a frame is familiar up to 1."""

    limit: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.distance = Novelty(2 * features)
        self.register_buffer("limit", torch.ones(1))

    @classmethod
    def stored(cls, folder: Path, features: int) -> "FrameNovelty | None":
        if not (folder / NOVELTY).exists():
            return None
        module = cls(features)
        load_weights(module, folder / NOVELTY)
        return module

    def fit(self, training: Tensor, validation: Tensor) -> None:
        """Both are `pooled`."""
        self.distance.fit(training)
        self.limit.fill_(max(familiar_up_to(self.distance(validation).numpy()), 1e-6))

    def forward(self, tokens: Tensor) -> Tensor:
        """(B, N, C) to (B,)."""
        return (self.distance(pooled(tokens)) / self.limit).clamp(max=CEILING)
