"""What every job does around its own work: plug-ins, processes, messages, the ``out`` folder."""

import logging
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from vidrec import parts
from vidrec.errors import InputError
from vidrec.jobs.folder import RunFolder
from vidrec.jobs.ranks import Ranks, launch
from vidrec.jobs.settings import Settings, parse
from vidrec.ops.memory import reuse_freed_memory

log = logging.getLogger("vidrec")


@dataclass
class Run:
    out: Path
    ranks: Ranks
    notes: list[str] = field(default_factory=list)  # every warning so far, for the report


# The work may return an error: its results stand, but the job must end as a failure.
Work = Callable[[Settings, Run], InputError | None]


def run_job(work: Work[Settings], kind: type[Settings], config: Mapping[str, Any]) -> None:
    settings = parse(kind, config)
    if failure := launch(partial(_in_each_process, work, settings, dict(config)), settings.trainer):
        raise failure


def _in_each_process(
    work: Work[Settings], settings: Settings, config: dict[str, Any]
) -> InputError | None:
    reuse_freed_memory()
    with _quiet_libraries():
        torch.manual_seed(0)  # so that a part with random weights is the same in every process
        parts.import_plugins(settings.plugins)
        ranks = Ranks(settings.trainer)
        run = Run(ranks.first(lambda: settings.out), ranks)  # a default differs between processes
        folder = RunFolder(run.out, config)
        try:
            ranks.first(folder.claim)
            try:
                with _messages(run, settings.progress):
                    log.info(f"Writing to out={run.out}")
                    failure = work(settings, run)
            except InputError:
                if ranks.rank == 0:
                    folder.abandon()
                raise
            ranks.first(folder.finish)
        finally:
            folder.release()
    if ranks.rank == 0:
        print(f"Report: {run.out / 'report.html'}")
    return failure


@contextmanager
def _messages(run: Run, progress: bool) -> Iterator[None]:
    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            is_note = record.levelno >= logging.WARNING
            if is_note:
                run.notes.append(record.getMessage())
            tqdm.write("Note: " * is_note + record.getMessage(), sys.stderr)

    handler, before = Handler(), (log.level, log.propagate)
    log.addHandler(handler)
    log.setLevel(logging.ERROR if run.ranks.rank else logging.INFO if progress else logging.WARNING)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(before[0])
        log.propagate = before[1]


@contextmanager
def _quiet_libraries() -> Iterator[None]:
    """Hide Lightning's advice, which is about choices that this package has already made."""
    for name in ("pytorch_lightning", "lightning_fabric", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="(pytorch_lightning|lightning_fabric)")
        warnings.filterwarnings("ignore", message=".*find_unused_parameters")
        yield
