"""A small network with several inputs, as a student with `inputs: [face, eyes, head_pose]` has."""

import numpy as np
import torch
from torch import nn

from gazeflow.api import Deployable


def branch():
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.face, self.pose, self.eyes, self.head = branch(), nn.Linear(3, 4), branch(), nn.Linear(20, 2)

    def forward(self, face, pose, scale, eyes):
        face, eyes = (pixels.permute(0, 3, 1, 2).to(pose.dtype) / 255 for pixels in (face, eyes))
        return self.head(torch.cat([self.face(face), self.pose(pose).relu(), self.eyes(eyes)], 1)) * scale[:, None]


def inputs(count, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "face": rng.integers(256, size=(count, 8, 8, 3), dtype=np.uint8),
        "pose": rng.standard_normal((count, 3), np.float32),
        "scale": rng.random(count, np.float32),
        "eyes": rng.integers(256, size=(count, 6, 12, 3), dtype=np.uint8),
    }


def deployable(network=Branches):
    def build():
        torch.manual_seed(0)
        return network().eval()

    return Deployable(build, inputs(1), ["gaze"], {"stages": "smooth: not part of this graph"}, batched=True)
