"""What a run folder keeps so that it can be compared with others later."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from gazeflow.errors import InputError
from gazeflow.evaluate.scores import Score

FILE = "resamples.json"
_FORMAT = 1


@dataclass(frozen=True)
class Record:
    method: str
    """The deployed one."""
    seed: int
    settings: str | None
    """A digest of the spec but for its seed. None for an evaluation, whose spec does not describe its model."""
    scores: list[Score]
    labels: dict[str, str]
    alerts: list[str]

    def save(self, folder: Path) -> None:
        (folder / FILE).write_text(json.dumps({"format": _FORMAT, **asdict(self)}))

    @classmethod
    def load(cls, folder: Path) -> "Record":
        if not (folder / FILE).is_file():
            if (folder / "metrics.csv").is_file():
                raise InputError(
                    f"{folder} has no {FILE}, which older versions of gazeflow did not write, so its scores cannot be "
                    f"paired. Run `gazeflow evaluate {folder} DATA --out DIR`, and compare DIR."
                )
            raise InputError(f"{folder} is not the folder of a finished run, evaluation or ablation")
        try:
            fields = json.loads((folder / FILE).read_bytes())
            if fields.pop("format") != _FORMAT:
                raise InputError(f"{folder / FILE} was written by a newer gazeflow. Upgrade this one.")
            return cls(**fields | {"scores": [Score.from_dict(score) for score in fields["scores"]]})
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{folder / FILE} is damaged: {error}") from None
