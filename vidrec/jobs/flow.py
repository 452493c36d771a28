"""Optical flow of the user's videos, and its error on a data set."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from pydantic import PositiveFloat
from torch import Tensor

from vidrec import parts
from vidrec.data.clips import Clip
from vidrec.errors import BadFileError, InputError
from vidrec.io.flo import flo_bytes, write_flo
from vidrec.io.reader import VideoReader
from vidrec.jobs.each import Item, Outcome, Step, Work, spread
from vidrec.jobs.run import Run, run_job
from vidrec.jobs.settings import OnData, OnInput, Untrained
from vidrec.jobs.untrained import Page, evaluate_clips, find_clips, predict_videos, stage_pictures
from vidrec.metrics import end_point_error, end_point_errors
from vidrec.report import colour_flow, draw_arrows, draw_map, flow_scale, with_legend
from vidrec.tasks.flow import FlowTask, Moved

_SAMPLED_PAIRS = 8  # that choose a video's scale
_WORST_ERROR = 2.0  # pixels: white in the error map
_GUIDE = (
    "Hue is direction, as in the wheel, and white is rest. Colours are full at the speed written "
    "under the wheel, in pixels a frame, and darker beyond it."
)


class _Flow(Untrained):
    flow: dict[str, Any]
    camera: dict[str, Any]
    flo: bool = True
    scale: PositiveFloat | None = None

    @property
    def subtracts(self) -> bool:
        return self.camera.get("part") != "none"


class _Predict(_Flow, OnInput):
    pass


class _Eval(_Flow, OnData):
    pass


def _predict(settings: _Predict, run: Run) -> InputError | None:
    work = _work(partial(_of_video, _task(settings, run), settings), settings)
    page = Page("Optical flow of", settings.describe("flow", "camera"), _GUIDE)
    return predict_videos(work, page, settings, run)


def _evaluate(settings: _Eval, run: Run) -> None:
    if settings.subtracts:
        raise InputError("True flow includes the camera's motion, so `eval` needs camera=none.")
    clips = find_clips(settings, "flow", run)
    task = _task(settings, run)
    work = _work(lambda step: _of_clip(task, settings, clips[step.item.name], step), settings)
    guide = f"{_GUIDE} Errors run from black at 0 to white at {_WORST_ERROR:g} pixels; blue, or "
    page = Page(
        "Optical flow on", settings.describe("flow"), f"{guide}black in the truth, is unknown."
    )
    evaluate_clips(work, page, clips, settings, run)


def _task(settings: _Flow, run: Run) -> FlowTask:
    camera = parts.build("camera", settings.camera)
    task = FlowTask(parts.build("flow", settings.flow), camera if settings.subtracts else None)
    return task.to(run.ranks.device)


def _work(function: Callable[[Step], Outcome], settings: _Flow) -> Work:
    def space(item: Item) -> int:
        return settings.flo * (item.length - 1) * flo_bytes(item.height, item.width)

    return Work(function, space, "Those are .flo files, and flo=false leaves them out.")


def _of_video(task: FlowTask, settings: _Flow, step: Step) -> Outcome:
    reader = VideoReader(step.item.path)
    if len(reader) < 2:
        raise BadFileError(
            reader.path,
            "flow needs two frames, and this has one; give a video or a folder of frames",
        )
    pairs: Iterable[Moved] = task.stream(reader)
    if len(reader) <= _SAMPLED_PAIRS + 1:
        pairs = list(pairs)
        sampled: Iterable[Tensor] = [moved.flow for moved in pairs]
    else:  # a sample, since the first frame is drawn long before the last is read
        sampled = task.sample(reader, spread(_SAMPLED_PAIRS, len(reader) - 1))
    scale = settings.scale or _scale(sampled)
    outcome, shown = Outcome(), step.shown(len(reader) - 1)
    with step.results("flow" if settings.flo else None, reader.times) as results:
        for number, (frame, flow) in enumerate(pairs):
            colours = _colours(flow, scale)
            results.save(write_flo, f"{number:05}.flo", flow)
            results.show(colours)
            if number in shown:
                stages = {"frame": frame, "flow": colours, **_arrows(frame, flow, scale)}
                outcome.pictures.append((f"frame {number}", stage_pictures(stages)))
            step.advance()
    return outcome


def _of_clip(task: FlowTask, settings: _Flow, clip: Clip, step: Step) -> Outcome:
    outcome, errors, shown = Outcome(), [], step.shown(len(clip.truth))
    pairs = zip(clip.read_truth(), task.stream_frames(clip.read_frames()), strict=True)
    with step.results("flow" if settings.flo else None, None) as results:
        for number, (stored, (frame, flow)) in enumerate(pairs):
            truth = stored.to(flow.device)
            errors.append(end_point_error(flow, truth))
            results.save(write_flo, f"{number:05}.flo", flow)
            if number in shown:
                scale = settings.scale or flow_scale(truth)
                stages = {
                    "frame": frame,
                    **_arrows(frame, flow, scale),
                    f"flow, full at {scale:g} px": _colours(flow, scale),
                    "truth": _colours(truth, scale),
                    "error": draw_map(end_point_errors(flow, truth), _WORST_ERROR),
                }
                outcome.pictures.append((clip.frames[number].name, stage_pictures(stages)))
            step.advance()
    outcome.figures = {"epe": float(torch.stack(errors).mean())}
    return outcome


def _scale(flows: Iterable[Tensor]) -> float:
    """The highest scale, or among many the second highest: a pair across a cut is all noise."""
    scales = sorted(map(flow_scale, flows))
    return scales[-2 if len(scales) == _SAMPLED_PAIRS else -1]


def _colours(flow: Tensor, scale: float) -> Tensor:
    return with_legend(colour_flow(flow, scale), scale)


def _arrows(frame: Tensor, flow: Tensor, scale: float) -> dict[str, Tensor]:
    gain = max(1, int(max(frame.shape) / 20 / scale))  # the longest then spans a cell of the grid
    return {"arrows" + f", {gain}× as long" * (gain > 1): draw_arrows(frame, flow, 20, gain)}


predict = partial(run_job, _predict, _Predict)
evaluate = partial(run_job, _evaluate, _Eval)
