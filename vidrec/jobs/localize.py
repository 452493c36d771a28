"""Run a trained localiser on the user's files, or measure it on a data set."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import torch

from vidrec.data.annotations import boxed_labels
from vidrec.data.layouts.voc import is_of_2007
from vidrec.data.samples import DataSettings, Sample
from vidrec.errors import BadFileError, InputError, some
from vidrec.io.files import is_picture
from vidrec.io.tables import write_rows
from vidrec.jobs.annotated import Annotated, no_boxes, open_annotated
from vidrec.jobs.box_pages import boxed_picture, class_entries, found_marks
from vidrec.jobs.box_tables import box_outcome, rows_of, write_boxes, write_segments
from vidrec.jobs.checkpoint import load_as
from vidrec.jobs.each import Finished, Item, Outcome, Step, run_each
from vidrec.jobs.evaluate import open_subset
from vidrec.jobs.inputs import Inputs
from vidrec.jobs.results import of_subset, write_bad_files, write_metrics
from vidrec.jobs.run import Run, run_job
from vidrec.jobs.searching import searching
from vidrec.jobs.settings import EvalSettings, PredictSettings
from vidrec.jobs.untrained import Page, predict_videos
from vidrec.metrics import Boxes
from vidrec.report import draw_boxes, write_page
from vidrec.report.page import clock
from vidrec.tasks.box_scoring import score_boxes
from vidrec.tasks.frames import read_ahead
from vidrec.tasks.localization import appearances
from vidrec.tasks.localize import ConceptScores, Describer, Localize, Plan
from vidrec.tasks.proposals import Searched

log = logging.getLogger(__name__)
_FAINTEST_TUBE = 1e-3  # in evaluation; fainter ones would add many rows, and next to no AP


def _predict(settings: PredictSettings, run: Run) -> InputError | None:
    task, precision = load_as(Localize, settings.ckpt, run.ranks.device), settings.trainer.precision
    task.use(precision)
    concepts: dict[Path, ConceptScores | BadFileError] = {}

    def detect(items: Sequence[Item]) -> None:
        concepts.update(task.detect([item.path for item in items], precision))

    def plan(item: Item) -> Plan:
        return task.plan(item.path, concepts.get(item.path))

    guide = (
        f"Boxes that score {task.threshold:.2f} or more are drawn: the best of each class in "
        "yellow, and the others in pink. boxes.csv has fainter ones too."
    )
    page = Page("Objects in", _method(task), guide, "gallery")
    work = searching(task.proposer, plan, partial(_of_file, task), None, run, detect)
    tables = partial(_write_tables, task, run.out)
    return predict_videos(work, page, settings, run, tables=tables, needs_motion=False)


def _of_file(task: Localize, step: Step, plan: Plan, frames: Iterator[Searched]) -> Outcome:
    rows, reader = task.find(plan, frames, Describer(task.localizer), task.min_score), plan.reader
    outcome, shown = box_outcome(rows, reader.edges), rows[rows.scores >= task.threshold]
    segments = sorted(appearances(shown, task.labels, reader.edges), key=lambda s: -s.score)
    best = {s.label: f"{s.label} {s.score:.2f}" for s in reversed(segments)}
    outcome.summary = some(best[x] for x in dict.fromkeys(s.label for s in segments))
    outcome.summary = outcome.summary or "nothing found"
    if not is_picture(reader.path):
        _write_overlay(task, step, plan, shown)
    moments = [
        (f"{s.label} {s.score:.2f}, {clock(s.start)} – {clock(s.end)}", (s.start + s.end) / 2)
        for s in sorted(segments[: step.rows])
    ] or [("", reader.duration / 2)][: step.rows]
    for caption, time in moments if len(reader) > 1 else [("", 0.0)][: step.rows]:
        number = int(torch.searchsorted(reader.times, time, right=True)) - 1
        marks = found_marks(shown[shown.frames == number], task.labels)
        outcome.pictures.append((caption, {outcome.summary: boxed_picture(reader[number], marks)}))
    return outcome


def _write_overlay(task: Localize, step: Step, plan: Plan, shown: Boxes) -> None:
    shown = shown[shown.frames.argsort(stable=True)]
    starts = torch.searchsorted(shown.frames, torch.arange(len(plan.reader) + 1))
    frames = read_ahead(plan.reader, torch.device("cpu"))
    with step.results(None, plan.reader.edges) as results, closing(frames):
        for number, frame in enumerate(frames):
            marks = found_marks(shown[slice(*starts[number : number + 2].tolist())], task.labels)
            results.show(draw_boxes(frame, marks) if marks else frame)


def _evaluate(settings: EvalSettings, run: Run) -> None:
    task = load_as(Localize, settings.ckpt, run.ranks.device)
    task.use(settings.trainer.precision)
    samples, subset, inputs = open_subset(settings, task.labels, task.provenance, run)
    files = files_to_evaluate(samples, subset, task.labels, inputs, run)
    evaluate_on(task, files, subset, inputs, run)


def files_to_evaluate(
    samples: list[Sample], subset: str, labels: list[str], inputs: Inputs, run: Run
) -> list[Annotated]:
    """Those in which anything is known. It fails now if there would be nothing to measure."""
    boxed = boxed_labels(samples)
    if not boxed:
        raise no_boxes(inputs.settings, "usable" if subset == "all" else subset)
    if not set(boxed) & set(labels):
        raise InputError(
            f"The boxes' labels ({some(boxed)}) are not the localiser's ({some(labels)})."
        )
    if foreign := [label for label in boxed if label not in labels]:
        log.warning(f"Not trained, so their boxes are left out: {', '.join(foreign)}.")
    if absent := [label for label in labels if label not in boxed]:
        file = of_subset(subset, "file")
        log.warning(f"No {file} has a box of these, so mAP leaves them out: {some(absent)}.")
    files = open_annotated(samples, labels, inputs, run)
    if unknown := [file.item.name for file in files if not file.annotation.known.any()]:
        log.warning(f"Tagged but without a box, so not evaluated: {some(unknown)}.")
    return [file for file in files if file.annotation.known.any()]


def concept_scores(
    task: Localize, files: Sequence[Annotated], inputs: Inputs, held_out: bool = False
) -> dict[Path, ConceptScores]:
    """Through the cache. A file that turns out to be bad, and may be skipped, has none."""
    if (detector := task.concepts) is None:
        return {}
    samples = [file.sample for file in files]
    videos = inputs.logits(samples, detector.members, detector.sampling, held_out)
    return {video.path: task.concept_scores(detector.decide(video)) for video in videos}


def uses_eleven_points(data: DataSettings, files: Sequence[Annotated]) -> bool:
    return data.layout == "voc" and bool(files) and is_of_2007(files[0].sample)


def evaluate_on(
    task: Localize, files: list[Annotated], subset: str, inputs: Inputs, run: Run
) -> None:
    """Write ``metrics.json``, the tables and the report."""
    used = set(task.provenance["files"])
    if known := sum(file.sample.fingerprint in used for file in files):
        log.warning(
            f"{known} of these {len(files)} files were used in training or validation, so the "
            "figures are higher than new footage will give."
        )
    concepts, describe = (
        concept_scores(task, files, inputs),
        Describer(task.localizer, inputs.cache),
    )
    by_item = {file.item: file for file in files if inputs.usable([file.sample])}

    def plan(item: Item) -> Plan:
        return task.plan(item.path, concepts.get(item.path))

    def find(step: Step, plan: Plan, frames: Iterator[Searched]) -> Outcome:
        least = min(task.min_score, _FAINTEST_TUBE) * (step.item.length > 1)
        return box_outcome(task.find(plan, frames, describe, least), plan.reader.edges)

    work = searching(task.proposer, plan, find, inputs.cache, run)
    finished, failed = run_each(work, list(by_item), run)
    inputs.reject(failed)
    files = [by_item[item] for item, _ in finished]
    if not any((~file.annotation.truth.difficult).any() for file in files):
        raise InputError(f"No {of_subset(subset, 'file')} with a box can be read.")
    run.ranks.first(lambda: _write_evaluation(task, finished, files, subset, inputs, run))


def _write_evaluation(
    task: Localize,
    finished: Finished,
    files: list[Annotated],
    subset: str,
    inputs: Inputs,
    run: Run,
) -> None:
    eleven_points = uses_eleven_points(inputs.settings, files)
    rule = "AP is the area under the precision's envelope, as in VOC from 2010 on."
    if eleven_points:
        rule = "AP is the mean precision at eleven recalls, as in VOC 2007."
    log.info(rule)
    pairs = [(rows_of(o), file.annotation) for (_, o), file in zip(finished, files, strict=True)]
    scores = score_boxes(task.labels, pairs, task.threshold, eleven_points)
    metrics = scores.metrics()
    if inputs.skipped:
        metrics["skipped_files"] = len(inputs.skipped)
    _write_tables(task, run.out, finished)
    write_rows(run.out / "classes.csv", *scores.table())
    write_bad_files(run.out, inputs.skipped)
    write_metrics(run.out, metrics, f"{len(files)} {of_subset(subset, 'files')}")
    write_page(
        run.out / "report.html",
        "localization",
        subset=subset,
        count=len(files),
        method=_method(task),
        notes=run.notes,
        metrics=metrics,
        rule=rule,
        threshold=task.threshold,
        classes=class_entries(scores, files, task.threshold),
    )


def _write_tables(task: Localize, out: Path, finished: Finished) -> None:
    write_boxes(out, finished, task.labels, task.min_score)
    write_segments(out, finished, task.labels, task.threshold)


def _method(task: Localize) -> str:
    return task.provenance["method"] + ", after a concept detector" * (task.concepts is not None)


predict = partial(run_job, _predict, PredictSettings)
evaluate = partial(run_job, _evaluate, EvalSettings)
