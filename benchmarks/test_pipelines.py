"""Work that also needs ONNX Runtime, MediaPipe or files. CPU only."""

import os
from pathlib import Path

import cv2
import numpy as np
import pytest
import timm
import torch
from PIL import Image

import gazeflow
from benchmarks import plain
from benchmarks.test_networks import SPEC, STUDENT, ego_networks, pixels
from gazeflow.data.store import Rows
from gazeflow.deploy.onnx import export_onnx, quantise
from gazeflow.deploy.runtimes import Deployable, OnnxRuntime
from gazeflow.ego.stored import StreamStep
from gazeflow.face.calibration import Calibration
from gazeflow.face.datasets.table import FaceTable
from gazeflow.face.deployed import DeployedStudent
from gazeflow.face.network import GazeNetwork
from gazeflow.face.options import Augment
from gazeflow.face.spec import FiudSpec
from gazeflow.face.steps import factors, index, prepare
from gazeflow.face.tasks import FaceTask, Samples
from gazeflow.media.images import read_image
from gazeflow.media.video import frames
from gazeflow.training.loop import Trainer
from gazeflow.training.options import Compute, Train
from tests import tiny
from tests.files import drawn_faces, face_table, video

PHOTOS = 256


def in_8_bits(module, example, outputs, folder, batched):
    export_onnx(Deployable(lambda: module, example, outputs, {}, batched), folder / "float.onnx")
    quantise(folder / "float.onnx", folder / "int8.onnx", [example] if batched else [])
    return OnnxRuntime(folder / "int8.onnx")


def test_streaming_one_frame_in_8_bits(timed, tmp_path):
    step, frame = StreamStep(*ego_networks("cpu")).eval(), pixels(1)
    state = [tensor.numpy() for tensor in step.decoder.start()]
    example = {"frame": frame} | {f"state_{place}": zeros for place, zeros in enumerate(state)}
    runtime = in_8_bits(step, example, [f"next_{name}" for name in example], tmp_path, batched=False)

    def advance():
        _, *state[:] = runtime(frame, *state)

    timed("frame/onnx_int8", advance, 60)


def test_one_crop_in_eager_pytorch(timed):
    model, image = timm.create_model("resnet18", num_classes=4).eval(), torch.rand(1, 3, 224, 224)
    with torch.no_grad():
        timed("crop/eager", lambda: model(image), 100)


