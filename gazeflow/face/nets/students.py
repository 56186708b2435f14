"""The built-in student."""

from typing import TYPE_CHECKING

from gazeflow.face.contracts import Student
from gazeflow.plugin.pretrained import Pretrained, TimmName

if TYPE_CHECKING:
    from torch import nn


class TimmStudent(Pretrained, Student):
    """Any timm backbone."""

    name = "timm"

    model: TimmName = "resnet18.tv_in1k"
    """timm's name for the architecture and its weights."""

    def build(self, fresh: bool) -> "nn.Module":
        from gazeflow.training.backbones import create_timm

        return create_timm(self.model, fresh and self.pretrained, self.weights, self.size)
