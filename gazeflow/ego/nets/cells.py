"""The network of the built-in head."""

from torch import Tensor, nn
from torch.nn.functional import interpolate, pixel_shuffle

from gazeflow.ego.contracts import Shape
from gazeflow.ego.heatmaps import SIZE


class CellLogits(nn.Linear):
    def __init__(self, shape: Shape, subgrid: int, temperature: float) -> None:
        super().__init__(shape.width, subgrid**2)
        self.grid, self.subgrid, self.temperature = shape.grid, subgrid, temperature

    def forward(self, tokens: Tensor) -> dict[str, Tensor]:  # type: ignore[override]
        """(B, N, C) to `logits` (B, 64, 64)."""
        # The 1×1 convolution commutes with bilinear upsampling, and is far cheaper before it.
        cells = super().forward(tokens[:, 1:]).float().mT.unflatten(2, (self.grid, self.grid))
        cells = pixel_shuffle(cells, self.subgrid) if self.subgrid > 1 else cells
        return {"logits": interpolate(cells, (SIZE, SIZE), mode="bilinear")[:, 0] / self.temperature}
