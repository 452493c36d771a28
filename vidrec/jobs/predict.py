"""Run a trained detector on the user's own files."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vidrec.errors import BadFileError, InputError, list_bad_files, some
from vidrec.io.files import find_media
from vidrec.jobs.checkpoint import load
from vidrec.jobs.pages import TimelinePage
from vidrec.jobs.results import write_detections
from vidrec.jobs.run import Run, run_job
from vidrec.jobs.settings import PredictSettings
from vidrec.tasks.concepts import Detection

log = logging.getLogger(__name__)


def predict(config: Mapping[str, Any]) -> None:
    run_job(_predict, PredictSettings, config)


def _predict(settings: PredictSettings, run: Run) -> InputError | None:
    paths = _find(settings.input, settings.frames)
    task = load(settings.ckpt, run.ranks.device)
    page = TimelinePage(task, settings.input, paths)
    mine: list[Detection | BadFileError] = []
    for result in task.predict_all(run.ranks.share(paths), settings.trainer.precision, True):
        if isinstance(result, Detection):
            page.add(result)
            result.thumbnails = None
            result.frame_scores = result.frame_scores.new_empty(0)  # drawn, and large in sum
        mine.append(result)

    order = {path: place for place, path in enumerate(paths)}
    results = sorted(run.ranks.gather(mine), key=lambda result: order[result.path])
    page.entries = run.ranks.gather(page.entries)
    detections = [result for result in results if isinstance(result, Detection)]
    bad = [result for result in results if isinstance(result, BadFileError)]
    if not detections:
        raise InputError(list_bad_files(bad))

    def write() -> None:
        write_detections(run.out, detections, bad)
        page.write(run, detections, bad)
        segments = sum(len(detection.segments) for detection in detections)
        print(f"Scored {len(detections)} of {len(paths)} files: {segments} segments")

    run.ranks.first(write)
    return InputError(list_bad_files(bad)) if bad else None


def _find(source: Path, frames: bool) -> list[Path]:
    if not source.exists():
        raise InputError(f"input={source} does not exist.")
    if not source.is_dir():
        return [source]
    paths, others = find_media(source, frames)
    if others:
        log.warning(f"Not videos or pictures by their names, so left out: {some(others)}.")
    if not paths:
        raise InputError(f"input={source} holds no videos or pictures.")
    return paths
