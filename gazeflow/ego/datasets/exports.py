"""Finds the recordings in a folder of eye-tracker exports."""

from collections.abc import Iterator
from pathlib import Path

from gazeflow.ego.datasets.contract import VideoDataset
from gazeflow.errors import InputError


class Exports(VideoDataset):
    path: Path
    """One recording's folder, or a folder with many at any depth."""

    def find(self, pattern: str) -> Iterator[tuple[str, Path]]:
        """Each matching file, with a name for the recording that it belongs to."""
        files = sorted(self.path.rglob(pattern))
        if not files:
            raise InputError(f"{self.path} is not a folder with a {self.name} recording: it holds no '{pattern}'")
        for file in files:
            yield self.path.name if file.parent == self.path else file.parent.relative_to(self.path).as_posix(), file
