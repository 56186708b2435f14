"""The papers' training as plain PyTorch: float32, eager, and the encoder run on every pass."""

import torch

from gazeflow.ego.nets.decoder import probabilities
from gazeflow.ego.task import kl_divergence
from gazeflow.face.losses import angle_deg


def ego_step(encoder, decoder, optimizer, frames, labels):
    def heatmaps(clip, teacher):
        with torch.no_grad():
            features = encoder(clip.flatten(0, 1)).unflatten(0, clip.shape[:2])
        return probabilities(decoder(features, teacher=teacher))[:, : labels.shape[1]]

    student, teacher = heatmaps(frames[:, : labels.shape[1]], False), heatmaps(frames, True)
    loss = kl_divergence(student, labels) + kl_divergence(student, teacher.detach()) + kl_divergence(teacher, labels)
    _descend(optimizer, loss.mean())


def face_step(model, optimizer, images, gaze):
    _descend(optimizer, angle_deg(model(images), gaze).mean())


def _descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    loss.item()
