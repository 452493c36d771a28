"""Masks of the moving objects in the user's videos, and their quality on a data set."""

from contextlib import closing
from functools import partial
from typing import Any

import torch
from torch import Tensor

from vidrec import parts
from vidrec.data.clips import Clip
from vidrec.errors import InputError
from vidrec.io.masks import write_mask
from vidrec.io.reader import VideoReader
from vidrec.jobs.each import Outcome, Step, Work
from vidrec.jobs.run import Run, run_job
from vidrec.jobs.settings import OnData, OnInput, Untrained
from vidrec.jobs.untrained import Page, evaluate_clips, find_clips, predict_videos, stage_pictures
from vidrec.metrics import boundary_f, corloc, davis_mean, jaccard, mask_boxes, wrong_pixels
from vidrec.ops.precision import choose_dtype
from vidrec.regions import MotionSegmenter, Segmented, SegmenterSettings, largest_box
from vidrec.report import colour_flow, draw_map, draw_mask, flow_scale, with_legend
from vidrec.tasks.frames import read_ahead, shots_of
from vidrec.tasks.segment import SegmentTask

_BOXES = "boxes.csv", ["frame", "time", "tube", "label", "x1", "y1", "x2", "y2", "score"]
_GUIDE = (
    "Boundaries are where the flow changes, and the inside map is what they enclose. The mask is "
    "red, with a yellow box around its largest part."
)
Shown = dict[int, tuple[Segmented, Tensor]]  # by frame number, with the mask as it is drawn


class _Segment(Untrained):
    flow: dict[str, Any]
    backbone: dict[str, Any] | None = None
    model: SegmenterSettings = SegmenterSettings()


class _Predict(_Segment, OnInput):
    pass


class _Eval(_Segment, OnData):
    pass


def _predict(settings: _Predict, run: Run) -> InputError | None:
    page = Page("Moving objects in", settings.describe("flow", "backbone"), _GUIDE)
    work = Work(partial(_of_video, _task(settings, run)), pixels=settings.model.pixels)
    return predict_videos(work, page, settings, run, _BOXES)


def _evaluate(settings: _Eval, run: Run) -> None:
    clips, task = find_clips(settings, "masks", run), _task(settings, run)
    guide = f"{_GUIDE} The true outline is cyan. J and F leave out the first and the last frame."
    page = Page("Moving objects in", settings.describe("flow", "backbone"), guide)
    work = Work(
        lambda step: _of_clip(task, clips[step.item.name], step), pixels=settings.model.pixels
    )
    evaluate_clips(work, page, clips, settings, run)


def _task(settings: _Segment, run: Run) -> SegmentTask:
    features, device = None, run.ranks.device
    if settings.backbone is not None:
        from vidrec.features import DenseFeatures

        features = DenseFeatures(
            settings.backbone, choose_dtype(settings.trainer.precision, device)
        )
    segmenter = MotionSegmenter(parts.build("flow", settings.flow), settings.model, features)
    return SegmentTask(segmenter).to(device)


def _of_video(task: SegmentTask, step: Step) -> Outcome:
    reader = VideoReader(step.item.path)
    shots, wanted = shots_of(reader), step.shown(len(reader))
    places = ((place, number) for place, shot in enumerate(shots) for number in shot)
    outcome, shown = Outcome(), Shown()
    with step.results("masks", reader.edges) as results:
        for (shot, number), found in zip(places, task.stream(reader, shots), strict=True):
            box = largest_box(found.mask)
            overlay = draw_mask(found.frame, found.mask, box)
            results.save(write_mask, f"{number:05}.png", found.mask)
            results.show(overlay)
            if box is not None:
                x1, y1, x2, y2 = box
                share = found.mask[y1:y2, x1:x2].count_nonzero() / found.mask.count_nonzero()
                time = round(float(reader.times[number]), 4)
                outcome.rows.append(
                    [number, time, shot, "object", *map(int, box), round(float(share), 4)]
                )
            if number in wanted:
                shown[number] = found, overlay
            step.advance()
    outcome.summary = f"{len(shots)} shots, " * (len(shots) > 1) + (
        f"an object in {len(outcome.rows)} frames" if outcome.rows else "no moving object"
    )
    outcome.pictures = _stages(shown)
    return outcome


def _of_clip(task: SegmentTask, clip: Clip, step: Step) -> Outcome:
    wanted, shown = step.shown(len(clip.frames)), Shown()
    measures, boxes, true_boxes = [], [], []
    with (
        step.results("masks", None) as results,
        closing(read_ahead(clip.read_truth(), task.device)) as truths,
    ):
        pairs = zip(truths, task.stream_frames(clip.read_frames()), strict=True)
        for number, (truth, found) in enumerate(pairs):
            each = (measure(found.mask, truth) for measure in (jaccard, boundary_f, wrong_pixels))
            measures.append([float(value) for value in each])
            box = largest_box(found.mask)
            boxes.append(box or (0, 0, 0, 0))
            true_boxes.append(mask_boxes(truth).tolist())
            results.save(write_mask, f"{number:05}.png", found.mask)
            if number in wanted:
                shown[number] = found, draw_mask(found.frame, found.mask, box, truth)
            step.advance()
    j, f, wrong = torch.tensor(measures, dtype=torch.float64).T
    figures = {
        "j_mean": davis_mean(j),
        "f_mean": davis_mean(f),
        "corloc": corloc(torch.tensor(boxes), torch.tensor(true_boxes)),
        "wrong_pixels": wrong.mean(),
    }
    return Outcome(pictures=_stages(shown), figures={k: float(v) for k, v in figures.items()})


def _stages(shown: Shown) -> list[tuple[str, dict[str, bytes]]]:
    # The stages are smaller than the frame, and the legend should speak of the frame's pixels.
    flows = [s.flow * (s.frame.shape[-1] / s.flow.shape[-1]) for s, _ in shown.values()]
    scale = max(map(flow_scale, flows), default=1.0)
    rows = []
    for (number, (found, overlay)), flow in zip(shown.items(), flows, strict=True):
        stages = {
            "frame": found.frame,
            f"flow, full at {scale:g} px": with_legend(colour_flow(flow, scale), scale),
            "boundaries": draw_map(found.boundaries),
            "inside map": draw_map(found.inside),
            "mask": overlay,
        }
        rows.append((f"frame {number}", stage_pictures(stages)))
    return rows


predict = partial(run_job, _predict, _Predict)
evaluate = partial(run_job, _evaluate, _Eval)
