"""What the steps take. The generic ones hold steps in a plan, and arrive holding those steps' folders."""

from typing import Generic, NamedTuple, TypeVar

from gazeflow.ego.contracts import Encoder
from gazeflow.ego.inputs.augment import Augment
from gazeflow.ego.nets.architecture import Architecture
from gazeflow.ego.nets.losses import Loss
from gazeflow.training.options import Train

T = TypeVar("T")


class Network(NamedTuple):
    encoder: Encoder
    architecture: Architecture


class Training(NamedTuple):
    network: Network
    loss: Loss
    augment: Augment
    train: Train
    seed: int


class Part(NamedTuple, Generic[T]):
    """One split of one data set."""

    frames: T
    labels: T
    features: T | None


class Weights(NamedTuple, Generic[T]):
    encoder: T
    decoder: T | None


class Scored(NamedTuple, Generic[T]):
    """A part, with what the decoders made of it."""

    indexed: T
    select: T
    frames: T
    points: T


class Learning(NamedTuple, Generic[T]):
    """What the results take from training. A stored model has only the first two."""

    prior: T
    means: T
    training: Part[T] | None = None
    validation: Scored[T] | None = None
    curves: dict[str, T] | None = None
