"""Assigns whole people or recordings to training, validation and test."""

import hashlib
from collections.abc import Collection, Sequence

from pydantic import Field

from gazeflow.errors import InputError
from gazeflow.plugin.options import Options

SPLITS = ("train", "val", "test")
SUBJECT_HEADERS = [word + end for word in ("subject", "person", "participant") for end in ("", "_id", "id")]
"""A column with one of these names says who is in a row. Overlooking it would put people in two splits."""
_SPELLINGS = {"training": "train", "valid": "val", "validation": "val", "dev": "val", "testing": "test"}


class Split(Options):
    """How to split data that comes without a split, or without a part of one."""

    val: float = Field(default=0.15, gt=0, lt=1)
    """The share of people or recordings held out for validation."""
    test: float = Field(default=0.2, gt=0, lt=1)
    """The share held out for testing."""
    seed: int = 0
    """Apart from the spec's seed, so that all seeds and variants are tested on the same samples."""
    allow_shared: bool = False
    """Accept a person or recording that the data's own split puts on two sides."""


def read_split(cell: str | None) -> str | None:
    """A split's name from any usual spelling, or None if it is none of them."""
    name = (cell or "").lower()
    name = _SPELLINGS.get(name, name)
    return name if name in SPLITS else None


def shuffled(groups: Collection[str], seed: int) -> list[str]:
    """An order that depends on the names and the seed alone, not on the rows' order or a library's version."""
    return sorted(set(groups), key=lambda name: hashlib.sha256(f"{seed} {name}".encode()).digest())


def assign(
    groups: Sequence[str], given: Sequence[str | None], split: Split, unit: str, test: Collection[str] | None = None
) -> list[str]:
    """Each row's split. The given ones stand, and missing parts are drawn from training; `test` overrules them."""
    if test is not None:
        parts = ["test" if group in test else "train" for group in groups]
    else:
        parts = [part or "train" for part in given]
        seen: dict[str, str] = {}
        for group, part in zip(groups, parts, strict=True):
            if seen.setdefault(group, part) != part and not split.allow_shared:
                raise InputError(
                    f"'{group}' is in both {seen[group]} and {part}, which would flatter the results. Keep each of "
                    f"the {unit} in one split, or set `split.allow_shared: true`."
                )
    pool = shuffled({group for group, part in zip(groups, parts, strict=True) if part == "train"}, split.seed)
    total = len(set(groups))
    moved: dict[str, str] = {}
    for name, share in (("test", split.test), ("val", split.val)):
        if name not in parts:
            count = min(max(round(share * total), 1), len(pool) - 1)
            moved |= dict.fromkeys(pool[:count], name)
            pool = pool[max(count, 0) :]
    return [moved.get(group, part) if part == "train" else part for group, part in zip(groups, parts, strict=True)]


def require_all(parts: Collection[str], groups: Collection[str], unit: str) -> None:
    if missing := [name for name in SPLITS if name not in parts]:
        raise InputError(
            f"No usable samples are left for {' and '.join(missing)}: the data has {len(set(groups))} {unit}, and "
            "training, validation and testing each need their own."
        )
