"""Decodes all the frames of a part, on several threads and in bounded memory."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gazeflow.ego.inputs.footage import Videos, stacked
from gazeflow.media.decoder import open_video
from gazeflow.threads import batched, chunks, ordered_map

Batch = tuple[np.ndarray, np.ndarray]
_PIECE_BYTES = 32 * 2**20
"""Each piece begins with a seek, so it should be long. Two for each thread are held in memory."""


class _Piece(NamedTuple):
    slots: np.ndarray
    held: bool
    """Whether it is small enough to decode ahead."""


def decoded(videos: Videos, size: int, batch: int, threads: int | None = None) -> Iterator[Batch]:
    """Pixels (B, size, size, 3) and which of them could be decoded, in the order of the slots."""

    def decode(piece: _Piece) -> Iterable[Batch]:
        batches = (stacked(frames, size) for frames in batched(videos.pixels(piece.slots, size), batch))
        return list(batches) if piece.held else batches

    length = batch * max(_PIECE_BYTES // (batch * 3 * size**2), 1)
    for batches in ordered_map(decode, _pieces(videos, length), threads):
        yield from batches


def _pieces(videos: Videos, length: int) -> Iterator[_Piece]:
    for own in videos.table.with_row_index("slot").partition_by("recording", maintain_order=True):
        slots = own["slot"].to_numpy()
        if len(slots) > length and not _seekable(videos, own["video"][0]):
            # Each piece would be decoded from the video's start.
            yield _Piece(slots, held=False)
        else:
            yield from (_Piece(part, held=True) for part in chunks(slots, length))


def _seekable(videos: Videos, video: str) -> bool:
    with open_video(videos.folder / video) as opened:
        return not opened.lacks_display_times
