"""The contracts of the ego recipe's encoders, temporal blocks, masks, GLFs, baselines and metrics."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from gazeflow.ego.heatmaps import label_maps
from gazeflow.plugin.component import Component

if TYPE_CHECKING:
    from torch import nn

    from gazeflow.ego.nets.architecture import Architecture
    from gazeflow.ego.nets.layer import Layer


class Encoder(Component):
    """A frozen image encoder."""

    kind = "encoder"

    size: int = Field(default=224, ge=16, le=1024)
    """The side to which frames are resized, in pixels."""

    @abstractmethod
    def build(self, fresh: bool) -> "nn.Module":
        """A module from ImageNet-normalised (B, 3, size, size) to (B, 1 + grid², width): a global token, then patches.

        `fresh` is False when stored weights will replace the module's own, so nothing should be downloaded.
        """


class Shape(NamedTuple):
    """What a layer must know to build itself."""

    width: int
    heads: int
    grid: int
    """A frame has 1 + grid² tokens: the global token, then the patches row by row."""


class Reach(NamedTuple):
    """The frames that one layer may read, relative to the frame that it is computing."""

    past: tuple[int, ...] = (0,)
    """How many frames back. It includes 0, the frame itself."""
    future: int = 0
    """The teacher also reads up to this many frames ahead. The student never does."""


class Mask(Component):
    """Decides what each layer that mixes time may read."""

    kind = "mask"

    @abstractmethod
    def reach(self, layer: int, layers: int, context: int) -> Reach:
        """For one of `layers` layers, counted from 0. `context` is in frames, the present included."""


class LayerComponent(Component):
    mixes_time: ClassVar[bool] = True
    """Whether the layer reads other frames. If not, it gets a reach of the present alone."""

    @abstractmethod
    def build(self, shape: Shape) -> "Layer":
        """One layer."""

    def refuses(self, reach: Reach) -> str | None:
        """Why the layer cannot honour this reach, if it cannot. The spec is then refused."""
        return None


class TemporalBlock(LayerComponent):
    """One layer of the decoder, which stacks `decoder.layers` of them."""

    kind = "temporal"


class Glf(LayerComponent):
    """Global-local focusing: the layer between the decoder's blocks and its head."""

    kind = "glf"
    mixes_time = False


class EgoBaseline(Component):
    """Another decoder on the same frozen features, trained and scored beside the student."""

    kind = "baseline"

    @abstractmethod
    def architecture(self, student: "Architecture") -> "Architecture":
        """Usually `student.changed(...)`."""


class ScoredFrames:
    """A batch of frames with valid gaze, as metrics see it."""

    def __init__(self, heatmaps: np.ndarray, gaze: np.ndarray, prior: np.ndarray) -> None:
        self.heatmaps = heatmaps
        """(N, 64, 64), each summing to 1."""
        self.gaze = gaze
        """(N, 2): x and y in 0..1 from the top left."""
        self.prior = prior
        """(64, 64): the mean label of the training frames."""

    @cached_property
    def labels(self) -> np.ndarray:
        """(N, 64, 64)."""
        return label_maps(self.gaze)


class EgoMetric(Component):
    """Reduces each heatmap to a few numbers as it is made, so that no run holds them all."""

    kind = "metric"

    @abstractmethod
    def measure(self, frames: ScoredFrames) -> Mapping[str, np.ndarray]:
        """Named arrays whose first axis is the frame."""

    def summarise(
        self, measured: Mapping[str, np.ndarray], validation: Mapping[str, np.ndarray]
    ) -> Mapping[str, float]:
        """The metric's values, by default the means. It is called again on each bootstrap resample.

        `validation` holds each array's mean over the validation frames, for choosing a threshold or the like.
        """
        return {name: float(values.mean()) for name, values in measured.items()}
