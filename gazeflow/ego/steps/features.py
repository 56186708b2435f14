"""Stores the frozen encoder, and its features for the frames in use."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import torch

from gazeflow.data.skips import Skips
from gazeflow.data.store import RowWriter
from gazeflow.ego.contracts import Encoder
from gazeflow.ego.inputs.footage import Footage, stacked
from gazeflow.ego.nets.encoder import WEIGHTS, FrozenEncoder
from gazeflow.progress import bar
from gazeflow.threads import batched, read_ahead
from gazeflow.training.checkpoint import save_weights
from gazeflow.training.device import autocast, choose_device, choose_precision, describe
from gazeflow.training.options import Compute


def encoder(out: Path, encoder: Encoder) -> None:
    torch.manual_seed(0)
    module = FrozenEncoder(encoder, fresh=True)
    save_weights(module, out / WEIGHTS)
    (out / "shape.json").write_text(json.dumps({"features": module.width, "grid": module.grid}))


def encoder_shape(weights: Path) -> dict[str, int]:
    return json.loads((weights / "shape.json").read_text())


def features(
    out: Path, select: Path, indexes: list[Path], weights: Path, encoder: Encoder, compute: Compute, max_skipped: float
) -> dict[str, str]:
    footage, device = Footage(select, indexes), choose_device(compute.device)
    module, precision = FrozenEncoder.stored(encoder, weights).to(device), choose_precision(compute, device)
    slots = footage.table.unique("slot").sort("slot")

    def batches() -> Iterator[tuple[bool, np.ndarray, np.ndarray]]:
        for frames in slots.partition_by("dataset", "recording", maintain_order=True):
            for batch in batched(footage.pixels(frames, encoder.size), compute.inference_batch):
                yield frames["split"][0] == "train", *stacked(batch, encoder.size)

    flags = []
    shape = (1 + module.grid**2, module.width)
    with RowWriter(out / "features.npy", shape, np.float16) as store, bar("encoding", slots.height) as advance:
        for training, pixels, readable in read_ahead(batches()):
            # Frames that will be scored are encoded as `predict` encodes them.
            with torch.no_grad(), autocast(device, precision if training else torch.float32):
                tokens = module(torch.from_numpy(pixels).to(device))
            flags.append(readable)
            for frame in tokens.clamp(-6e4, 6e4).half().cpu().numpy():
                store.append(frame)
                advance("")
    np.save(out / "readable.npy", np.concatenate(flags))
    skips_of(slots.filter(~np.concatenate(flags)), footage, slots.height, max_skipped).save(out)
    return {"device": describe(device)}


def skips_of(lost: pl.DataFrame, footage: Footage, total: int, max_skipped: float) -> Skips:
    skips = Skips()
    for dataset, recording, frame in lost.select("dataset", "recording", "frame").iter_rows():
        skips.add(f"{footage.videos[dataset, recording]}, frame {frame}", "frame cannot be decoded")
    skips.enforce(total, max_skipped, "frames")
    return skips
