"""Which function runs a command. Importing this does not import torch."""

from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from vidrec.errors import InputError, unknown

Job = Callable[[Mapping[str, Any]], None]

# By an experiment's `task`: the function in this package for each command that it has.
_JOBS = {
    "concepts": {"train": "train:train"},
    "localize": {"train": "localize_training:train"},
    "proposals": {"eval": "proposals:evaluate", "predict": "proposals:predict"},
    "flow": {"eval": "flow:evaluate", "predict": "flow:predict"},
    "segment": {"eval": "segment:evaluate", "predict": "segment:predict"},
    "segment_features": {"eval": "segment:evaluate", "predict": "segment:predict"},
    "stabilize": {"predict": "stabilize:predict"},
    "magnify": {"predict": "magnify:predict"},
    "pulse": {"predict": "pulse:predict"},
}
_FROM_CHECKPOINT = {"eval": "evaluate:evaluate", "predict": "predict:predict"}
_FROM_LOCALIZER = {"eval": "localize:evaluate", "predict": "localize:predict"}
_SOURCES = {"eval": "data=…", "predict": "input=…"}


def find_job(command: str, config: Mapping[str, Any]) -> Job:
    name = job_name(command, config)
    if name == _FROM_CHECKPOINT.get(command) and _task_of(config.get("ckpt")) == "localize":
        name = _FROM_LOCALIZER[command]
    module, function = name.split(":")
    return getattr(import_module(f"vidrec.jobs.{module}"), function)


def _task_of(ckpt: object) -> str | None:
    from vidrec.jobs.checkpoint import task_name

    try:
        return task_name(Path(ckpt)) if isinstance(ckpt, str) else None
    except InputError:  # which the job reports in its turn
        return None


def job_name(command: str, config: Mapping[str, Any]) -> str:
    """``module:function``, or an error that says which command to use."""
    task = config.get("task")
    if task is None and command in _FROM_CHECKPOINT:
        return _FROM_CHECKPOINT[command]
    if task not in list(_JOBS):
        raise unknown("task", task, _JOBS)
    jobs = _JOBS[str(task)]
    if "train" in jobs and command != "train":
        raise InputError(
            f"`{command}` takes this experiment from its checkpoint: give ckpt=FILE, without "
            "experiment=. `vidrec train` makes one."
        )
    if command not in jobs:
        why = "needs no training" if command == "train" else f"has no `{command}`"
        commands = (f"`vidrec {name} experiment={task} {_SOURCES[name]}`" for name in jobs)
        raise InputError(f"experiment={task} {why}. Use {' or '.join(commands)}.")
    if command != "train" and config.get("ckpt") is not None:
        raise InputError(f"experiment={task} needs no checkpoint: give it or ckpt=, not both.")
    return jobs[command]
