"""Future-privileged training: two passes through the same weights that differ only in the mask."""

from collections.abc import Callable
from math import log
from types import SimpleNamespace

import numpy as np
import torch
from torch import Tensor

from gazeflow.ego.heatmaps import SIZE, label_maps
from gazeflow.ego.nets.decoder import Decoder, probabilities
from gazeflow.ego.options import Loss
from gazeflow.training.task import Task, Term, masked_term

_EPSILON = 1e-10


def kl_divergence(first: Tensor, second: Tensor) -> Tensor:
    """KL(first ‖ second) for maps (..., 64, 64), over that of a point from the uniform map, as GLC scales it."""
    return (first * ((first + _EPSILON).log() - (second + _EPSILON).log())).sum((-2, -1)) / log(SIZE * SIZE)


def padded_window(
    inputs: np.ndarray, gaze: np.ndarray, scored: np.ndarray, length: int, horizon: int
) -> dict[str, np.ndarray]:
    """A training sample of `length` frames for the student and `horizon` more for the teacher, from at most as many."""

    def padded(array: np.ndarray, frames: int) -> np.ndarray:
        array = array[:frames]
        return np.pad(array, [(0, frames - len(array))] + [(0, 0)] * (array.ndim - 1)) if len(array) < frames else array

    return {
        "inputs": padded(inputs, length + horizon),
        "present": padded(np.ones(len(inputs), bool), length + horizon),
        "label": label_maps(padded(np.nan_to_num(gaze), length)),
        "scored": padded(scored, length),
    }


class EgoTask(Task):
    """`window` loads a sample. `encode` is the frozen encoder, if the samples are pixels and not cached features."""

    def __init__(
        self,
        decoder: Decoder,
        loss: Loss,
        samples: int,
        window: Callable[[int, np.random.Generator], dict[str, np.ndarray]],
        encode: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        super().__init__()
        self.decoder, self.loss, self.samples, self.window = decoder, loss, samples, window
        # In a tuple, so that its weights stay out of checkpoints and out of DDP.
        self.encoders = (encode,) if encode else ()

    def sample(self, index: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return self.window(index, rng)

    def forward(self, batch: SimpleNamespace) -> dict[str, Term]:
        inputs, length, loss = batch.inputs, batch.scored.shape[1], self.loss
        for encode in self.encoders:
            with torch.no_grad():
                inputs = encode(inputs.flatten(0, 1)).unflatten(0, inputs.shape[:2])
        tokens = self.decoder.embed(inputs)
        if torch.is_autocast_enabled(tokens.device.type):
            tokens = tokens.to(torch.get_autocast_dtype(tokens.device.type))
        student = probabilities(self.decoder.decode(tokens[:, :length], batch.present[:, :length]))

        def term(prediction: Tensor, target: Tensor, weight: float) -> Term:
            pair = (prediction, target) if loss.direction == "prediction_first" else (target, prediction)
            return masked_term(kl_divergence(*pair), batch.scored, weight)

        if not any(reach.future for reach in self.decoder.reaches):
            # The teacher would be the student again.
            return {"student": term(student, batch.label, loss.student + loss.teacher)}
        teacher = probabilities(self.decoder.decode(tokens, batch.present, teacher=True)[:, :length])
        return {
            "student": term(student, batch.label, loss.student),
            "distill": term(student, teacher.detach(), loss.distill),
            "teacher": term(teacher, batch.label, loss.teacher),
        }
