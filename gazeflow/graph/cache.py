"""The step cache. Folders are its only state, and any of them may be deleted."""

import json
import os
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from gazeflow.errors import InputError
from gazeflow.graph.fingerprint import digest
from gazeflow.graph.step import Step
from gazeflow.progress import say
from gazeflow.training.options import RESUME_SUFFIX

MANIFEST = ".entry.json"
_ALWAYS_CHECKED_BYTES = 2**28
_ENTRY = re.compile(r".+-[0-9a-f]{20}(\.partial|\.resume)?")


def cache_root() -> Path:
    return Path(os.environ.get("GAZEFLOW_CACHE") or user_cache_path("gazeflow")).expanduser().resolve()


class Cache:
    def __init__(self, root: Path | None = None) -> None:
        self.root = root or cache_root()

    def folder(self, step: Step) -> Path:
        return self.root / "steps" / step.key

    def partial(self, step: Step) -> Path:
        return self.folder(step).with_name(f"{step.key}.partial")

    def entries(self) -> list[Path]:
        """Finished entries, and what interrupted steps left behind."""
        return sorted(path for path in (self.root / "steps").glob("*") if _ENTRY.fullmatch(path.name))

    def manifest(self, folder: Path) -> dict[str, Any] | None:
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            return manifest if manifest.pop("digest") == digest(manifest) else None
        except (OSError, ValueError, KeyError, AttributeError, TypeError):
            return None

    def flaw(self, step: Step) -> str | None:
        """Why the step's entry cannot be used, or None if it can. Check a step's inputs first."""
        folder = self.folder(step)
        if not folder.is_dir():
            return "missing"
        manifest = self.manifest(folder)
        if manifest is None or not all(_intact(folder / name, *record) for name, record in manifest["files"].items()):
            return "its entry is damaged"
        if manifest["made_from"] != self._input_contents(step):
            # Training on a GPU is not repeatable to the bit, so a rebuilt input may not be the one that was used.
            return "an input was rebuilt"
        return None

    def mark_used(self, step: Step) -> None:
        with suppress(OSError):
            os.utime(self.folder(step))

    def lock(self, key: str) -> FileLock:
        try:
            (self.root / "locks").mkdir(parents=True, exist_ok=True)
            (self.root / "locks" / key).touch()
        except (NotADirectoryError, FileExistsError, PermissionError) as error:
            raise InputError(f"Cannot keep the cache at {self.root}: {error.strerror}. Set GAZEFLOW_CACHE.") from None
        return FileLock(self.root / "locks" / key)

    @contextmanager
    def locked(self, step: Step) -> Iterator[None]:
        lock = self.lock(step.key)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            say(f"  waiting for another run that is building {step.name}")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def scratch(self, step: Step) -> Iterator[Path]:
        """An empty folder to build in, removed unless it is committed. Hold the step's lock."""
        partial = self.partial(step)
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        try:
            yield partial
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def commit(self, step: Step, facts: dict[str, Any]) -> None:
        partial, folder = self.partial(step), self.folder(step)
        files = {
            path.relative_to(partial).as_posix(): [path.stat().st_size, _checksum(path), path.stat().st_mtime_ns]
            for path in sorted(partial.rglob("*"))
            if path.is_file()
        }
        manifest = {"identity": step.identity, "made_from": self._input_contents(step), "files": files, "facts": facts}
        (partial / MANIFEST).write_text(json.dumps({**manifest, "digest": digest(manifest)}))
        shutil.rmtree(folder, ignore_errors=True)
        partial.rename(folder)
        shutil.rmtree(partial.with_suffix(RESUME_SUFFIX), ignore_errors=True)

    def remove(self, entry: Path) -> bool:
        """Delete an entry, unless a run is building it."""
        try:
            with self.lock(entry.name.removesuffix(".partial").removesuffix(RESUME_SUFFIX)).acquire(blocking=False):
                shutil.rmtree(entry)
        except Timeout:
            return False
        return True

    def _input_contents(self, step: Step) -> list[str]:
        manifests = [self.manifest(self.folder(parent)) or {"files": {}} for parent in step.parents]
        return [digest({name: record[:2] for name, record in each["files"].items()}) for each in manifests]


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _intact(path: Path, size: int, checksum: int, mtime_ns: int) -> bool:
    try:
        stat = path.stat()
        # Reading a 46 GB feature store on every run would cost more than it protects.
        untouched = size > _ALWAYS_CHECKED_BYTES and stat.st_mtime_ns == mtime_ns
        return stat.st_size == size and (untouched or _checksum(path) == checksum)
    except OSError:
        return False
