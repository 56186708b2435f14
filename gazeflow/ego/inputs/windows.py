"""Cuts sequences into the windows that training sees."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from gazeflow.ego.contracts import Clip, EgoAugmentation
from gazeflow.ego.inputs.augment import augmented, size_to_read
from gazeflow.ego.inputs.footage import Footage
from gazeflow.ego.nets.architecture import Architecture
from gazeflow.ego.nets.task import Sample, padded_window
from gazeflow.media.draw import resize
from gazeflow.threads import batched


class Windows:
    """One window for each `context` frames that hold some gaze."""

    def __init__(
        self,
        footage: Footage,
        architecture: Architecture,
        burn_in: int,
        size: int,
        augmentations: Sequence[EgoAugmentation] = (),
    ) -> None:
        self.footage, self.burn_in, self.size, self.augmentations = footage, burn_in, size, augmentations
        self.context, self.horizon = architecture.decoder.context, architecture.horizon
        self.places = [
            (sequence, start)
            for sequence in footage.sequences()
            for start in range(0, sequence.height, self.context)
            if sequence["valid"][start : start + self.context].any()
        ]

    def __call__(self, index: int, rng: np.random.Generator) -> Sample:
        """A training window: moved about at random, and augmented."""
        sequence, start = self.places[index]
        start += int(rng.integers(self.context)) - self.context // 2
        frames, scored = self._frames(sequence, max(min(start, sequence.height - self.context), 0), self.horizon)
        inputs, readable = self.footage.read(frames, size_to_read(self.augmentations, self.size))
        gaze = frames.select("x", "y").to_numpy(writable=True)
        if self.augmentations:
            inputs, gaze = augmented(Clip(inputs, gaze), self.augmentations, rng)
            inputs = np.stack([resize(np.ascontiguousarray(frame), self.size, self.size) for frame in inputs])
        scored &= readable & ((gaze >= 0) & (gaze <= 1)).all(1)
        return padded_window(inputs, gaze, scored, self.burn_in + self.context, self.horizon)

    def spread(self, most: int, batch_size: int) -> Iterator[list[Sample]]:
        """Always the same windows, evenly spaced, for the student alone."""
        count = min(most, len(self.places))
        for places in batched((self.places[n * len(self.places) // count] for n in range(count)), batch_size):
            yield [self._plain(*place) for place in places]

    def _plain(self, sequence: pl.DataFrame, start: int) -> Sample:
        frames, scored = self._frames(sequence, start, 0)
        inputs, readable = self.footage.read(frames, self.size)
        return padded_window(
            inputs, frames.select("x", "y").to_numpy(), scored & readable, self.burn_in + self.context, 0
        )

    def _frames(self, sequence: pl.DataFrame, start: int, horizon: int) -> tuple[pl.DataFrame, np.ndarray]:
        """With the burn-in before them and the horizon after, and which are to be scored."""
        first = max(start - self.burn_in, 0)
        frames = sequence[first : first + self.burn_in + self.context + horizon]
        position = first + np.arange(frames.height) - start
        return frames, frames["valid"].to_numpy() & (position >= 0) & (position < self.context)
