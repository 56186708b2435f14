"""Tobii Pro Glasses 3 recordings."""

import gzip
import json
import zlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from gazeflow.data.skips import Skips
from gazeflow.ego.datasets.contract import Gaze, Recording
from gazeflow.ego.datasets.exports import Exports, wearer
from gazeflow.errors import InputError

if TYPE_CHECKING:
    from gazeflow.media.video import VideoInfo

_LONGEST_LINE = 100_000


class TobiiGlasses3(Exports):
    """Recording folders from Tobii Pro Glasses 3, with `scenevideo.mp4` and `gazedata.gz`."""

    name = "tobii_glasses3"

    def recordings(self, skips: Skips) -> Iterable[Recording]:
        for name, gaze in self.find("gazedata.gz"):
            person = wearer(gaze.parent / "meta/participant", "name")
            yield Recording(name, gaze.with_name("scenevideo.mp4"), gaze, group=person, where=str(gaze))

    def gaze(self, recording: Recording, video: "VideoInfo | None", skips: Skips) -> Gaze:
        samples, number = [], 0
        try:
            with gzip.open(recording.gaze) as file:
                for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), b""), 1):
                    try:
                        if line.strip() and (entry := json.loads(line))["type"] == "gaze":
                            x, y = (entry.get("data") or {}).get("gaze2d") or (np.nan, np.nan)
                            samples.append((float(entry["timestamp"]), float(x), float(y)))
                    except (ValueError, KeyError, TypeError, AttributeError):
                        skips.add(f"{recording.gaze}:{number}", "not a gaze sample")
        except (OSError, EOFError, zlib.error) as error:
            if not samples:
                raise InputError(f"{recording.gaze}: cannot read this file: {error}") from None
            skips.add(f"{recording.gaze}:{number + 1}", "the file is cut short here")
        table = np.array(samples).reshape(-1, 3)
        return Gaze(table[:, 0], table[:, 1:])
