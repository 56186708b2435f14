"""The checks of the ego recipe's kinds."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from gazeflow import api
from gazeflow.ego.evaluate.tally import Tally, summarise
from gazeflow.ego.heatmaps import label_maps, mean_label_map
from gazeflow.ego.nets.architecture import DecoderSize, Head
from gazeflow.ego.nets.blocks import Divided, Dot
from gazeflow.ego.nets.masks import Causal, ExactHorizon, Lookahead
from gazeflow.testing.exercise import exercise, random_pixels, require, seeded

_SMALL = api.Architecture(
    temporal=Divided(),
    mask=Lookahead(horizon=2),
    glf=Dot(),
    head=Head(),
    decoder=DecoderSize(width=16, layers=2, heads=2, context=4),
)


@exercise.register
def _(dataset: api.VideoDataset) -> Any:
    from gazeflow.ego.steps.index import index, read_frames

    with tempfile.TemporaryDirectory() as folder:
        index(Path(folder), dataset)
        dataset.stop_on(json.loads((Path(folder) / "check.json").read_text())["findings"])
        frames = read_frames(Path(folder)).filter("valid")
    require(frames.height, f"no frame of '{dataset.name}' has valid gaze")
    return frames.rows()


@exercise.register
def _(metric: api.EgoMetric) -> Any:
    gaze, guess = np.random.default_rng(0).uniform(size=(2, 20, 2))
    tally = Tally([metric], mean_label_map(gaze))
    tally.add(label_maps(guess).astype(float), gaze)
    values = summarise([metric], tally.measured(), {name: array.mean(0) for name, array in tally.measured().items()})
    require(values and np.isfinite(list(values.values())).all(), f"'{metric.name}' gave {values} for ordinary heatmaps")
    return values


@exercise.register
def _(encoder: api.Encoder) -> Any:
    from gazeflow.ego.nets.encoder import FrozenEncoder

    return seeded(lambda: [FrozenEncoder(encoder, fresh=False)(random_pixels(encoder.size))])


@exercise.register
def _(layer: api.TemporalBlock | api.Glf) -> Any:
    masks = Causal(), Lookahead(horizon=2), ExactHorizon(horizon=2)
    candidates = [_SMALL.changed(mask=mask, **{layer.kind: layer}) for mask in masks]
    accepted = [architecture for architecture in candidates if not any(architecture.conflicts())]
    require(accepted, f"'{layer.name}' refuses every built-in mask")
    return [_decode(architecture) for architecture in accepted]


@exercise.register
def _(mask: api.Mask) -> Any:
    return _decode(_SMALL.changed(mask=mask))


@exercise.register
def _(baseline: api.EgoBaseline) -> Any:
    return _decode(baseline.architecture(_SMALL))


def _decode(architecture: api.Architecture) -> Any:
    import torch

    from gazeflow.ego.nets.causality import check_architecture
    from gazeflow.ego.nets.decoder import Decoder

    check_architecture(architecture)
    return seeded(lambda: [Decoder(architecture, features=8, grid=3).eval()(torch.randn(1, 6, 10, 8), teacher=True)])
