"""Fingerprints of the data and code that a step depends on."""

import ast
import hashlib
import json
import os
import sys
import uuid
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.machinery import PathFinder
from importlib.metadata import packages_distributions, version
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from gazeflow import __version__


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def files_fingerprint(paths: Iterable[str | Path]) -> str:
    """Changes when a file, or any file under a folder, is added, removed or written.

    It uses the change time beside the modification time, which copying and unpacking tools set back.
    """
    state = hashlib.sha256()
    for path in paths:
        for file in _files_under(os.fspath(path)):
            try:
                stat = os.stat(file)  # noqa: PTH116 (several times faster than Path over 300,000 images)
                state.update(f"{file!r} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}".encode())
            except (OSError, ValueError):
                state.update(f"{file!r} missing".encode())
    return state.hexdigest()[:20]


def _files_under(path: str) -> Iterator[str]:
    if not os.path.isdir(path):  # noqa: PTH112
        yield path
        return
    seen = set()
    for folder, folders, names in os.walk(path, followlinks=True):
        real = os.path.realpath(folder)
        folders[:] = [] if real in seen else sorted(name for name in folders if not name.startswith("."))
        seen.add(real)
        yield from (f"{folder}{os.sep}{name}" for name in sorted(names))


def code_fingerprint(modules: Iterable[str]) -> tuple[str, dict[str, str]]:
    """A digest of the modules' source and of the source they import, with the versions of the libraries they use."""
    queue = [module for module in modules if module not in sys.stdlib_module_names]
    followed = {module.partition(".")[0] for module in queue} | {"gazeflow"}
    # A class typed into a notebook has no source to compare, so its steps are never taken from the cache.
    sources = {module: uuid.uuid4().hex for module in queue if not _source_of(module)}
    libraries = {"gazeflow": __version__}
    seen: set[str] = set()
    while queue:
        module = queue.pop()
        top = module.partition(".")[0]
        # The package's own __init__ only forwards to the entry points.
        if module in seen or top in sys.stdlib_module_names or module == "gazeflow":
            continue
        seen.add(module)
        if top not in followed and (versions := _versions(top)):
            libraries |= versions
        elif path := _source_of(module):
            sources[module], imports = _running_source(path, module)
            queue += imports
    return digest(sorted(sources.values())), dict(sorted(libraries.items()))


@cache
def _distributions() -> Any:
    return packages_distributions()


@cache
def _versions(top: str) -> dict[str, str]:
    return {name: version(name) for name in _distributions().get(top, [])}


def _source_of(module: str) -> Path | None:
    """Find a module's file without importing it or its parents."""
    origin = getattr(sys.modules.get(module), "__file__", None)
    if origin is None:
        parent = module.rpartition(".")[0]
        package = _source_of(parent) if parent else None
        if parent and (package is None or package.name != "__init__.py"):
            return None
        spec = PathFinder.find_spec(module.rpartition(".")[2], [str(package.parent)] if package else None)
        origin = spec.origin if spec else None
    return Path(origin) if origin and origin.endswith(".py") else None


def _running_source(path: Path, module: str) -> tuple[str, list[str]]:
    """An imported module keeps the fingerprint that it first had, since editing its file does not change it."""
    stat, spec = path.stat(), getattr(sys.modules.get(module), "__spec__", None)
    on_disk = _parse(path, module, stat.st_mtime_ns, stat.st_size)
    return vars(spec).setdefault("gazeflow_source", on_disk) if spec else on_disk


@cache
def _parse(path: Path, module: str, mtime_ns: int, size: int) -> tuple[str, list[str]]:
    source = path.read_bytes()
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    imports = []
    nodes: list[ast.AST] = [ast.parse(source)]
    while nodes:
        node = nodes.pop()
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            imports += [base, *(f"{base}.{alias.name}" for alias in node.names)]
        elif not (isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")):
            nodes += [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)]
    return hashlib.sha256(source).hexdigest(), imports
