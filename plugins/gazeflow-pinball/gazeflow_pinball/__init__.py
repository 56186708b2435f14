"""Uncertainty by quantile regression (Koenker and Bassett, 1978)."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from gazeflow.api import Component, UncertaintyMethod, hookimpl

if TYPE_CHECKING:
    from torch import Tensor, nn

_UNIT_DEG = 10


class Pinball(UncertaintyMethod):
    """A small head learns quantiles of the error with the pinball loss. The uncertainty is their mean."""

    name = "pinball"
    own_loss = True

    quantiles: list[Annotated[float, Field(gt=0, lt=1)]] = Field(default=[0.25, 0.5, 0.9], min_length=1)
    """The shares of errors that should lie below each output."""

    def build(self, width: int) -> "nn.Module":
        from torch import nn

        return nn.Sequential(nn.Linear(width, 64), nn.ReLU(), nn.Linear(64, len(self.quantiles)), nn.Softplus())

    def loss(self, error_deg: "Tensor", raw: "Tensor") -> "Tensor":
        miss, shares = error_deg[:, None] / _UNIT_DEG - raw, raw.new_tensor(self.quantiles)
        return (shares * miss).maximum((shares - 1) * miss).mean(1)

    def uncertainty(self, raw: "Tensor") -> "Tensor":
        return _UNIT_DEG * raw.mean(1)


@hookimpl
def gazeflow_components() -> list[type[Component]]:
    return [Pinball]
