"""The steps' inputs. In a plan they hold steps, and they arrive holding those steps' folders."""

from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")


class Selection(NamedTuple, Generic[T]):
    """One data set."""

    indexed: T
    select: T


class Part(NamedTuple, Generic[T]):
    """One split of one data set."""

    frames: T
    labels: T
    features: T | None
    thumbnails: T | None = None
    answers: T | None = None
    """Those of the model that is distilled."""


class Weights(NamedTuple, Generic[T]):
    encoder: T
    decoder: T | None


class Scored(NamedTuple, Generic[T]):
    """A part, with what the decoders made of it."""

    frames: T
    points: T


class Learning(NamedTuple, Generic[T]):
    """What the results take from training. A stored model has only the first two."""

    prior: T
    means: T
    training: Part[T] | None = None
    validation: Scored[T] | None = None
    curves: dict[str, T] | None = None
