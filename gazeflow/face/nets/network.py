"""The student: one backbone under a gaze head, an uncertainty head and an auxiliary head."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from gazeflow.face.contracts import Student
from gazeflow.plugin.pretrained import pixel_statistics
from gazeflow.training.backbones import Normalise
from gazeflow.training.checkpoint import load_weights

WEIGHTS = "network.safetensors"
_TYPICAL_ERROR_DEG = 10.0


def _error_head(width: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in ((width, 256), (256, 128)):
        layers += [nn.Linear(before, after), nn.BatchNorm1d(after), nn.ReLU(), nn.Dropout(0.3)]
    return nn.Sequential(*layers, nn.Linear(128, 1))


class GazeNetwork(nn.Module):
    def __init__(self, student: Student, fresh: bool) -> None:
        super().__init__()
        self.normalise = Normalise(**pixel_statistics(student))
        self.backbone = student.build(fresh).eval()
        with torch.no_grad():
            probe = self.backbone(torch.zeros(2, 3, student.size, student.size))
        student.expect_shape("features", probe, (2, getattr(probe, "shape", [0])[-1]))
        self.backbone.to(memory_format=torch.channels_last)
        self.dropout = nn.Dropout(student.gaze_dropout)
        # A vector, not two angles, so that gaze which faces backwards has no seam at ±180°.
        self.gaze_head = nn.Linear(probe.shape[1], 3)
        with torch.no_grad():
            self.gaze_head.weight.mul_(0.1)
            self.gaze_head.bias.copy_(torch.tensor([0.0, 0.0, -1.0]))
        self.uncertainty_head = _error_head(probe.shape[1])
        self.auxiliary_head = _error_head(probe.shape[1])

    @classmethod
    def stored(cls, student: Student, folder: Path) -> "GazeNetwork":
        network = cls(student, fresh=False)
        load_weights(network, folder / WEIGHTS)
        return network.eval()

    def features(self, crops: Tensor) -> Tensor:
        """RGB crops (B, size, size, 3) in 0..255 to (B, width)."""
        return self.backbone(self.normalise(crops))

    def gaze(self, features: Tensor) -> Tensor:
        """(B, width) to gaze vectors (B, 3), of any length."""
        return self.gaze_head(self.dropout(features)).float()

    def sigma(self, features: Tensor) -> Tensor:
        """(B, width) to the uncertainty in degrees, (B,)."""
        return _TYPICAL_ERROR_DEG * softplus(self.uncertainty_head(features).float()).squeeze(1)

    def auxiliary(self, features: Tensor) -> Tensor:
        """(B, width) to the auxiliary head's guess at the error in degrees, (B,)."""
        return _TYPICAL_ERROR_DEG * softplus(self.auxiliary_head(features).float()).squeeze(1)

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """Crops (B, size, size, 3) to gaze vectors (B, 3) and uncertainties (B,)."""
        features = self.features(crops)
        return self.gaze(features), self.sigma(features)
