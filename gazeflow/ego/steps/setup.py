"""Options that the steps take together."""

from typing import NamedTuple

from gazeflow.ego.contracts import Encoder
from gazeflow.ego.inputs.augment import Augment
from gazeflow.ego.nets.architecture import Architecture
from gazeflow.ego.nets.losses import Loss
from gazeflow.ego.options import EncoderTuning
from gazeflow.training.options import Train


class Network(NamedTuple):
    encoder: Encoder
    architecture: Architecture


class Origin(NamedTuple):
    """What a stored model says of its making. These are fields of `EgoModel`."""

    method: str
    generated_data: bool
    distilled_from: str | None


class Training(NamedTuple):
    network: Network
    loss: Loss
    augment: Augment
    tuning: EncoderTuning
    train: Train
    seed: int
