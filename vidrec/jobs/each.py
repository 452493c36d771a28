"""A method run on one video after another: shared among processes, resumed, and never half done."""

import hashlib
import logging
import math
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import asdict, dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vidrec.errors import BadFileError, InputError
from vidrec.io.background import in_background
from vidrec.io.files import atomic, remove_partial
from vidrec.io.progress import progress
from vidrec.io.writer import QUICK, video_writer
from vidrec.jobs.folder import RESUME
from vidrec.jobs.run import Run
from vidrec.ops.compiling import expect

log = logging.getLogger(__name__)
# Limits that keep a page small enough to open. The tables beside it are always complete.
MOST_SHOWN, _ROWS_OF_VIDEO = 120, 3  # rows of pictures


@dataclass(frozen=True)
class Item:
    """A video that is known to open."""

    path: Path
    name: str  # of its results
    state: str  # changes whenever its files do
    length: int  # frames
    height: int
    width: int
    pixel_aspect: Fraction = Fraction(1)


@dataclass
class Outcome:
    """What the tables and the report need of a finished video, as plain values."""

    summary: str = ""
    pictures: list[tuple[str, dict[str, bytes]]] = field(default_factory=list)  # captioned rows
    figures: dict[str, float] = field(default_factory=dict)
    rows: list[list[Any]] = field(default_factory=list)  # of the job's own table
    notes: list[str] = field(default_factory=list)
    tensors: list[Tensor] = field(default_factory=list)  # for rows that are too many as lists


@dataclass
class Step:
    """What the work on one video is given."""

    item: Item
    out: Path
    rows: int  # of pictures that the report has room for
    advance: Callable[..., object]  # the progress bar, by a frame or by so many

    def shown(self, length: int) -> list[int]:
        """Which of so many frames the report shows."""
        return spread(min(self.rows, length), length)

    @contextmanager
    def results(
        self, folder: str | None, edges: Tensor | None, video: Path | None = None
    ) -> Iterator["Results"]:
        """Writers of ``<folder>/<name>/`` and of a video, which appear only when complete.

        ``edges`` is the video's timing, as `video_writer` takes it. None writes no video.
        """
        with ExitStack() as stack:
            place, show = None, None
            if folder is not None:
                place = stack.enter_context(atomic(self.out / folder / self.item.name))
            if edges is not None:
                path, aspect = video or self.video, self.item.pixel_aspect
                show = stack.enter_context(video_writer(path, edges, QUICK, pixel_aspect=aspect))
            yield Results(place, show, stack.enter_context(in_background()))

    @property
    def video(self) -> Path:
        return self.out / f"{self.item.name}.mp4"


@dataclass
class Results:
    """Writes in the background. What was not asked for in `Step.results` is dropped."""

    _folder: Path | None
    _show: Callable[[Tensor], None] | None
    _later: Callable[..., None]

    def save(self, write: Callable[[Path, Tensor], None], name: str, values: Tensor) -> None:
        if self._folder is not None:
            self._later(write, self._folder / name, values.cpu())

    def show(self, frame: Tensor) -> None:
        if self._show is not None:
            self._later(self._show, frame.cpu())


@dataclass(frozen=True)
class Work:
    function: Callable[[Step], Outcome]
    space: Callable[[Item], int] = lambda item: 0  # bytes that its results are sure to take
    advice: str = ""  # on how to take less
    pixels: int = sys.maxsize  # of a frame at most, if the method scales frames down
    stride: int = 1  # it works on about one frame in so many
    # Around the work on this process's items, which are taken in their order.
    around: Callable[[Sequence[Item]], AbstractContextManager[object]] = nullcontext


Finished = list[tuple[Item, Outcome]]


def run_each(work: Work, items: Sequence[Item], run: Run) -> tuple[Finished, list[BadFileError]]:
    """All processes must call this with the same items, and all get every outcome, in order."""

    def unfinished() -> list[Item]:
        remove_partial(run.out)
        left = [item for item in items if not _record(run, item).exists()]
        if len(left) < len(items):
            log.info(f"Resuming: {len(items) - len(left)} of {len(items)} files are finished.")
        _check_space(run.out, sum(map(work.space, left)), work.advice)
        return left

    mine = run.ranks.share(run.ranks.first(unfinished))
    sizes = ((math.ceil(item.length / work.stride), item.height * item.width) for item in mine)
    expect(sum(frames * min(pixels, work.pixels) for frames, pixels in sizes))
    pictured = set(items[:MOST_SHOWN])
    rows = min(MOST_SHOWN // max(len(pictured), 1), _ROWS_OF_VIDEO)
    failed: list[tuple[Item, BadFileError]] = []
    total = sum(item.length for item in mine)
    with work.around(mine), progress(None, "Frames", total, "frame") as bar:
        for item in mine:
            end = bar.n + item.length
            try:
                outcome = work.function(Step(item, run.out, rows * (item in pictured), bar.update))
                with atomic(_record(run, item)) as partial:
                    torch.save(asdict(outcome), partial)
            except BadFileError as error:
                failed.append((item, without_frames(error)))
            bar.update(end - bar.n)
    bad = dict(run.ranks.gather(failed))
    finished = [
        (item, Outcome(**torch.load(_record(run, item), weights_only=True)))
        for item in items
        if item not in bad
    ]
    for note in (note for _, outcome in finished for note in outcome.notes):
        log.warning(note)
    return finished, list(bad.values())


def spread(count: int, length: int) -> list[int]:
    """The middles of ``count`` equal stretches of ``range(length)``."""
    return [length * (2 * place + 1) // (2 * count) for place in range(count)]


def without_frames(error: BadFileError) -> BadFileError:
    """A copy to keep: the error itself holds its stack, and so a decoder and its frames."""
    return BadFileError(error.path, error.reason)


def _record(run: Run, item: Item) -> Path:
    return run.out / RESUME / f"{hashlib.sha256(ascii(item).encode()).hexdigest()[:32]}.pt"


def _check_space(out: Path, needed: int, advice: str) -> None:
    if needed > (free := shutil.disk_usage(out).free):
        raise InputError(
            f"The results need {needed / 1e9:,.2f} GB, and out={out} has {free / 1e9:,.2f} GB "
            f"free. {advice}"
        )
