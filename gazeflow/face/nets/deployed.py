"""The student as it is deployed and exported: one pass, no factors, no auxiliary head."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from gazeflow.face.contracts import Student
from gazeflow.face.nets.network import WEIGHTS, GazeNetwork
from gazeflow.face.predict.stored import FaceModel
from gazeflow.face.uncertainty.calibration import Calibration
from gazeflow.runtimes.engines import Deployable
from gazeflow.training.checkpoint import load_weights


class DeployedStudent(nn.Module):
    def __init__(self, network: GazeNetwork, calibration: Calibration) -> None:
        super().__init__()
        self.network, self.calibration = network, calibration
        del network.auxiliary_head

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """uint8 (B, size, size, 3) to (pitch, yaw) (B, 2), and σ, expected error and cone, each (B,); in degrees."""
        vector, sigma = self.network(crops)
        x, y, z = vector.unbind(1)
        angles = torch.stack([torch.atan2(-y, (x * x + z * z).sqrt()), torch.atan2(-x, -z)], 1)
        return angles * (180 / torch.pi), sigma, *self.calibration.apply(sigma)


def deployable(folder: Path, stored: FaceModel) -> Deployable:
    student = Student.model_validate(stored.student)

    def build() -> nn.Module:
        module = DeployedStudent(GazeNetwork(student, fresh=False), stored.calibration)
        load_weights(module.network, folder / WEIGHTS)
        return module.eval()

    example = np.random.default_rng(0).integers(256, size=(2, stored.size, stored.size, 3), dtype=np.uint8)
    metadata = {
        "crops": f"uint8 RGB (batch, {stored.size}, {stored.size}, 3), resized by area. Normalisation is in the graph.",
        "framing": _FRAMING[stored.framing.method],
        "gaze": "(pitch, yaw) in degrees. Positive pitch looks up; positive yaw looks to the image's left."
        if stored.predicts_gaze
        else "Meaningless: this model was trained only to judge another model's gaze.",
        "cone": f"Half-angle in degrees that should hold {stored.calibration.coverage:.0%} of true gazes.",
        "settings": stored.model_dump_json(include={"size", "framing", "generated_data"}),
    }
    outputs = ["gaze", "uncertainty", "expected_error", "cone"]
    return Deployable(build, {"crops": example}, outputs, metadata, batched=True)


_FRAMING = {
    "detect": "A square centred on the extent of MediaPipe's face mesh, 1.45 times its longer side.",
    "ready_made": "Ready-made face crops, framed as the training images were.",
    "normalised": "Camera-normalised: focal length 960, distance 600 mm, 224 pixels. Gaze is in that camera's frame.",
}
