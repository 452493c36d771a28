"""A folder of costly results, named by a hash of everything that they depend on."""

import hashlib
import json
import os
import pickle
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from vidrec.errors import InputError
from vidrec.io.files import atomic

# The user chooses the folder, so nothing in it is deleted unless it is named like this.
_ENTRY = re.compile(r"vidrec-[0-9a-f]{40}\.\w+")
_ABANDONED = re.compile(r"\.partial-[0-9a-f]{32}\.\w+")
_ABANDONED_AFTER = 24 * 3600


def default_cache_dir() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("VIDREC_CACHE") or Path(home) / "vidrec")


class Cache:
    """Entries are written atomically, so processes may share the folder. When it outgrows
    ``limit_gb``, the entries that were used longest ago are deleted."""

    def __init__(self, folder: Path | None = None, limit_gb: float = 20.0) -> None:
        self.folder = folder or default_cache_dir()
        self._limit = limit_gb * 1e9
        self._room = 0.0  # bytes that may be written before the folder is measured again
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cache.dir={self.folder}: {error.strerror}.") from None

    def path(self, kind: str, key: object, suffix: str) -> Path:
        digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
        return self.folder / kind / f"vidrec-{digest[:40]}{suffix}"

    def file(self, kind: str, key: object, suffix: str, make: Callable[[Path], None]) -> Path:
        """The path of an entry, which ``make(path)`` writes if it is not there."""
        path = self.path(kind, key, suffix)
        try:
            os.utime(path)
        except FileNotFoundError:
            with atomic(path) as partial:
                make(partial)
            self._make_room(path)
        return path

    def get(self, kind: str, key: object) -> Any:
        """Stored tensors and plain values, or None."""
        path = self.path(kind, key, ".pt")
        try:
            value = torch.load(path, map_location="cpu", weights_only=True)
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError):
            return None  # absent or damaged: either way it is computed again
        with suppress(OSError):
            os.utime(path)
        return value

    def put(self, kind: str, key: object, value: object) -> None:
        path = self.path(kind, key, ".pt")
        with atomic(path) as partial:
            torch.save(value, partial)
        self._make_room(path)

    def _make_room(self, newest: Path) -> None:
        with suppress(FileNotFoundError):
            self._room -= newest.stat().st_size
        if self._room >= 0:
            return
        entries = []
        for path in self.folder.glob("*/*"):
            with suppress(FileNotFoundError):  # another process may be pruning too
                if _ENTRY.fullmatch(path.name):
                    stat = path.stat()
                    entries.append((stat.st_mtime_ns, stat.st_size, path))
                elif _ABANDONED.fullmatch(path.name):  # noqa: SIM102
                    if time.time() - path.stat().st_mtime > _ABANDONED_AFTER:
                        path.unlink()
        total = sum(size for _, size, _ in entries)
        goal = 0.9 * self._limit if total > self._limit else total
        for _, size, path in sorted(entries):
            if total > goal and path != newest:
                path.unlink(missing_ok=True)
                total -= size
        self._room = min(self._limit - total, 0.1 * self._limit)
