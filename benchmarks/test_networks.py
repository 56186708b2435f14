"""The networks at the papers' sizes, with random weights. Needs only the light dependencies."""

import time

import numpy as np
import pytest
import timm
import torch

from benchmarks import plain
from gazeflow.deploy.runtimes import TorchRuntime
from gazeflow.ego.heatmaps import label_maps
from gazeflow.ego.nets.decoder import Decoder, probabilities
from gazeflow.ego.nets.encoder import FrozenEncoder
from gazeflow.ego.spec import EgoSpec
from gazeflow.ego.stored import StreamStep
from gazeflow.ego.task import EgoTask, padded_window
from gazeflow.face.baselines import Ensemble, McDropout, Nll
from gazeflow.face.network import GazeNetwork
from gazeflow.face.options import Augment
from gazeflow.face.students import TimmStudent
from gazeflow.face.tasks import FaceTask, Samples
from gazeflow.training.device import has_bfloat16
from gazeflow.training.loop import Trainer
from gazeflow.training.options import Compute, Train

SPEC = EgoSpec.model_validate({"recipe": "ego"})
STUDENT = TimmStudent(size=224)


def ego_networks(device):
    encoder = FrozenEncoder(SPEC.encoder, fresh=False)
    return encoder.to(device), Decoder(SPEC.architecture, encoder.width, encoder.grid).to(device)


def pixels(*shape):
    return np.random.default_rng(0).integers(256, size=(*shape, 224, 224, 3), dtype=np.uint8)


def test_recomputing_the_window(timed, device):
    (encoder, decoder), window = ego_networks(device), torch.from_numpy(pixels(8)).to(device)
    with torch.no_grad():
        timed("frame/window", lambda: probabilities(decoder(encoder(window)[None])[:, -1]).cpu(), 7, device)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_streaming_one_frame(timed, device, precision):
    if precision == "bfloat16" and not has_bfloat16(device):
        pytest.skip("no bfloat16 units")
    step = StreamStep(*ego_networks(device))
    runtime, frame = TorchRuntime(step, device, getattr(torch, precision), graphed=True), pixels(1)
    state = step.decoder.start()

    def advance():
        heatmap, *state[:] = runtime(frame, *state)
        runtime.numpy([heatmap])

    timed(f"frame/{precision}", advance, 30, device)


def our_steps(task, batch_size, device, way):
    if way == "compiled" and device.type == "cpu":
        pytest.skip("compilation is measured on a GPU")
    trainer = Trainer(
        task, Train(epochs=1, batch_size=batch_size, lr=1e-5), Compute(device=device.type, compile=way == "compiled"), 0
    )
    batches = trainer.batches()
    return lambda: trainer.step(*next(batches))


@pytest.mark.parametrize("way", ["plain", "ours", "compiled"])
def test_an_ego_training_step(timed, device, way):
    """Both sides score 8 frames with 5 ahead, and no burn-in."""
    (encoder, decoder), batch = ego_networks(device), 16 if device.type == "cuda" else 2
    gaze = np.full((13, 2), 0.5)
    if way == "plain":
        frames, labels = (torch.from_numpy(each).to(device) for each in (pixels(batch, 13), label_maps(gaze[:8])[None]))
        optimizer = torch.optim.AdamW(decoder.parameters(), 1e-5)
        timed("step/plain", lambda: plain.ego_step(encoder, decoder, optimizer, frames, labels), 3, device)
        return
    features = np.random.default_rng(0).standard_normal((13, 197, 384)).astype(np.float16)
    task = EgoTask(
        decoder, SPEC.loss, 50 * batch, lambda index, rng: padded_window(features, gaze, np.ones(13, bool), 8, 5)
    )
    timed(f"step/{way}", our_steps(task, batch, device, way), 5, device)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")
@pytest.mark.parametrize("way", ["plain", "ours", "compiled"])
def test_a_face_training_step(timed, way):
    device, crops, gaze = torch.device("cuda"), pixels(128), np.tile([0, 0, -1.0], (128 * 50, 1))
    if way == "plain":
        torch.backends.cudnn.allow_tf32 = True
        model = timm.create_model("resnet18", num_classes=3).to(device)
        optimizer, images = torch.optim.AdamW(model.parameters(), 1e-5), torch.rand(128, 3, 224, 224)
        target = torch.from_numpy(gaze[:128]).float()
        timed(
            "face_step/plain",
            lambda: plain.face_step(model, optimizer, images.to(device), target.to(device)),
            30,
            device,
        )
        return
    data = Samples([crops], np.arange(len(gaze)) % 128, gaze)
    task = FaceTask(GazeNetwork(STUDENT, fresh=False), data, data, Augment(degrade=None))
    timed(f"face_step/{way}", our_steps(task, 128, device, way), 30, device)


def test_each_methods_inference(benchmark, record, device):
    """In turns, since the machine's drift between separate benchmarks is larger than the 5% in question."""
    networks = [GazeNetwork(STUDENT, fresh=False).eval().to(device) for _ in range(5)]
    crop = torch.from_numpy(pixels(1)).to(device)
    methods = {
        "mc_dropout_whole": lambda: [networks[0](crop) for _ in range(30)],
        "ensemble": lambda: Ensemble().predict(networks[::-1], crop),
        "mc_dropout": lambda: McDropout().predict(networks, crop),
        "fiud": lambda: networks[0](crop),
        "nll": lambda: Nll().predict(networks, crop),
    }
    times = {name: [] for name in methods}

    def turn():
        for name, method in methods.items():
            started = time.perf_counter()
            method()
            if device.type == "cuda":
                torch.cuda.synchronize()
            times[name].append(1000 * (time.perf_counter() - started))

    with torch.no_grad():
        benchmark.pedantic(turn, rounds=20)
    record[0].update({(device.type == "cuda", f"method/{name}"): np.median(each) for name, each in times.items()})
