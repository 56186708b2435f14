"""Packs the deployable model: the encoder and the causal student."""

import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gazeflow.ego.contracts import Encoder
from gazeflow.ego.evaluate.metrics import F1, Confidence
from gazeflow.ego.evaluate.tally import Tally, summarise
from gazeflow.ego.inputs.footage import Footage
from gazeflow.ego.nets import decoder as decoders
from gazeflow.ego.nets import encoder as encoders
from gazeflow.ego.nets.architecture import Architecture
from gazeflow.ego.predict.stored import EgoModel, deployable
from gazeflow.ego.steps.features import encoder_shape
from gazeflow.ego.steps.measure import training_prior
from gazeflow.plugin.pretrained import as_stored
from gazeflow.runtimes.choose import check_fast_paths
from gazeflow.runtimes.engines import Runtime
from gazeflow.training.cost import write_cost
from gazeflow.training.device import choose_device
from gazeflow.training.options import Compute

TOLERANCES = {"f1": -0.3, "spearman": -0.03}
"""How much worse than float32 a fast path may be on validation data."""
_CHECKED_FRAMES = 400
_RANGE_FRAMES = 16


def model(
    out: Path,
    trained: Path,
    weights: Path,
    architecture: Architecture,
    encoder: Encoder,
    compute: Compute,
    fast_paths: list[str],
    generated: bool,
    **source: Any,
) -> dict[str, Any]:
    footage = Footage(**source)
    stored = EgoModel(
        encoder=as_stored(encoder),
        architecture=architecture.as_dict(),
        size=encoder.size,
        state_shapes=[list(state.shape) for state in decoders.Decoder(architecture, **encoder_shape(weights)).start()],
        generated_data=generated,
        **footage.timing,
    )
    (out / "model.json").write_text(stored.model_dump_json(indent=1))
    shutil.copyfile(trained / decoders.WEIGHTS, out / decoders.WEIGHTS)
    try:
        os.link(weights / encoders.WEIGHTS, out / encoders.WEIGHTS)
    except OSError:
        shutil.copyfile(weights / encoders.WEIGHTS, out / encoders.WEIGHTS)

    sequences = footage.sequences("val")
    sequences = sequences[:: -(-8 * len(sequences) // _CHECKED_FRAMES)]
    sequences = [sequence.head(_CHECKED_FRAMES // len(sequences)) for sequence in sequences]

    def judge(runtime: Runtime) -> dict[str, float]:
        tally = Tally([F1(), Confidence()], training_prior(footage))
        for sequence in sequences:
            pixels, readable = footage.read(sequence, encoder.size)
            state, heatmaps = stored.blank_state(), []
            for frame in pixels:
                heatmap, *state = runtime(frame[None], *state)
                heatmaps += runtime.numpy([heatmap])
            scored = sequence["valid"].to_numpy() & readable
            tally.add(np.concatenate(heatmaps)[scored], sequence.select("x", "y").to_numpy()[scored])
        figures = summarise(tally.metrics, tally.measured(), {})
        return {name: figures[name] for name in TOLERANCES}

    names = fast_paths if any(sequence["valid"].any() for sequence in sequences) else []
    network, training = deployable(out, stored), footage.sequences("train")
    firsts = [footage.read(each.head(1), encoder.size)[0] for each in training[:: -(-len(training) // _RANGE_FRAMES)]]
    examples = [network.example | {"frame": frame} for frame in firsts]
    return check_fast_paths(out, network, names, judge, TOLERANCES, compute, examples)


def cost(out: Path, weights: Path, architecture: Architecture, compute: Compute) -> dict[str, str]:
    """Of the decoder alone, since the variants share the encoder."""
    device, shape = choose_device(compute.device), encoder_shape(weights)
    decoder = decoders.Decoder(architecture, **shape).eval().to(device)
    frame, state = torch.zeros(1, 1 + shape["grid"] ** 2, shape["features"], device=device), decoder.start()
    return write_cost(out, decoder, lambda: decoder.step(frame, state), device)
