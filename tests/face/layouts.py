"""The face benchmarks in their true layouts. Every label is the planted gaze."""

import h5py
import numpy as np
from scipy.io import savemat

from tests.files import drawn_faces, save

PITCH, YAW = 10.0, 25.0
_P, _Y = np.radians([PITCH, YAW])
PEOPLE, EACH = 4, 6


def _people():
    faces = [pixels for _, pixels in drawn_faces(PEOPLE, EACH)]
    return list(enumerate(faces[person * EACH :][:EACH] for person in range(PEOPLE)))


def mpii_original(root):
    # A frontal head on the camera's axis, so that normalisation turns nothing. The target is up and to the left.
    target = np.array([0, 0, 600]) + 500 * np.array([-np.cos(_P) * np.sin(_Y), -np.sin(_P), -np.cos(_P) * np.cos(_Y)])
    for person, images in _people():
        folder = root / "MPIIFaceGaze" / f"p{person:02d}"
        for shot, pixels in enumerate(images):
            save(folder / f"day01/{shot:04d}.jpg", pixels)
        numbers = " ".join(map(str, [*[0] * 14, 0, 0, 0, 0, 0, 600, 0, 0, 600, *target]))
        save(folder / f"p{person:02d}.txt", "".join(f"day01/{shot:04d}.jpg {numbers} left\n" for shot in range(EACH)))
        (folder / "Calibration").mkdir()
        camera = {"cameraMatrix": [[900, 0, 96], [0, 900, 96], [0, 0, 1]], "distCoeffs": np.zeros((1, 5))}
        savemat(folder / "Calibration/Camera.mat", camera)


def mpii_normalised(root):
    (root / "MPIIFaceGaze_normalizad").mkdir(parents=True)
    for person, images in _people():
        with h5py.File(root / "MPIIFaceGaze_normalizad" / f"p{person:02d}.mat", "w") as file:
            file["Data/data"] = np.stack(images)[..., ::-1].transpose(0, 3, 1, 2)
            file["Data/label"] = [[_P, _Y, -1, -1, *[0] * 12]] * EACH


def mpii_gazehub(root):
    for person, images in _people():
        lines = ["Face Left Right Origin WhichEye 3DGaze 3DHead 2DGaze 2DHead Rmat Smat GazeOrigin"]
        for shot, pixels in enumerate(images):
            save(root / f"Image/p{person:02d}/face/{shot}.jpg", pixels)
            lines.append(
                f"p{person:02d}\\face\\{shot}.jpg l r day01/0.jpg left 0,0,1 0,0,1 {_Y},{_P} 1,1 0,0,0 1,1,1 0,0,6"
            )
        save(root / f"Label/p{person:02d}.label", "\r\n".join(lines))


_GAZE360_DIRECTION = [np.cos(_P) * np.sin(_Y), np.sin(_P), -np.cos(_P) * np.cos(_Y)]
_SPLIT_OF = [0, 0, 1, 2]


def gaze360_lists(root):
    lists = dict.fromkeys(("train", "validation", "test"), "")
    for person, images in _people():
        for shot, pixels in enumerate(images):
            save(root / "imgs" / (name := f"rec_{person:03d}/head/000007/{shot:06d}.jpg"), pixels)
            lists[list(lists)[_SPLIT_OF[person]]] += f"{name} {' '.join(map(str, _GAZE360_DIRECTION))} \n"
    for name, text in lists.items():
        save(root / f"{name}.txt", text)


def gaze360_original(root):
    gaze360_lists(root)
    recording = np.repeat(np.arange(PEOPLE), EACH)
    metadata = {
        "recordings": np.array([f"rec_{person:03d}" for person in range(PEOPLE)], object),
        "splits": np.array(["train", "val", "test", "unused"], object),
        "recording": [*recording, 0],
        "frame": [*np.tile(np.arange(EACH), PEOPLE), 99],
        "person_identity": [7] * (len(recording) + 1),
        "split": [*np.take(_SPLIT_OF, recording), 3],
        "gaze_dir": [_GAZE360_DIRECTION] * (len(recording) + 1),
    }
    savemat(root / "metadata.mat", metadata)


def gaze360_gazehub(root):
    lists = dict.fromkeys(("train", "val", "test"), "Face Left Right Origin 3DGaze 2DGaze\n")
    for person, images in _people():
        for shot, pixels in enumerate(images):
            split = list(lists)[_SPLIT_OF[person]]
            save(root / "Image" / (name := f"{split}/Face/{person}{shot}.jpg"), pixels)
            lists[split] += f"{name} l r rec_{person:03d}/head/000007/{shot:06d}.jpg 0,0,-1 {_Y},{_P}\n"
    for name, text in lists.items():
        save(root / f"Label/{name}.label", text)


def xgaze_hdf5(root):
    for person, images in [*_people(), (9, _people()[0][1])]:
        folder = root / ("test" if person == 9 else "train")
        folder.mkdir(parents=True, exist_ok=True)
        with h5py.File(folder / f"subject{person:04d}.h5", "w") as file:
            file["face_patch"], file["face_head_pose"] = np.stack(images)[..., ::-1], np.ones((EACH, 2))
            if person != 9:
                file["face_gaze"] = [[_P, _Y]] * EACH


def xgaze_gazehub(root):
    lines = ["face gaze head origin cam_index frame_index normmat"]
    for person, images in _people():
        for shot, pixels in enumerate(images):
            save(root / "Image/train" / (name := f"subject{person:04d}/{shot}.jpg"), pixels)
            lines.append(f"{name} {_P},{_Y} 1,1 x 0 {shot} 1,0,0")
    save(root / "Label/train.label", "\n".join(lines))
    save(root / "Label/test.label", "face head origin cam_index frame_index normmat\nsubject0009/0.jpg 1,1 x 0 0 1,0,0")


FORMS = {
    mpii_original: "mpiifacegaze",
    mpii_normalised: "mpiifacegaze",
    mpii_gazehub: "mpiifacegaze",
    gaze360_original: "gaze360",
    gaze360_lists: "gaze360",
    gaze360_gazehub: "gaze360",
    xgaze_hdf5: "eth_xgaze",
    xgaze_gazehub: "eth_xgaze",
}
