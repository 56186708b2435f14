"""Opens a sample of the images, and checks the labels against their landmarks."""

import json
from pathlib import Path

import numpy as np

from gazeflow.data.skips import Skips
from gazeflow.errors import InputError
from gazeflow.face.datasets.contract import Face, FaceDataset
from gazeflow.face.datasets.label_checks import direction_findings, unit_findings
from gazeflow.face.detect.finder import main_face
from gazeflow.face.geometry import mesh
from gazeflow.face.inputs.crop import crop, face_box
from gazeflow.face.predict.draw import TILE, annotated
from gazeflow.face.steps.index import load, read_index
from gazeflow.media.draw import sheet
from gazeflow.media.images import encode
from gazeflow.progress import track
from gazeflow.threads import ordered_map

OPENED, SEARCHED, SHOWN = 5000, 400, 32


def check(out: Path, index: Path, dataset: FaceDataset) -> None:
    table = read_index(index)
    rows = np.random.default_rng(0).permutation(table.height)[:OPENED].tolist()
    faces, detect = [Face(*row) for row in table[rows].iter_rows()], dataset.crop == "detect"

    def look(place: int) -> tuple[np.ndarray | None, np.ndarray | None] | InputError:
        try:
            image = load(dataset, faces[place]) if faces[place].file or place < SEARCHED else None
        except InputError as error:
            return error
        if image is None or place >= SEARCHED:
            return None, None
        landmarks = main_face(image, detect)
        box = face_box(landmarks) if detect and landmarks is not None else None
        return landmarks, crop(image, box, TILE) if place < SHOWN else None

    skips, unreadable, tiles, estimates = Skips(), [], [], []
    for place, seen in enumerate(track(ordered_map(look, range(len(faces))), "checking", len(faces))):
        face = faces[place]
        if isinstance(seen, InputError):
            skips.add(face.where, "unreadable image", seen)
            unreadable.append(rows[place])
            continue
        landmarks, tile = seen
        label = face.pitch_deg, face.yaw_deg
        if landmarks is not None:
            estimates.append([label, mesh.head_pose(landmarks)[:2], mesh.eye_in_head(landmarks)])
        if tile is not None:
            tiles.append(annotated(tile, f"pitch {label[0]:+.0f} yaw {label[1]:+.0f}", label))
    skips.enforce(len(faces), dataset.max_skipped, "images opened")
    skips.save(out)

    labels, head, eyes = np.array(estimates).reshape(-1, 3, 2).transpose(1, 0, 2)
    findings, remarks = direction_findings(labels, head, eyes)
    searched = min(SEARCHED, len(faces))
    if len(faces) < table.height:
        remarks.append(f"Opened {len(faces):,} of the images. A run opens them all.")
    remarks.append(f"MediaPipe found a face in {len(estimates)} of {searched} images tried.")
    findings = unit_findings(table.select("pitch_deg", "yaw_deg").to_numpy()) | findings
    (out / "check.json").write_text(json.dumps({"findings": findings, "remarks": remarks, "unreadable": unreadable}))
    (out / "contact_sheet.png").write_bytes(encode(sheet(tiles, 8), "PNG"))
