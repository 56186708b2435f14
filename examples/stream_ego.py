"""Follow the gaze in first-person video, one frame at a time."""

import argparse

import av
import numpy as np

import gazeflow

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", help="an ego run folder")
parser.add_argument("video")
args = parser.parse_args()

stream = gazeflow.load(args.run).stream()
with av.open(args.video) as video:
    for frame in video.decode(video=0):
        upright = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
        gaze = stream.step(upright, frame.time)
        print(f"{frame.time:.2f} s: x {gaze.x:.3f}, y {gaze.y:.3f}, confidence {gaze.confidence:.2f}")
