"""Says why steps are not cached, for `gazeflow plan`."""

from collections.abc import Iterable, Iterator
from typing import Any

from gazeflow.graph.cache import Cache
from gazeflow.graph.step import Step, in_order


def reasons(targets: Iterable[Step], cache: Cache) -> Iterator[tuple[Step, str | None]]:
    """Each step in order, with why it will run, or None if it is cached."""
    stale: set[str] = set()
    entries = cache.entries()
    for step in in_order(targets):
        after = list(dict.fromkeys(parent.name for parent in step.parents if parent.key in stale))
        reason = f"follows {', '.join(after)}" if after else cache.flaw(step)
        if reason == "missing":
            same_name = [cache.manifest(entry) for entry in entries if entry.name.rpartition("-")[0] == step.name]
            changes = [_changes(entry["identity"], step.identity) for entry in same_name if entry]
            reason = "; ".join(min(changes, key=len)[:3]) if changes else "never run"
        if reason is not None:
            stale.add(step.key)
        yield step, reason


def _changes(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    changes = [*_differences(old["options"], new["options"], ""), *_differences(old["libraries"], new["libraries"], "")]
    changes += [f"its input {name} changed" for name, keys in new["inputs"].items() if old["inputs"].get(name) != keys]
    changes += [f"its {part} changed" for part in ("data", "code") if old[part] != new[part]]
    return changes or ["never run"]


def _differences(old: Any, new: Any, path: str) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in ["type"] if old.get("type") != new.get("type") else {**old, **new}:
            yield from _differences(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    elif old != new:
        yield f"{path} changed" if isinstance(new, list | dict) else f"{path} was {old}, is {new}"
