"""Validates a spec's tree, and words each mistake with its file, line and key."""

import re
from collections.abc import Sequence
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from gazeflow.errors import suggest
from gazeflow.plugin.component import Component
from gazeflow.plugin.options import Options, Text, Unknown
from gazeflow.recipe import Recipe, Spec

M = TypeVar("M", bound=Options)


class _Head(Options):
    recipe: Recipe


def default_types(tree: dict[str, Any]) -> dict[str, Any]:
    """The default `type` of each component that the spec mentions."""
    head = validate_block(_Head, {"recipe": tree.get("recipe")}, "", [])
    defaults = {key: field.default for key, field in head.recipe.spec_class().model_fields.items()} if head else {}
    return {
        key: {"type": value.name} for key, value in defaults.items() if key in tree and isinstance(value, Component)
    }


def validate_spec(tree: dict[str, Any], name: str, mistakes: list[str]) -> Spec | None:
    """The spec, or None with the reasons added to `mistakes`."""
    if "recipe" not in tree:
        typo = next((key for key in tree if "'recipe'" in suggest(key, ["recipe"])), None)
        hint = f" Did you mean it by '{typo}'?" if typo else ""
        mistakes.append(f"{getattr(typo, 'where', name)}: recipe: this key is required, as in `recipe: fiud`.{hint}")
        return None
    head = validate_block(_Head, {key: value for key, value in tree.items() if key == "recipe"}, name, mistakes)
    spec = validate_block(head.recipe.spec_class(), tree, name, mistakes) if head else None
    if spec:
        mistakes += [f"{locate(tree, key.split('.'), name)}: {key}: {message}" for key, message in spec.conflicts()]
    return spec


def validate_block(model: type[M], tree: dict[str, Any], name: str, mistakes: list[str]) -> M | None:
    try:
        return model.model_validate(tree)
    except ValidationError as failure:
        for error in failure.errors():
            key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"])[1:]
            mistakes.append(f"{locate(tree, error['loc'], name)}: {key}: {_word(error)}")
        return None


def locate(tree: Any, path: Sequence[str | int], where: str) -> str:
    """Where the deepest part of `path` that the user wrote was written."""
    for part in path:
        if isinstance(tree, dict) and part in tree:
            where = getattr(next(key for key in tree if key == part), "where", where)
        elif not (isinstance(tree, list) and isinstance(part, int)):
            break
        tree = tree[part]
    return tree.where if isinstance(tree, Text) else where


def _word(error: ErrorDetails) -> str:
    given = error["input"]
    if isinstance(given, Unknown):
        return f"unknown key. {given.hint}"
    if error["type"] == "missing":
        return "this key is required"
    if error["type"] == "literal_error" and isinstance(given, str):
        choices = re.findall(r"'([^']*)'", error["ctx"]["expected"])
        return f"unknown value '{given}'. {suggest(given, choices)}"
    if error["type"] in ("spec", "value_error"):
        return error["msg"].removeprefix("Value error, ")
    message = {"model_type": "should be a block of keys", "is_instance_of": "should be a path"}.get(
        error["type"], error["msg"].removeprefix("Input ")
    )
    comma = isinstance(given, str) and re.fullmatch(r"-?\d+,\d+", given)
    return f"{message}, but is {str(given)[:60]!r}" + (". Write decimals with a point." if comma else "")
