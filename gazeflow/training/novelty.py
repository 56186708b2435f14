"""How far features lie from those of the training data."""

import numpy as np
import torch
from torch import Tensor, nn

_SHRINKAGE = 0.05
_MARGIN = 1.15


class Novelty(nn.Module):
    """The Mahalanobis distance from the training features, over the root of their number."""

    mean: Tensor
    whitening: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("whitening", torch.eye(width))

    def fit(self, features: Tensor, mixed_units: bool = False) -> None:
        """With `mixed_units`, each feature is first scaled by its own spread."""
        spread = features.double().var(0)
        scale = (spread + _SHRINKAGE * spread.median() + 1e-12).sqrt() if mixed_units else torch.ones_like(spread)
        variances, axes = torch.linalg.eigh((features / scale).T.cov())
        # Directions in which the training features hardly vary would magnify rounding, in 8 bits above all.
        variances = variances.clamp(min=0) + _SHRINKAGE * variances.mean() + 1e-12
        self.mean.copy_(features.mean(0))
        self.whitening.copy_(axes / variances.sqrt() / scale[:, None])

    def forward(self, features: Tensor) -> Tensor:
        """(B, width) to (B,)."""
        return ((features - self.mean) @ self.whitening).square().mean(1).sqrt()


def familiar_up_to(novelty: np.ndarray) -> float:
    """A margin above the 99th percentile on validation data, or above its spread where the values are too few."""
    return _MARGIN * float(
        max(np.quantile(novelty, 0.99), novelty.mean() + (2.3 + 8 / len(novelty) ** 0.5) * novelty.std())
    )
