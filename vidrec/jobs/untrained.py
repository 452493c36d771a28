"""``predict`` and ``eval`` of a method, around its work on one video."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TypeVar

from torch import Tensor

from vidrec.data.clip_sets import Truth, read_clips
from vidrec.data.clips import Clip
from vidrec.errors import BadFileError, InputError, list_bad_files
from vidrec.io.files import stamp
from vidrec.io.reader import VideoReader
from vidrec.io.tables import write_rows
from vidrec.io.thumbnails import thumbnail
from vidrec.jobs.each import MOST_SHOWN, Finished, Item, Work, run_each, without_frames
from vidrec.jobs.results import reject, write_bad_files, write_metrics
from vidrec.jobs.run import Run
from vidrec.jobs.settings import OnData, OnInput
from vidrec.jobs.sources import find_inputs, result_names
from vidrec.report import write_page

Source = TypeVar("Source")
Opened = TypeVar("Opened")
_PICTURE_SIDE = 320


@dataclass(frozen=True)
class Page:
    heading: str  # goes on with "3 files"
    method: str
    guide: str  # how to read the pictures
    template: str = "stages"

    def write(
        self, run: Run, finished: Finished, bad: list[BadFileError], metrics: Mapping[str, float]
    ) -> None:
        write_bad_files(run.out, bad)
        shown = {"count": len(finished), "videos": finished[:MOST_SHOWN], "metrics": metrics}
        page = run.out / "report.html"
        texts = {"heading": self.heading, "method": self.method, "guide": self.guide}
        write_page(page, self.template, **texts, **shown, notes=run.notes, bad=bad)


def stage_pictures(stages: Mapping[str, Tensor]) -> dict[str, bytes]:
    """``uint8`` ``(3, H, W)`` pictures for one row of the report, all in the first one's shape."""
    _, height, width = next(iter(stages.values())).shape
    return {name: thumbnail(p, (height, width), _PICTURE_SIDE) for name, p in stages.items()}


def predict_videos(
    work: Work,
    page: Page,
    settings: OnInput,
    run: Run,
    table: tuple[str, list[str]] | None = None,
    tables: Callable[[Finished], None] = lambda finished: None,
    needs_motion: bool = True,
) -> InputError | None:
    """``table`` is the name and the header of the CSV file that takes the outcomes' rows.

    ``tables`` writes any others. Where it ``needs_motion``, a folder of pictures is one video.
    """
    as_frames = needs_motion if settings.frames is None else settings.frames
    paths = run.ranks.first(lambda: find_inputs(settings.input, as_frames))
    named = list(zip(paths, result_names(paths, settings.input), strict=True))
    items, unopened = open_all(lambda pair: item_of(VideoReader(pair[0]), *pair), named, run)
    finished, failed = run_each(work, items, run)
    bad = unopened + failed
    if not finished:
        raise InputError(list_bad_files(bad))

    def write() -> None:
        names = ((str(item.path), item.name, item.length) for item, _ in finished)
        write_rows(run.out / "files.csv", ["path", "name", "frames"], names)
        if table is not None:
            rows = ([str(item.path), *row] for item, outcome in finished for row in outcome.rows)
            write_rows(run.out / table[0], ["path", *table[1]], rows)
        tables(finished)
        page.write(run, finished, bad, {})
        frames = sum(item.length for item, _ in finished)
        print(f"Finished {len(finished)} of {len(paths)} files: {frames} frames")

    run.ranks.first(write)
    return InputError(list_bad_files(bad)) if bad else None


def find_clips(settings: OnData, truth: Truth, run: Run) -> dict[str, Clip]:
    clips = run.ranks.first(lambda: read_clips(settings.data, truth, settings.cache.open()))
    return {clip.name: clip for clip in clips}


def evaluate_clips(
    work: Work, page: Page, clips: Mapping[str, Clip], settings: OnData, run: Run
) -> None:
    """Each metric is the mean over the sequences that have it."""

    def opened(clip: Clip) -> Item:
        size = clip.check()
        return Item(clip.folder, clip.name, stamp(*clip.files()), len(clip.frames), *size)

    items, unopened = open_all(opened, list(clips.values()), run)
    reject(unopened, settings.data.skip_bad)
    finished, failed = run_each(work, items, run)
    reject(failed, settings.data.skip_bad)
    if not finished:
        raise InputError(f"No sequence of data.root={settings.data.root} can be read.")
    bad, keys = unopened + failed, list(finished[0][1].figures)
    metrics: dict[str, float] = {}
    for key in keys:
        if values := [o.figures[key] for _, o in finished if not math.isnan(o.figures[key])]:
            metrics[key] = round(fmean(values), 6)
    if bad:
        metrics["skipped_files"] = len(bad)

    def write() -> None:
        rows = ([item.name, item.length, *map(_cell, o.figures.values())] for item, o in finished)
        write_rows(run.out / "sequences.csv", ["sequence", "frames", *keys], rows)
        write_metrics(run.out, metrics, f"{len(finished)} sequences")
        page.write(run, finished, [], metrics)
        write_bad_files(run.out, bad)

    run.ranks.first(write)


def _cell(value: float) -> float | str:
    return "" if math.isnan(value) else round(value, 6)


def item_of(reader: VideoReader, path: Path, name: str) -> Item:
    shape = len(reader), reader.height, reader.width
    return Item(path, name, stamp(path), *shape, reader.pixel_aspect)


def open_all(
    opened: Callable[[Source], Opened], sources: Sequence[Source], run: Run
) -> tuple[list[Opened], list[BadFileError]]:
    """The processes share the work, and all get every result, in order."""
    mine: list[tuple[int, Opened | BadFileError]] = []
    for place in run.ranks.share(range(len(sources))):
        try:
            mine.append((place, opened(sources[place])))
        except BadFileError as error:
            mine.append((place, without_frames(error)))
    results = [result for _, result in sorted(run.ranks.gather(mine))]
    items = [result for result in results if not isinstance(result, BadFileError)]
    return items, [result for result in results if isinstance(result, BadFileError)]
