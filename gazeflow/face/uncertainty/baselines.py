"""The paper's three baselines."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import Field

from gazeflow.face.contracts import Baseline

if TYPE_CHECKING:
    from torch import Tensor

    from gazeflow.face.nets.network import GazeNetwork


class Nll(Baseline):
    """Heteroscedastic regression: the uncertainty head is trained with the gaze, by the paper's equation 1."""

    name = "nll"
    own_loss = True

    def loss(self, error_deg: "Tensor", sigma_deg: "Tensor") -> "Tensor":
        from gazeflow.face.nets.losses import negative_log_likelihood

        return negative_log_likelihood(error_deg, sigma_deg)

    def predict(self, networks: "Sequence[GazeNetwork]", crops: "Tensor") -> "tuple[Tensor, Tensor]":
        return networks[0](crops)


class McDropout(Baseline):
    """The spread of the gaze model's answers with its dropout left on."""

    name = "mc_dropout"

    passes: int = Field(default=30, ge=2, le=1000)
    """Stochastic passes."""

    def predict(self, networks: "Sequence[GazeNetwork]", crops: "Tensor") -> "tuple[Tensor, Tensor]":
        from torch.nn.functional import dropout

        from gazeflow.face.nets.losses import mean_and_spread

        # Dropout follows the backbone, so repeating only the head gives what whole passes would.
        network = networks[0]
        features = network.features(crops).expand(self.passes, -1, -1)
        return mean_and_spread(network.gaze_head(dropout(features, network.dropout.p, training=True)))


class Ensemble(Baseline):
    """The spread of gaze models trained from the spec's seed and the ones after it."""

    name = "ensemble"

    members: int = Field(default=5, ge=2, le=50)
    """Gaze models."""

    def networks(self) -> int:
        return self.members

    def predict(self, networks: "Sequence[GazeNetwork]", crops: "Tensor") -> "tuple[Tensor, Tensor]":
        import torch

        from gazeflow.face.nets.losses import mean_and_spread

        return mean_and_spread(torch.stack([network(crops)[0] for network in networks]))
