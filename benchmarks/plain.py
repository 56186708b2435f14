"""The papers' methods as plain PyTorch: float32, eager, the encoder run on every pass, and each window recomputed."""

import torch

from gazeflow.ego.nets.decoder import probabilities
from gazeflow.ego.nets.task import kl_divergence
from gazeflow.face.nets.losses import angle_deg


def _default_settings():
    """gazeflow turns TF32 off for the whole process, and the plain side is entitled to it."""
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=True)


def ego_frame(encoder, decoder, window):
    with _default_settings(), torch.no_grad():
        return probabilities(decoder(encoder(window)[None])[:, -1]).cpu()


def ego_step(encoder, decoder, optimizer, frames, labels):
    def heatmaps(clip, teacher):
        with torch.no_grad():
            features = encoder(clip.flatten(0, 1)).unflatten(0, clip.shape[:2])
        return probabilities(decoder(features, teacher=teacher))[:, : labels.shape[1]]

    with _default_settings():
        student, teacher = heatmaps(frames[:, : labels.shape[1]], False), heatmaps(frames, True)
        pairs = (student, labels), (student, teacher.detach()), (teacher, labels)
        _descend(optimizer, sum(kl_divergence(*pair) for pair in pairs).mean())


def face_step(model, optimizer, images, gaze):
    with _default_settings():
        _descend(optimizer, angle_deg(model(images), gaze).mean())


def _descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    loss.item()
