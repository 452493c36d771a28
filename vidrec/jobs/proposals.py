"""Boxes that may hold an object, in the user's files, and how well they cover a data set's."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict, Field, PositiveInt
from torch import Tensor

from vidrec.data.annotations import boxed_labels
from vidrec.data.samples import Sample
from vidrec.data.scan import Sampling
from vidrec.data.split import has_given_test, with_test_split
from vidrec.errors import InputError
from vidrec.io.reader import VideoReader
from vidrec.io.tables import write_rows
from vidrec.jobs.annotated import Annotated, no_boxes, open_annotated
from vidrec.jobs.box_pages import boxed_picture
from vidrec.jobs.box_tables import box_outcome, write_boxes
from vidrec.jobs.each import MOST_SHOWN, Finished, Item, Outcome, Step, run_each
from vidrec.jobs.evaluate import select_subset
from vidrec.jobs.inputs import Inputs
from vidrec.jobs.results import write_bad_files, write_metrics
from vidrec.jobs.run import Run, run_job
from vidrec.jobs.searching import searching
from vidrec.jobs.settings import OnData, OnInput, Untrained
from vidrec.jobs.untrained import Page, predict_videos
from vidrec.metrics import (
    Boxes,
    average_best_overlap,
    best_overlaps,
    box_overlap,
    mabo,
    proposal_recall,
)
from vidrec.report import Mark, polyline, write_page
from vidrec.tasks.proposals import Frames, Proposer, Searched, sampled_frames

_DRAWN = 20  # proposals on a picture
_COUNTS = sorted({round(10 ** (step / 10)) for step in range(61)})  # of the recall's curve


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    pixels: int = Field(default=250_000, ge=1024)
    sample_rate: float = Field(default=2.0, gt=0, le=1000)
    min_samples: PositiveInt = 4

    @property
    def sampling(self) -> Sampling:
        return Sampling(self.sample_rate, self.min_samples)


class _Proposals(Untrained):
    proposals: dict[str, Any]
    model: _Model = _Model()

    def proposer(self, run: Run) -> Proposer:
        return Proposer(self.proposals, self.model.pixels).to(run.ranks.device)


class _Predict(_Proposals, OnInput):
    pass


class _Eval(_Proposals, OnData):
    pass


def _predict(settings: _Predict, run: Run) -> InputError | None:
    def request(item: Item) -> Frames:
        reader = VideoReader(item.path)
        numbers = sampled_frames(reader.times, reader.duration, settings.model.sampling)
        return Frames(reader, numbers)

    guide = f"The first proposal is yellow, and the next {_DRAWN - 1} are pink. boxes.csv has all."
    page = Page("Proposals in", settings.describe("proposals"), guide, "gallery")
    work = searching(settings.proposer(run), request, _of_file, None, run)
    tables = partial(write_boxes, run.out, labels=["object"])
    return predict_videos(work, page, settings, run, tables=tables, needs_motion=False)


def _of_file(step: Step, asked: Frames, frames: Iterator[Searched]) -> Outcome:
    shown, parts, pictures = step.shown(len(asked.numbers)), [], []
    for place, frame in enumerate(frames):
        boxes = (frame.proposals * frame.scale).cpu()
        ranks = torch.arange(len(boxes))
        zeros, scores = torch.zeros_like(ranks), 1 - ranks / max(len(ranks), 1)
        parts.append(Boxes.unlinked(zeros + frame.number, zeros, boxes, scores))
        if place in shown:
            first = enumerate(frame.proposals[:_DRAWN].tolist())
            marks = [Mark(box, "other" if rank else "best") for rank, box in first]
            pictures.append(_picture(frame, marks, step))
    rows = Boxes.unlinked(*Boxes.joined(parts).columns()[:4])
    outcome = box_outcome(rows, asked.reader.edges)
    outcome.summary = f"{len(rows)} boxes" + f" in {len(parts)} frames" * (len(parts) > 1)
    outcome.pictures = pictures
    return outcome


def _evaluate(settings: _Eval, run: Run) -> None:
    proposer, sampling = settings.proposer(run), settings.model.sampling
    inputs = Inputs(settings.data, settings.cache.open(), run.ranks, torch.float32)
    samples, subset = _chosen(inputs.samples(), settings)
    labels = boxed_labels(samples)
    boxed = [sample for sample in samples if boxed_labels([sample])]
    files = {file.item: file for file in open_annotated(boxed, labels, inputs, run)}

    def request(item: Item) -> Frames:
        most = len(files[item].sampled(sampling))
        return Frames(VideoReader(item.path), files[item].boxed_frames(most))

    def measure(step: Step, asked: Frames, frames: Iterator[Searched]) -> Outcome:
        return _of_annotated(files[step.item], step, asked, frames)

    work = searching(proposer, request, measure, inputs.cache, run)
    finished, failed = run_each(work, list(files), run)
    inputs.reject(failed)
    if not finished:
        raise no_boxes(settings.data, "usable" if subset == "all" else subset)
    run.ranks.first(lambda: _write(finished, labels, subset, settings, inputs, run))


def _chosen(samples: list[Sample], settings: _Eval) -> tuple[list[Sample], str]:
    """Nothing is trained, so where the data gives no test part, all of it serves."""
    data = settings.data
    subset = data.subset or ("test" if has_given_test(samples) else "all")
    if subset == "test" or (not has_given_test(samples) and subset != "all"):
        samples = with_test_split(samples, data.test_share, data.seed)
    return select_subset(samples, subset), subset


def _of_annotated(
    file: Annotated, step: Step, asked: Frames, frames: Iterator[Searched]
) -> Outcome:
    shown, truth = step.shown(len(asked.numbers)), file.annotation.truth
    overlaps, labels, counts, pictures = [], [], [], []
    for place, frame in enumerate(frames):
        true = truth[(truth.frames == frame.number) & ~truth.difficult]
        boxes = true.boxes.to(frame.scale.device) / frame.scale
        overlaps.append(best_overlaps(frame.proposals, boxes, _COUNTS).cpu())
        labels.append(true.labels)
        counts.append(len(frame.proposals))
        if place in shown:
            marks = [Mark(box, "true") for box in boxes.tolist()]
            if len(frame.proposals):
                best, which = box_overlap(boxes[:, None], frame.proposals).max(1)
                nearest = zip(frame.proposals[which].tolist(), best.tolist(), strict=True)
                marks += [Mark(box, "best", f"{overlap:.2f}") for box, overlap in nearest]
            pictures.append(_picture(frame, marks, step))
    tensors = [torch.cat(overlaps), torch.cat(labels), torch.tensor(counts)]
    return Outcome(f"mean best overlap {tensors[0][:, -1].mean():.2f}", pictures, tensors=tensors)


def _picture(frame: Searched, marks: Sequence[Mark], step: Step) -> tuple[str, dict[str, bytes]]:
    caption = f"frame {frame.number}" * (step.item.length > 1)
    return caption, {"Proposals": boxed_picture(frame.picture, marks)}


def _write(
    finished: Finished, names: list[str], subset: str, settings: _Eval, inputs: Inputs, run: Run
) -> None:
    columns = zip(*(outcome.tensors for _, outcome in finished), strict=True)
    overlaps, labels, counts = map(torch.cat, columns)
    best = overlaps[:, -1]
    figures = mabo(best, labels), proposal_recall(best), counts.double().mean()
    keys = "mabo", "recall", "count"
    metrics = {key: round(float(value), 6) for key, value in zip(keys, figures, strict=True)}
    if inputs.skipped:
        metrics["skipped_files"] = len(inputs.skipped)
    means = (average_best_overlap(v, labels, len(names)) for v in (best, best >= 0.5))
    boxes = labels.bincount(minlength=len(names)).tolist()
    rows = zip(names, boxes, *(mean.round(decimals=4).tolist() for mean in means), strict=True)
    classes = [row for row in rows if row[1]]
    write_rows(run.out / "classes.csv", ["label", "boxes", "abo", "recall"], classes)
    write_bad_files(run.out, inputs.skipped)
    write_metrics(run.out, metrics, f"{len(counts)} frames of {len(finished)} files")
    write_page(
        run.out / "report.html",
        "proposals",
        heading="Proposals on",
        method=f"{settings.describe('proposals')}; data.subset {subset}",
        guide="True boxes are cyan. The proposal that overlaps each most is yellow.",
        count=len(finished),
        videos=finished[:MOST_SHOWN],
        metrics=metrics,
        classes=classes,
        notes=run.notes,
        bad=[],
        **_curves(overlaps, labels, int(counts.max())),
    )


def _curves(overlaps: Tensor, labels: Tensor, most: int) -> dict[str, Any]:
    decades = min(max(math.ceil(math.log10(max(most, 1))), 1), 6)
    steps = _COUNTS.index(10**decades) + 1
    places, overlaps = torch.tensor(_COUNTS[:steps]).log10() / decades, overlaps[:, :steps]
    curves = {
        "recall at overlap 0.5": proposal_recall(overlaps),
        "recall at overlap 0.7": proposal_recall(overlaps, 0.7),
        "MABO": torch.stack([mabo(column, labels) for column in overlaps.T]),
    }
    return {
        "curves": {name: polyline(places, values) for name, values in curves.items()},
        "ticks": [(power / decades, f"{10**power:,}") for power in range(decades + 1)],
    }


predict = partial(run_job, _predict, _Predict)
evaluate = partial(run_job, _evaluate, _Eval)
