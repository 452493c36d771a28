"""Checkpoints: tensors and plain values under a format version. Loading one runs no code."""

import pickle
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import torch

from vidrec.errors import BadFileError, InputError
from vidrec.io.files import atomic

FORMAT_VERSION = 1
# Each is the class of that name in vidrec.tasks.<key>, which is imported only when needed.
_TASKS = {"concepts": "Concepts", "localize": "Localize"}
_WHAT = {"Concepts": "concept detector", "Localize": "localiser"}

Task = TypeVar("Task")


def save(task: Any, path: Path) -> None:
    name = next(name for name in _TASKS if isinstance(task, _class_of(name)))
    state = {key: tensor.cpu() for key, tensor in task.state_dict().items()}
    stored = {
        "vidrec": FORMAT_VERSION,
        "task": name,
        "description": task.describe(),
        "state": state,
    }
    with atomic(path) as partial:
        torch.save(stored, partial)


def load(ckpt: str | PathLike[str], device: str | torch.device = "cpu") -> Any:
    """The `Concepts` or `Localize` in a checkpoint. It reads that one file, and nothing else."""
    path = Path(ckpt)
    stored = _read(path)
    try:
        with torch.random.fork_rng(devices=[]):
            task = _class_of(stored["task"]).rebuild(stored["description"], stored["state"])
    except InputError as error:
        raise BadFileError(path, str(error)) from None
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
        reason = f"does not fit the code of its parts ({type(error).__name__}: {str(error)[:300]})"
        raise BadFileError(path, reason) from None
    return task.to(device)


def load_as(kind: type[Task], ckpt: Path, device: str | torch.device = "cpu") -> Task:
    """As `load`, where only one kind of task will do."""
    task = load(ckpt, device)
    if not isinstance(task, kind):
        held, wanted = _WHAT[type(task).__name__], _WHAT[kind.__name__]
        raise BadFileError(ckpt, f"it holds a {held}, and a {wanted} is needed here")
    return task


def task_name(path: Path) -> str:
    return str(_read(path).get("task"))


def _class_of(name: str) -> Any:
    attribute = _TASKS[name]  # first, so that a file cannot name any other module
    return getattr(import_module(f"vidrec.tasks.{name}"), attribute)


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        inside = path / "model.ckpt"
        raise BadFileError(path, f"give {inside}" if inside.is_file() else "no such checkpoint")
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError:
        raise BadFileError(path, "refused: it holds more than tensors and plain values") from None
    except (OSError, RuntimeError, EOFError):
        raise BadFileError(path, "not a checkpoint, or cut off") from None
    version = stored.get("vidrec") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise BadFileError(path, "not a model.ckpt that vidrec wrote")
    if version > FORMAT_VERSION:
        raise BadFileError(path, f"written in format {version} by a newer vidrec; please upgrade")
    return stored
