"""Rows that could not be used: counted, listed, and past a stated share a reason to stop."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from gazeflow.errors import InputError

FILE = "skipped.json"


@dataclass
class Skips:
    rows: list[tuple[str, str, str]] = field(default_factory=list)
    known: list[tuple[str, str, str]] = field(default_factory=list)
    """Listed and not weighed: faults of a whole file, or rows of a file that several recordings share."""

    def add(self, where: str, reason: str, detail: object = "") -> None:
        """Record one row. `where` is its file and line; `reason` is the same for rows that fail alike."""
        self.rows.append((where, reason, str(detail)))

    def __len__(self) -> int:
        return len(self.rows)

    def lines(self, most: int = 5) -> list[str]:
        counts = Counter(reason for _, reason, _ in self.rows)
        examples = [
            f"  {where}: {reason}{f' ({detail})' if detail else ''}" for where, reason, detail in self.rows[:most]
        ]
        return [", ".join(f"{count:,} × {reason}" for reason, count in counts.most_common()), *examples]

    def enforce(self, total: int, max_share: float, unit: str = "rows") -> None:
        if len(self) > max_share * total:
            raise InputError(
                f"{len(self):,} of {total:,} {unit} cannot be used, which is over `data.max_skipped` "
                f"({max_share:.0%}): " + "\n".join(self.lines())
            )

    def save(self, folder: Path) -> None:
        (folder / FILE).write_text(json.dumps(self.rows))

    @classmethod
    def load(cls, folders: Iterable[Path]) -> "Skips":
        return cls(list(dict.fromkeys(tuple(row) for each in folders for row in json.loads((each / FILE).read_text()))))
