"""Checkpoints: tensors and plain values under a format version. Loading one runs no code."""

import pickle
from os import PathLike
from pathlib import Path

import torch

from vidrec.errors import BadFileError, InputError
from vidrec.io.files import atomic
from vidrec.tasks.concepts import Concepts

FORMAT_VERSION = 1
_TASKS = {"concepts": Concepts}


def save(task: Concepts, path: Path) -> None:
    name = next(name for name, kind in _TASKS.items() if isinstance(task, kind))
    state = {key: tensor.cpu() for key, tensor in task.state_dict().items()}
    stored = {
        "vidrec": FORMAT_VERSION,
        "task": name,
        "description": task.describe(),
        "state": state,
    }
    with atomic(path) as partial:
        torch.save(stored, partial)


def load(ckpt: str | PathLike[str], device: str | torch.device = "cpu") -> Concepts:
    """The trained task in a checkpoint. It reads that one file, and nothing else."""
    path = Path(ckpt)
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
    try:
        with torch.random.fork_rng(devices=[]):
            task = _TASKS[stored["task"]].rebuild(stored["description"], stored["state"])
    except InputError as error:
        raise BadFileError(path, str(error)) from None
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
        reason = f"does not fit the code of its parts ({type(error).__name__}: {str(error)[:300]})"
        raise BadFileError(path, reason) from None
    return task.to(device)