def test_one_crop_in_8_bits(timed, tmp_path):
    calibration = Calibration(offset=0, slope=1, cone_factor=2, coverage=0.9, quantiles=[])
    student, crop = DeployedStudent(GazeNetwork(STUDENT, fresh=False), calibration).eval(), pixels(1)
    runtime = in_8_bits(student, {"crops": pixels(2)}, ["gaze", "sigma", "expected", "cone"], tmp_path, batched=True)
    timed("crop/onnx_int8", lambda: runtime(crop), 200)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    dataset = FaceTable(path=face_table(folder, people=8, each=PHOTOS // 8))
    index.index(folder, dataset)
    return {"index": folder, "dataset": dataset}


class Files(torch.utils.data.Dataset):
    def __init__(self, folder):
        from torchvision import transforms

        self.paths = sorted(folder.rglob("*.jpg"))
        augment = [
            transforms.RandomResizedCrop(224, (0.8, 1)),
            transforms.RandomHorizontalFlip(),
            transforms.ColorJitter(0.2),
        ]
        self.transform = transforms.Compose([*augment, transforms.ToTensor(), transforms.Normalize(0.45, 0.225)])

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, row):
        return self.transform(Image.open(self.paths[row])), torch.tensor([0, 0, -1.0])


def test_a_plain_face_epoch(timed, photos):
    model = timm.create_model("resnet18", num_classes=3)
    optimizer, loader = (
        torch.optim.AdamW(model.parameters(), 1e-5),
        torch.utils.data.DataLoader(Files(photos["index"]), 128, True),
    )
    timed("epoch/plain", lambda: [plain.face_step(model, optimizer, *batch) for batch in loader], 1)


def test_our_face_epoch(timed, photos, tmp_path):
    prepare.landmarks(tmp_path, **photos)
    prepare.crops(tmp_path, tmp_path, 224, **photos)
    data = Samples([Rows(tmp_path / "crops.npy")], np.arange(PHOTOS), np.tile([0, 0, -1.0], (PHOTOS, 1)))
    task = FaceTask(GazeNetwork(STUDENT, fresh=False), data, data, Augment(degrade=None))
    trainer = Trainer(task, Train(epochs=1, batch_size=128, lr=1e-5), Compute(device="cpu"), 0)
    timed("epoch/ours", lambda: [trainer.step(*each) for each in trainer.batches()], 2)


@pytest.fixture
def on_cores():
    """Confines every thread of the process, MediaPipe's own included."""
    if not hasattr(os, "sched_setaffinity") or len(every := sorted(os.sched_getaffinity(0))) < 2:
        pytest.skip("needs Linux and two cores")

    def confine(count):
        for thread in Path("/proc/self/task").iterdir():
            os.sched_setaffinity(int(thread.name), every[:count])

    yield confine
    confine(len(every))


def test_bare_mediapipe(timed, photos, on_cores):
    solutions = pytest.importorskip("mediapipe.python.solutions")
    mesh = solutions.face_mesh.FaceMesh(static_image_mode=True, refine_landmarks=True)
    images = [read_image(path) for path in photos["index"].rglob("*.jpg")]
    on_cores(1)
    timed("factors/bare", lambda: [mesh.process(image) is None for image in images], 3)


@pytest.mark.parametrize("cores", [1, 2])
def test_factor_extraction(timed, photos, on_cores, cores, tmp_path):
    """From the files to the Parquet table."""

    def extract():
        prepare.landmarks(tmp_path, **photos)
        factors.factors(tmp_path, tmp_path, FiudSpec.model_fields["factors"].default, **photos)

    on_cores(cores)
    timed(f"factors/{cores}", extract, 3)


@pytest.mark.parametrize("recipe", ["fiud", "ego"])
def test_end_to_end_latency(timed, record, recipe, tmp_path, monkeypatch):
    """Decoding a 640×480 frame, finding any face, and the paper's network in 8 bits, one frame after another."""
    monkeypatch.setenv("GAZEFLOW_CACHE", str(tmp_path / "cache"))
    sized = {"student": STUDENT.changed(pretrained=False).as_dict()}
    if recipe == "ego":
        sized = {
            "encoder": {"pretrained": False},
            "decoder": SPEC.decoder.as_dict(),
            "data": {"videos": 3, "seconds": 1},
        }
    folder = gazeflow.run((tiny.face() if recipe == "fiud" else tiny.ego()) | sized, out=tmp_path / "run").folder
    model = gazeflow.load(folder)
    deployed = model.deployable
    # Barely trained weights may fail the check on validation data, which has no bearing on the time.
    model._opened = (
        in_8_bits(deployed.build(), deployed.example, deployed.outputs, tmp_path, deployed.batched),
        "onnx_int8",
    )
    face = cv2.resize(drawn_faces(1, 1)[0][1], (300, 300))
    clip = video(
        tmp_path / "clip.mp4",
        [np.pad(face, [(90, 90), (n + 60, 280 - n), (0, 0)], "edge") for n in range(201)],
        rate=30,
    )
    decoded, stream = frames(clip), model.stream()
    times = timed(f"latency/{recipe}", lambda: stream.step(*next(decoded)[::-1]), 200)
    median, slow = 1000 * np.percentile(times, [50, 95])
    record[1].append(f"End to end, {recipe}: median {median:.1f} ms, 95th percentile {slow:.1f} ms a frame")
