"""How `extends`, `--set` and an ablation's variants change a spec."""

from pathlib import Path
from typing import Any

from gazeflow.errors import InputError
from gazeflow.plugin.options import Text
from gazeflow.spec.source import read_file

MAX_EXTENDS = 16


def merge(base: Any, change: Any) -> Any:
    """Mappings merge key by key and all else is replaced. A change of `type` replaces the whole block."""
    if isinstance(base, dict) and isinstance(change, str) and base.get("type") == change:
        return base
    if isinstance(base, Text) and isinstance(change, dict) and "type" not in change:
        base = {Text.at("type", base.where, base.folder): base}
    if not (isinstance(base, dict) and isinstance(change, dict)):
        return change
    if "type" in base and change.get("type", base["type"]) != base["type"]:
        return change
    # The changed key itself is kept, since it knows the line that an error should point to.
    kept = {key: value for key, value in base.items() if key not in change}
    return kept | {key: value if key == "ablate" else merge(base.get(key), value) for key, value in change.items()}


def assign(tree: dict[str, Any], dotted: Text, value: Any) -> dict[str, Any]:
    """Apply `key.path: value`."""
    first, *rest = (Text.at(part, dotted.where, dotted.folder) for part in dotted.split("."))
    for part in reversed(rest):
        value = {part: value}
    if first == "ablate" and rest:
        # An `ablate` block is replaced whole by a spec that extends it, but `--set ablate.seeds=…` edits it.
        value = merge(tree.get("ablate"), value)
    return merge(tree, {first: value})


def layers(tree: dict[str, Any], mistakes: list[str], seen: tuple[Path, ...] = ()) -> list[dict[str, Any]]:
    """The specs that this one extends, the furthest first, and then its own keys."""
    key = next((key for key in tree if key == "extends"), None)
    if not isinstance(key, Text):
        return [tree]
    if not isinstance(tree[key], Text):
        raise InputError(f"{key.where}: extends: give the path of one spec")
    try:
        parent = tree[key].existing_path()
    except ValueError as error:
        raise InputError(f"{key.where}: extends: {error}") from None
    if parent.resolve() in seen or len(seen) > MAX_EXTENDS:
        raise InputError(f"{key.where}: extends: {parent} extends itself, or the chain is over {MAX_EXTENDS} files")
    parents = layers(read_file(parent, mistakes), mistakes, (*seen, parent.resolve()))
    return [*parents, {name: value for name, value in tree.items() if name != key}]
