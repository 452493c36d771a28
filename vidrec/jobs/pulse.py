"""Beats a minute over time in the user's videos. This is no medical device."""

import math
from functools import partial
from statistics import median
from typing import Annotated

import torch
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

from vidrec.errors import InputError
from vidrec.eulerian.filters import BandPass
from vidrec.eulerian.pulse import BAND, CONFIDENT, SHORTEST, Method, PulseMeter, Reading
from vidrec.eulerian.pulse_traces import WORKING_PIXELS
from vidrec.io.reader import VideoReader
from vidrec.jobs.each import Outcome, Step, Work
from vidrec.jobs.run import Run, run_job
from vidrec.jobs.settings import OnInput, Untrained
from vidrec.jobs.untrained import Page, predict_videos, stage_pictures
from vidrec.ops.resize import fitted_size
from vidrec.report.magnified import draw_energy
from vidrec.report.pulse import draw_power, draw_rates, draw_signal
from vidrec.tasks.pulse import PulseTask

_TABLE = "pulse.csv", ["start", "end", "bpm", "confidence"]
_GUIDE = (
    "Each dot is one window, and its line is the window's length. Below a confidence of "
    f"{CONFIDENT} there is no rate. The signal, the spectrum and the region are those of the "
    "clearest window."
)
_SHOWN_BAND = 0.5, 3.8  # hertz: wide, as a narrow band makes noise look like a pulse
_SHOWN_PIXELS = 100_000


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    method: Method = "auto"
    window: float = Field(default=10, ge=SHORTEST, le=60)
    step: float = Field(default=2, ge=0.1)
    region: Annotated[list[int], Field(min_length=4, max_length=4)] | None = None
    fps: PositiveFloat | None = None


class _Predict(Untrained, OnInput):
    model: _Model = _Model()


def _predict(settings: _Predict, run: Run) -> InputError | None:
    model = settings.model
    meter = PulseMeter(model.method, model.window, model.step)
    task = PulseTask(meter, model.region, model.fps).to(run.ranks.device)
    method = f"{settings.describe()}; method {model.method}; windows of {model.window:g} s"
    work = Work(partial(_of_video, task), pixels=WORKING_PIXELS // 4)  # those of the flow
    return predict_videos(work, Page("Pulse in", method, _GUIDE, "pulse"), settings, run, _TABLE)


def _of_video(task: PulseTask, step: Step) -> Outcome:
    reader, outcome = VideoReader(step.item.path), Outcome()
    edges, done, best = task.edges(reader), 0, Reading(0, 0, None, 0)
    for reading in task.stream(reader):
        start, end, bpm, confidence = reading[:4]
        # Rounded down, so that a row without a rate never shows the confidence that earns one.
        shown = math.floor(1000 * confidence) / 1000
        outcome.rows.append([round(start, 3), round(end, 3), round(bpm, 1) if bpm else "", shown])
        best = max(best, reading, key=lambda reading: reading.confidence)
        reached = int(torch.searchsorted(edges, end))
        step.advance(reached - done)
        done = reached
    outcome.summary = _summary(outcome.rows)
    if max(end - start for start, end, *_ in outcome.rows) < SHORTEST - 2e-3:
        outcome.notes.append(f"{reader.path}: no shot lasts the {SHORTEST} s that a pulse needs.")
    elif best.weights is None and task.region is None:
        outcome.summary += " Nothing has the colour of skin. If some shows, give model.region."
    if best.method == "green" and task.meter.method in ("chrom", "pos"):
        outcome.notes.append(f"{reader.path}: the video is grey, so its brightness was measured.")
    if step.rows:
        rows = [[math.nan if cell == "" else cell for cell in row] for row in outcome.rows]
        charts = draw_rates(torch.tensor(rows), float(edges[-1]), CONFIDENT)
        outcome.pictures = [("svg+xml", charts), *_pictures(best, reader, edges)]
    return outcome


def _summary(rows: list[list[float]]) -> str:
    if rates := [bpm for _, _, bpm, _ in rows if bpm]:
        return (
            f"A median of {median(rates):.0f} beats a minute, from {len(rates)} of {len(rows)} "
            f"window{'s' * (len(rows) != 1)}."
        )
    return "No pulse was found."


def _pictures(
    best: Reading, reader: VideoReader, edges: torch.Tensor
) -> list[tuple[str, dict[str, bytes]]]:
    if best.signal is None or best.spectrum is None or best.weights is None:
        return []
    (times, signal), (rates, power) = best.signal.cpu(), best.spectrum.cpu()
    when = f"{best.start:.1f} to {best.end:.1f} s" + ", with no pulse" * (best.bpm is None)
    charts = {
        f"signal ({best.method}) in percent, {when}": draw_signal(
            times, 100 * BandPass(*_SHOWN_BAND)(signal, times)
        ),
        "spectrum of the signal's steps, by beats a minute": draw_power(
            rates, power, (60 * BAND[0] - 10, 60 * BAND[1] + 10), best.bpm
        ),
    }
    middle = int(torch.searchsorted(edges[1:], (best.start + best.end) / 2))
    frame = reader.scaled(fitted_size((reader.height, reader.width), _SHOWN_PIXELS))[middle]
    name = "region that pulses" if best.bpm else "likeliest region, with no clear pulse"
    region = stage_pictures({name: draw_energy(frame, best.weights.cpu() ** 2)})
    return [("svg+xml", charts), ("jpeg", region)]


predict = partial(run_job, _predict, _Predict)
