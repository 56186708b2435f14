import time
from itertools import cycle

import cv2


class Webcam:
    """Stands in for `cv2.VideoCapture`. Like a driver, it queues the frames that nobody has read."""

    def __init__(self, frames, rate=30):
        self.frames, self.rate, self.size = cycle(frames), rate, {}
        self.due = time.monotonic()

    def set(self, key, value):
        self.size[key] = value

    def read(self):
        time.sleep(max(self.due - time.monotonic(), 0))
        self.due += 1 / self.rate
        frame = cv2.cvtColor(next(self.frames), cv2.COLOR_RGB2BGR)
        if self.size:
            frame = cv2.resize(frame, (self.size[cv2.CAP_PROP_FRAME_WIDTH], self.size[cv2.CAP_PROP_FRAME_HEIGHT]))
        return True, frame

    def release(self):
        self.frames = None
