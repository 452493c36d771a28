"""The ``out`` folder. An earlier run's results are never overwritten or deleted."""

import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from vidrec.errors import InputError, some
from vidrec.io.files import write_text

CONFIG, DONE, RESUME = "config.yaml", "done", "resume"
_LOCK = ".lock"


class AlreadyDoneError(InputError):
    """The folder holds this very run, finished."""


class RunFolder:
    def __init__(self, path: Path, config: Mapping[str, Any]) -> None:
        self.path, self._text = path, _dump(config)
        self._lock = FileLock(path / _LOCK, timeout=0)
        self._is_new = not path.exists()

    def claim(self) -> None:
        """Take an empty folder, or one that holds an unfinished run of the same config."""
        self._check()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise InputError(f"out={self.path} is in use by a job that is still running.") from None
        except OSError as error:
            raise InputError(f"out={self.path}: {error.strerror}.") from None
        self._check()
        if not (self.path / CONFIG).exists():
            write_text(self.path / CONFIG, self._text)

    def finish(self) -> None:
        write_text(self.path / DONE, "")
        shutil.rmtree(self.path / RESUME, ignore_errors=True)

    def abandon(self) -> None:
        """After wrong input: if nothing was produced, leave the folder free for the next try."""
        for path in self.path.iterdir():
            with suppress(OSError):  # fails unless it is an empty folder
                path.rmdir()
        if visible_names(self.path) == [CONFIG]:
            (self.path / CONFIG).unlink()

    def release(self) -> None:
        if self._lock.is_locked:
            (self.path / _LOCK).unlink(missing_ok=True)
            self._lock.release()
            if self._is_new:
                with suppress(OSError):  # fails unless it is empty
                    self.path.rmdir()

    def _check(self) -> None:
        contents = visible_names(self.path)
        if not contents:
            return
        advice = "Choose another out=, as nothing is ever overwritten."
        earlier = read_config(self.path)
        if earlier is None:
            raise InputError(f"out={self.path} already holds {some(contents)}. {advice}")
        now = dict(flatten(yaml.safe_load(self._text)))
        changed = {k for k in now | earlier if now.get(k) != earlier.get(k)} - {"out", "progress"}
        if changed:
            raise InputError(
                f"out={self.path} holds a run that differs in {some(sorted(changed))}. {advice}"
            )
        if DONE in contents:
            raise AlreadyDoneError(f"out={self.path} holds this run, finished. {advice}")


def visible_names(folder: Path) -> list[str]:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"out={folder} is a file; give a folder.")
    return sorted(path.name for path in folder.glob("[!.]*"))


def read_config(folder: Path) -> dict[str, Any] | None:
    """A run's settings under dotted keys, or None if the folder holds no run."""
    try:
        config = yaml.safe_load((folder / CONFIG).read_bytes())
    except (OSError, yaml.YAMLError):
        return None
    return dict(flatten(config)) if isinstance(config, dict) else None


def flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def escape_interpolation(text: str) -> str:
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


class _Dumper(yaml.SafeDumper):
    """Writes text so that Hydra reads it back unchanged: not as a number, nor to interpolate."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = None if data.isidentifier() else "'"
        return self.represent_scalar("tag:yaml.org,2002:str", escape_interpolation(data), style)


_Dumper.add_representer(str, _Dumper.represent_str)


def _dump(config: Mapping[str, Any]) -> str:
    return yaml.dump(dict(config), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10**6)
