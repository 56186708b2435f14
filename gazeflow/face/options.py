"""The fiud recipe's blocks of options."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from gazeflow.data.dataset import TextFormat
from gazeflow.data.splits import Split
from gazeflow.face.inputs.degrade import Degrade
from gazeflow.plugin.options import Options

Weight = Annotated[float, Field(ge=0)]
MAX_FOLDS = 100


class PersonSplit(Split):
    """How people are split. No person is ever on two sides."""

    folds: Annotated[int, Field(ge=2, le=MAX_FOLDS)] | Literal["leave_one_out"] | None = None
    """Cross-validate: test each person once, and pool the predictions. The data's own split is then ignored."""
    fold: int | None = Field(default=None, ge=0)
    """Run only this fold, counted from 0."""


class Augment(Options):
    """Random changes to training crops, the same for FIUD and for every baseline."""

    flip: bool = True
    """Mirror half of the crops, and their yaw."""
    shift: float = Field(default=0.06, ge=0, le=0.5)
    """The largest shift, as a share of the crop."""
    zoom: float = Field(default=0.12, ge=0, le=0.5)
    """The largest change of scale."""
    colour: float = Field(default=0.2, ge=0, lt=1)
    """The largest change of brightness, and half that of each channel."""
    degrade: Degrade | None = None
    """Also spoil crops afresh in all training, the gaze model's included. Beyond the paper."""


class Stage(Options):
    epochs: int = Field(ge=0, le=100_000)
    """Passes over the training data."""
    lr: float = Field(gt=0)
    """The heads' peak learning rate."""
    backbone_lr: float = Field(ge=0)
    """The backbone's. 0 freezes it."""


class Loss(Options):
    """The weights of the loss's terms. A weight of 0 leaves its term out."""

    gaze: Weight = 1.0
    """The angular error. 0 gives the paper's equations as printed, which let the gaze drift."""
    distill: Weight = 0.5
    """The squared distance of σ from the teacher's prediction."""
    rank: Weight = 0.3
    """The ranking of σ by the teacher's order."""
    auxiliary: Weight = 0.1
    """The auxiliary head's squared distance from the true error, in stage 2."""
    rank_errors: Weight = 0.0
    """The ranking of σ by the true errors. Beyond the paper."""
    likelihood: Weight = 0.0
    """The negative log-likelihood of the true error under σ. Beyond the paper."""
    margin: float = Field(default=0.1, ge=0)
    """Of both ranking terms, in `unit_deg`."""
    unit_deg: float = Field(default=10.0, gt=0)
    """Errors and σ are divided by this in the loss, which keeps the squared terms from swamping the others."""


class Distillation(Options):
    """How the uncertainty head is taught."""

    stage1: Stage = Stage(epochs=1, lr=1e-3, backbone_lr=2e-4)
    """The warm-up: the auxiliary head learns the true error."""
    stage2: Stage = Stage(epochs=4, lr=1e-3, backbone_lr=1e-4)
    """The uncertainty head learns from the teacher."""
    loss: Loss = Loss()
    """The terms of both stages."""
    degraded_copies: int = Field(default=2, ge=0, le=16)
    """Degraded copies of the data. The teacher learns from them what faults cost, and stage 2 trains on them too."""
    degrade: Degrade = Degrade()
    """The faults in those copies."""
    model_factors: bool = False
    """Give the teacher two more factors: the gaze model's disagreement under mirroring, and its angle off axis."""
    without_face: Literal["no_target", "teach", "drop"] = "no_target"
    """Training images without landmarks: train all but distillation, distil as well, or leave out as the paper does."""


class GazePredictions(TextFormat):
    """Someone else's gaze model, as a table of its predictions for every sample."""

    path: Path
    """A table with `id` (or `image`), `pred_pitch` and `pred_yaw`, in gazeflow's signs."""
    unit: Literal["degrees", "radians"] = "degrees"
    """Of the two angles."""
