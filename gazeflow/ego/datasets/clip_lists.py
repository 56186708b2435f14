"""The lists of training and test clips that EGTEA and Ego4D are used with."""

from pathlib import Path

from gazeflow.ego.datasets.contract import VideoDataset
from gazeflow.errors import InputError


class ListedClips(VideoDataset):
    may_lack_gaze = True

    path: Path
    """The unpacked download."""
    train_list: Path | None = None
    """A clip on each line. The default is the list found in the download; with none, the clips are split by seed."""
    test_list: Path | None = None
    """Likewise."""

    def listed(self, patterns: list[str]) -> list[tuple[str, str, str]]:
        """Each clip's name, split and place. `{}` in a pattern stands for the split."""
        from gazeflow.data.tables import read_text

        lists = {}
        for split, given in (("train", self.train_list), ("test", self.test_list)):
            globs = (
                self.path.glob(depth + pattern.format(split)) for pattern in patterns for depth in ("", "*/", "*/*/")
            )
            lists[split] = given or next((file for found in globs for file in sorted(found)), None)
        if any(lists.values()) and not all(lists.values()):
            raise InputError(
                f"{self.path}: there is a list of clips for only one split. Set `train_list` and `test_list`."
            )
        clips = [
            (fields[0].replace("\\", "/").rpartition("/")[2].removesuffix(".mp4"), split, f"{file}:{number}")
            for split, file in lists.items()
            for number, line in enumerate(read_text(file).split("\n") if file else (), 1)
            if (fields := line.replace(",", " ").split())
        ]
        # By name, the clips that share a gaze file follow each other, and it is read once.
        return sorted(clips, key=lambda clip: clip[0])
