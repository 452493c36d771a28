"""Copies of the user's videos without the camera's shake."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from vidrec import parts
from vidrec.errors import BadFileError, InputError
from vidrec.io.files import atomic, is_picture
from vidrec.io.reader import VideoReader
from vidrec.io.sound import copy_sound
from vidrec.jobs.each import Outcome, Step, Work
from vidrec.jobs.run import Run, run_job
from vidrec.jobs.settings import OnInput, StabilizeModel, Untrained
from vidrec.jobs.untrained import Page, predict_videos, stage_pictures
from vidrec.motion.stabilise import WORKING_PIXELS
from vidrec.tasks.frames import shots_of
from vidrec.tasks.stabilize import StabilizeTask

_SLICED_FRAMES, _EXPOSED_FRAMES = 120, 12
_GUIDE = (
    "The pictures are from the middle of the longest shot. Shake blurs a mean of frames, and makes "
    "the lines jagged in a row or a column that is followed over time."
)


class _Predict(Untrained, OnInput):
    flow: dict[str, Any]
    camera: dict[str, Any]
    model: StabilizeModel = StabilizeModel()


def _predict(settings: _Predict, run: Run) -> InputError | None:
    if settings.camera.get("part") == "none":
        raise InputError("camera=none finds no shake to remove. Choose affine or homography.")
    flow, camera = parts.build("flow", settings.flow), parts.build("camera", settings.camera)
    task = StabilizeTask(flow, camera, **settings.model.model_dump()).to(run.ranks.device)
    page = Page("Steady copies of", settings.describe("flow", "camera"), _GUIDE)
    work = Work(partial(_of_video, task), pixels=WORKING_PIXELS)
    return predict_videos(work, page, settings, run)


def _of_video(task: StabilizeTask, step: Step) -> Outcome:
    reader = VideoReader(step.item.path)
    shots = shots_of(reader)
    views = {name: _Views(max(shots, key=len)) for name in ("source", "steadied") if step.rows}
    outcome = Outcome(f"{len(shots)} shots" * (len(shots) > 1))
    with atomic(step.video) as video:  # not whole until it has its sound
        with step.results(None, reader.edges, video) as results:
            for number, pair in enumerate(task.stream(reader, shots)):
                results.show(pair.steady)
                for view, frame in zip(views.values(), pair, strict=False):
                    view.add(number, frame)
                step.advance()
        try:
            if reader.path.is_file() and not is_picture(reader.path):
                copy_sound(reader.path, video)
        except BadFileError as error:
            outcome.notes.append(f"{error}, so {step.video.name} is silent.")
    outcome.pictures = [(name, stage_pictures(view.pictures())) for name, view in views.items()]
    return outcome


class _Views:
    """Still pictures of the middle of a shot, in which shake shows."""

    def __init__(self, shot: range) -> None:
        self._sliced, self._exposed = _middle(shot, _SLICED_FRAMES), _middle(shot, _EXPOSED_FRAMES)
        self._rows: list[Tensor] = []
        self._columns: list[Tensor] = []

    def add(self, number: int, frame: Tensor) -> None:
        if number in self._sliced:
            self._rows.append(frame[:, frame.shape[1] // 2].clone())
            self._columns.append(frame[:, :, frame.shape[2] // 2].clone())
        if number == self._exposed.start:
            self._frame, self._sum = frame, frame.float()
        elif number in self._exposed:
            self._sum += frame

    def pictures(self) -> dict[str, Tensor]:
        return {
            "frame": self._frame,
            f"mean of {len(self._exposed)} frames": (self._sum / len(self._exposed)).byte(),
            "middle row, time downwards": torch.stack(self._rows, 1),
            "middle column, time rightwards": torch.stack(self._columns, 2),
        }


def _middle(shot: range, length: int) -> range:
    return shot[max(len(shot) - length, 0) // 2 :][:length]


predict = partial(run_job, _predict, _Predict)
