"""Act on a webcam's gaze only while the model trusts it."""

import argparse
import time

import cv2

import gazeflow

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", help="a fiud run folder")
parser.add_argument("source", nargs="?", default="0", help="a camera's number, or a video")
parser.add_argument("--max-error", type=float, default=12, help="in degrees")
args = parser.parse_args()

stream = gazeflow.load(args.run).stream(explain=True, max_error=args.max_error)
camera = cv2.VideoCapture(int(args.source) if args.source.isdigit() else args.source)
while (frame := camera.read()[1]) is not None:
    faces = stream.step(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB), time.monotonic())
    for face in faces:
        if not face.rejected:
            print(f"face {face.face}: pitch {face.pitch:+.0f}°, yaw {face.yaw:+.0f}°, within {face.cone:.0f}°")
        else:
            print(f"face {face.face}: ignored ({face.reason})")
    if not faces:
        print("no face")
