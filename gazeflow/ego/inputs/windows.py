"""Cuts sequences into the windows that training sees."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from gazeflow.ego.contracts import EgoAugmentation
from gazeflow.ego.inputs.augment import augmented_for_all, size_to_read
from gazeflow.ego.inputs.footage import Footage, Watched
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
            for sequence in footage.watched()
            for start in range(0, len(sequence.gaze), self.context)
            if np.isfinite(sequence.gaze[start : start + self.context]).any()
        ]

    def __call__(self, index: int, rng: np.random.Generator) -> Sample:
        """A training window: moved about at random, and augmented."""
        sequence, start = self.places[index]
        start += int(rng.integers(self.context)) - self.context // 2
        start = max(min(start, len(sequence.gaze) - self.context), 0)
        frames, gaze, scored = self._frames(sequence, start, self.horizon)
        inputs, readable = self.footage.read(frames, size_to_read(self.augmentations, self.size))
        # A loss term that reads one point gets any viewer's.
        gaze = gaze[:, rng.permutation(gaze.shape[1])]
        if self.augmentations:
            inputs, gaze = augmented_for_all(inputs, gaze, self.augmentations, rng)
            inputs = np.stack([resize(np.ascontiguousarray(frame), self.size, self.size) for frame in inputs])
        return self._sample(inputs, gaze, scored & readable, self.horizon)

    def spread(self, most: int, batch_size: int) -> Iterator[list[Sample]]:
        """Always the same windows, evenly spaced, for the student alone."""
        count = min(most, len(self.places))
        for places in batched((self.places[n * len(self.places) // count] for n in range(count)), batch_size):
            yield [self._plain(*place) for place in places]

    def _plain(self, sequence: Watched, start: int) -> Sample:
        frames, gaze, scored = self._frames(sequence, start, 0)
        inputs, readable = self.footage.read(frames, self.size)
        return self._sample(inputs, gaze, scored & readable, 0)

    def _sample(self, inputs: np.ndarray, gaze: np.ndarray, scored: np.ndarray, horizon: int) -> Sample:
        inside = np.asarray(((gaze >= 0) & (gaze <= 1)).all(-1))
        gaze = np.where(inside[..., None], gaze, np.nan)
        return padded_window(inputs, gaze, scored & inside.any(1), self.burn_in + self.context, horizon)

    def _frames(self, sequence: Watched, start: int, horizon: int) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
        """With the burn-in before them and the horizon after, their gaze, and which are to be scored."""
        first = max(start - self.burn_in, 0)
        rows = slice(first, first + self.burn_in + self.context + horizon)
        gaze = sequence.gaze[rows]
        position = first + np.arange(len(gaze)) - start
        return sequence.frames[rows], gaze, np.isfinite(gaze).any((1, 2)) & (position >= 0) & (position < self.context)
