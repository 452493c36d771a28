"""Run a trained detector on the user's own files."""

from collections.abc import Mapping
from typing import Any

from vidrec.errors import BadFileError, InputError, list_bad_files
from vidrec.jobs.checkpoint import load
from vidrec.jobs.pages import TimelinePage
from vidrec.jobs.results import write_detections
from vidrec.jobs.run import Run, run_job
from vidrec.jobs.settings import PredictSettings
from vidrec.jobs.sources import find_inputs
from vidrec.tasks.concepts import Detection


def predict(config: Mapping[str, Any]) -> None:
    run_job(_predict, PredictSettings, config)


def _predict(settings: PredictSettings, run: Run) -> InputError | None:
    paths = find_inputs(settings.input, bool(settings.frames))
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
