"""What a face's novelty is measured on: how strongly the network's first filters respond.

Its last features serve only where it has no such filters. It learns to keep little in them but the gaze, so even noise
can look ordinary there.
"""

from contextlib import ExitStack
from itertools import accumulate
from threading import get_ident
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

if TYPE_CHECKING:
    from gazeflow.face.nets.network import GazeNetwork, Inputs

_MOST_CHANNELS = 288


def with_signature(network: "GazeNetwork", inputs: "Inputs") -> tuple[Tensor, Tensor]:
    """One pass, to the features (B, width) and the signature (B, length)."""
    layers = [layer for layer in network.backbone.modules() if isinstance(layer, nn.Conv2d)]
    totals, responses, caller = accumulate(layer.out_channels for layer in layers), [], get_ident()

    def note(layer: nn.Module, given: Any, maps: Tensor) -> None:
        if get_ident() == caller:
            maps = maps.float()
            responses.append(((maps - maps.mean((2, 3), keepdim=True)).abs().mean((2, 3)) + 1e-3).log())

    with ExitStack() as hooks:
        for layer, total in zip(layers, totals, strict=True):
            if total <= _MOST_CHANNELS:
                hooks.enter_context(layer.register_forward_hook(note))
        features = network.features(inputs)
    return features, torch.cat(responses, 1) if responses else features.float()
