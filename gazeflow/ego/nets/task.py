"""Future-privileged training: two passes through the same weights that differ only in the mask."""

from collections.abc import Callable, Iterable
from types import SimpleNamespace

import numpy as np
import torch
from torch import Tensor

from gazeflow.ego.contracts import HeadOutputs, TrainingWindows
from gazeflow.ego.heatmaps import pooled_label_maps
from gazeflow.ego.nets.decoder import Decoder, probabilities
from gazeflow.ego.nets.losses import Loss, kl_divergence
from gazeflow.training.task import Task, Term, masked_term

Sample = dict[str, np.ndarray]


def padded_window(inputs: np.ndarray, gaze: np.ndarray, scored: np.ndarray, length: int, horizon: int) -> Sample:
    """A training sample of `length` frames for the student and `horizon` more for the teacher, from at most as many.

    `gaze` is (T, 2), or (T, viewers, 2) with NaN for a viewer without gaze.
    """

    def padded(array: np.ndarray, frames: int) -> np.ndarray:
        array = array[:frames]
        return np.pad(array, [(0, frames - len(array))] + [(0, 0)] * (array.ndim - 1)) if len(array) < frames else array

    gaze = padded(gaze.reshape(len(gaze), -1, 2), length)
    first = gaze[np.arange(length), np.isfinite(gaze).all(-1).argmax(1)]
    return {
        "inputs": padded(inputs, length + horizon),
        "present": padded(np.ones(len(inputs), bool), length + horizon),
        "label": pooled_label_maps(gaze),
        "gaze": np.nan_to_num(first).astype(np.float32),
        "scored": padded(scored, length),
    }


class EgoTask(Task):
    """`window` loads a sample, and `held_out` the validation samples, in batches.

    `encode` is the frozen encoder, if the samples are pixels and not cached features.
    """

    def __init__(
        self,
        decoder: Decoder,
        loss: Loss,
        samples: int,
        window: Callable[[int, np.random.Generator], Sample],
        encode: Callable[[Tensor], Tensor] | None = None,
        held_out: Callable[[], Iterable[list[Sample]]] = list,
    ) -> None:
        super().__init__()
        self.decoder, self.samples, self.window, self.held_out = decoder, samples, window, held_out
        self.looks_ahead = any(reach.future for reach in decoder.reaches)
        self.terms = loss.all_terms(self.looks_ahead)
        # In a tuple, so that its weights stay out of checkpoints and out of DDP.
        self.encoders = (encode,) if encode else ()

    def sample(self, index: int, rng: np.random.Generator) -> Sample:
        return self.window(index, rng)

    def _tokens(self, inputs: Tensor) -> Tensor:
        for encode in self.encoders:
            with torch.no_grad():
                inputs = encode(inputs.flatten(0, 1)).unflatten(0, inputs.shape[:2])
        tokens = self.decoder.embed(inputs)
        if torch.is_autocast_enabled(tokens.device.type):
            return tokens.to(torch.get_autocast_dtype(tokens.device.type))
        return tokens

    def _pass(self, tokens: Tensor, present: Tensor, length: int, teacher: bool) -> HeadOutputs:
        raw = {name: output[:, :length] for name, output in self.decoder.decode(tokens, present, teacher).items()}
        return HeadOutputs(probabilities(raw["logits"]), raw)

    def forward(self, batch: SimpleNamespace) -> dict[str, Term]:
        tokens, length = self._tokens(batch.inputs), batch.scored.shape[1]
        student = self._pass(tokens[:, :length], batch.present[:, :length], length, teacher=False)
        teacher = self._pass(tokens, batch.present, length, teacher=True) if self.looks_ahead else student
        windows, terms = TrainingWindows(student, teacher, batch.label, batch.gaze, batch.scored), {}
        for name, term in self.terms.items():
            values = term.compute(windows)
            term.expect_shape("a loss", values, tuple(batch.scored.shape))
            terms[name] = masked_term(values, batch.scored, term.weight)
        return terms

    def validate(self) -> dict[str, float]:
        """KL(student ‖ label), whatever the loss is, so that the curves of all variants can be compared."""
        total, count = 0.0, 0
        for samples in self.held_out():
            inputs, present, label, scored = (
                torch.from_numpy(np.stack([sample[name] for sample in samples])).to(self.decoder.position.device)
                for name in ("inputs", "present", "label", "scored")
            )
            student = self._pass(self._tokens(inputs), present, scored.shape[1], teacher=False)
            total += float(kl_divergence(student.heatmaps, label)[scored].sum())
            count += int(scored.sum())
        return {"val_kl": total / count} if count else {}
