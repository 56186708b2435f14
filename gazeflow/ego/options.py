"""The ego recipe's blocks of options."""

from typing import Annotated, Literal

from pydantic import Field

from gazeflow.plugin.options import Options

Weight = Annotated[float, Field(ge=0)]
Framing = Literal["whole", "centre"]


class Frames(Options):
    """Which frames are used, and what part of each."""

    stride: int = Field(default=8, ge=1, le=1000)
    """In frames of the training videos' usual rate. It is stored in seconds, and so applies to any other rate."""
    phases: int = Field(default=1, ge=1, le=1000)
    """How many of the `stride` interleaved sequences to use. With all of them, every frame is trained on and scored."""
    protocol: Literal["recordings", "glc"] = "recordings"
    """`recordings` scores whole recordings, uncropped. `glc` uses a centre crop, and GLC's one test window a clip."""
    cache: bool = True
    """Compute the encoder's features once and store them. If not, it runs in the loop and `augment` is available."""

    @property
    def framing(self) -> Framing:
        return "centre" if self.protocol == "glc" else "whole"


class Loss(Options):
    """The weights of three KL divergences."""

    student: Weight = 1.0
    """The student against the label."""
    distill: Weight = 1.0
    """The student against the detached teacher."""
    teacher: Weight = 1.0
    """The teacher against the label. Without it, nothing trains the weights that read the future."""
    direction: Literal["prediction_first", "target_first"] = "prediction_first"
    """KL(prediction ‖ target), as GLC has it, gives sharp maps. The other way gives broad ones."""
    burn_in: int = Field(default=4, ge=0, le=256)
    """Unscored frames before each training window, so that training sees states as deep as a stream's."""


class Augment(Options):
    """The same change for all frames of a window. Needs `frames.cache: false`."""

    flip: bool = False
    """Mirror half of the windows."""
    crop: float = Field(default=1.0, gt=0, le=1)
    """The smallest random crop, as a share of each side."""
