"""What side inputs read."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate

from gazeflow.ego.heatmaps import SIZE
from gazeflow.ego.inputs.measured import SAMPLES

Signals = Mapping[str, Tensor]
"""`pixels` and `gaze`, as far as a decoder reads them. It makes its `heatmaps` itself."""
THUMBNAIL = 64
SHAPES: dict[str, tuple[int, ...]] = {
    "pixels": (3, THUMBNAIL, THUMBNAIL),
    "gaze": (SAMPLES, 3),
    "heatmaps": (SIZE, SIZE),
}
"""Of one frame's."""


def thumbnails(frames: Tensor) -> Tensor:
    """RGB (B, size, size, 3) in 0..255 to (B, 3, 64, 64) in 0..1."""
    images = frames.permute(0, 3, 1, 2).float() / 255
    if (factor := frames.shape[1] // THUMBNAIL) > 1:
        images = avg_pool2d(images, factor)
    return interpolate(images, (THUMBNAIL, THUMBNAIL), mode="bilinear")


def recent(values: Tensor, frames: int) -> Tensor:
    """(B, T, ...) to (B, T, frames, ...): each frame after those before it, with zeros before the first."""
    padded = torch.cat([values.new_zeros(len(values), frames - 1, *values.shape[2:]), values], 1)
    return torch.stack([padded[:, first : first + values.shape[1]] for first in range(frames)], 2)
