"""Copies of the user's videos with one band of frequencies magnified, and what was measured."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from vidrec import parts
from vidrec.errors import BadFileError, InputError
from vidrec.eulerian.bands import check_band
from vidrec.eulerian.displacement import Displacement
from vidrec.eulerian.magnifier import PIXELS_TO_A_FLOW_PIXEL, Magnifier
from vidrec.eulerian.periodic import Periodic, choose
from vidrec.eulerian.spectra import Spectra
from vidrec.eulerian.survey import Survey
from vidrec.io.background import in_background
from vidrec.io.files import atomic, is_picture
from vidrec.io.reader import VideoReader
from vidrec.io.sound import copy_sound
from vidrec.io.tables import write_rows
from vidrec.io.thumbnails import thumbnail
from vidrec.io.writer import QUICK, video_writer
from vidrec.jobs.each import Finished, Outcome, Step, Work
from vidrec.jobs.magnify_settings import Band, MagnifyModel, MagnifySettings
from vidrec.jobs.run import Run, run_job
from vidrec.jobs.untrained import Page, predict_videos
from vidrec.motion.lock import Held
from vidrec.report.magnified import Slices, draw_energy, draw_spectrum
from vidrec.tasks.magnify import MagnifyTask

_PICTURE_SIDE = 540
_SIGNALS = ["frequency", "low", "high", "kind", "strength_db", "x", "y", "aliases", "chosen"]
_GUIDE = (
    "The spectrum and the map are measured before magnifying. A slice follows one line of pixels "
    "over time: motion bends its streaks, and a change of colour bands them."
)


def _predict(settings: MagnifySettings, run: Run) -> InputError | None:
    settings.check()
    model, camera = settings.model, parts.build("camera", settings.camera)
    task = MagnifyTask(camera, model.least_shake, model.fps).to(run.ranks.device)
    chosen = {key: value for key, value in (settings.filter or {}).items() if value is not None}
    method = settings.model_copy(update={"filter": chosen}).describe(
        "magnifier", "filter", "camera"
    )
    page = Page("Magnification of", method, _GUIDE, "magnified")
    work = Work(partial(_of_video, task, settings), stride=PIXELS_TO_A_FLOW_PIXEL)
    return predict_videos(work, page, settings, run, tables=partial(_write_tables, run))


def _of_video(task: MagnifyTask, settings: MagnifySettings, step: Step) -> Outcome:
    try:
        return _magnify(task, settings, step)
    except BadFileError:
        raise
    except InputError as error:  # the settings do not suit this video, but may suit the others
        if step.item.path == settings.input:
            raise InputError(f"{step.item.path}: {error}") from None
        raise BadFileError(step.item.path, str(error).rstrip(".")) from None


def _magnify(task: MagnifyTask, settings: MagnifySettings, step: Step) -> Outcome:
    reader = VideoReader(step.item.path)
    size, times = (reader.height, reader.width), task.times(reader)
    band, mask = settings.band(times), settings.subject(reader)
    if band:
        check_band(*band, times)
    elif len(reader) == 1:
        raise InputError("A single frame shows no change. Give a video, or a folder of frames.")
    measures, outcome = _Measures(size, times, mask), Outcome()
    spectra, chosen = None, None
    if settings.searches:
        for view, held in task.views(reader, mask):
            measures.add(view, held)
            step.advance(len(held.frames) // 2)
        spectra = measures.survey.finish()
        low, high = band or (0, torch.inf)
        chosen = _best(spectra, (low, high))
        if chosen is None:
            within = f" from {low:g} to {high:.3g} Hz" * bool(band)
            but = " but flicker" * any(low <= s.frequency <= high for s in spectra.signals())
            outcome.notes.append(
                f"{reader.path} has no periodic signal{within}{but}, so no video was written. "
                "model.band=[low,high] magnifies a band all the same."
            )
        band = chosen.band if chosen else None
    slices: dict[str, Tensor] = {}
    if band:
        kind, pixels = "motion", torch.inf
        if spectra and chosen:
            nearest = (spectra.frequencies - chosen.frequency).abs().argmin()
            kind, pixels = chosen.kind, float(spectra.columns["motion_pixels"][nearest])
        write = partial(_write, task, reader=reader, mask=mask, model=settings.model)
        magnifier, summary = settings.build(band, size, times, kind, pixels)
        watched = None if spectra else measures
        slices = write(magnifier, measures=watched, step=step, notes=outcome.notes)
        if not spectra:
            spectra = measures.survey.finish()
            # Writing again in this one case spares all others a search before the writing.
            found = None if settings.magnifier or settings.model.preset else _best(spectra, band)
            if found and found.kind == "colour":
                chosen, unseen = found, replace(step, advance=lambda *_: None)
                magnifier, summary = settings.build(band, size, times, found.kind)
                slices = write(magnifier, measures=None, step=unseen, notes=[])
        outcome.summary = f"Found {chosen.kind} at {chosen.frequency:.3g} Hz. " if chosen else ""
        outcome.summary += summary
    assert spectra is not None
    outcome.summary += measures.camera(settings.camera.get("part") != "none")
    print(f"{step.item.name}: {outcome.summary}")
    outcome.rows = [_signals(spectra.signals(), chosen), _spectrum(spectra)]
    outcome.tensors = measures.displacements()
    if outcome.tensors and (missing := len(times) - len(outcome.tensors[0])):
        outcome.notes.append(
            f"{reader.path}: displacement.csv leaves out {missing} of {len(times)} frames, where "
            "the camera panned, or the region was hidden, changed or too far from its first place. "
            "A larger region reaches further."
        )
    if step.rows:
        outcome.pictures = _pictures(spectra, band, measures.first, slices)
    return outcome


def _best(spectra: Spectra, band: Band) -> Periodic | None:
    return choose(signal for signal in spectra.signals() if band[0] <= signal.frequency <= band[1])


def _write(
    task: MagnifyTask,
    magnifier: Magnifier,
    reader: VideoReader,
    mask: Tensor | None,
    measures: "_Measures | None",
    model: MagnifyModel,
    step: Step,
    notes: list[str],
) -> dict[str, Tensor]:
    """Write the video, and return its slices. ``measures`` sees the frames on their way."""
    slices = Slices(task.times(reader), magnifier.filter.low, magnifier.filter.high, mask)
    frames = task.stream(reader, magnifier, mask, measures.add if measures else lambda *_: None)
    edges, encoding = reader.edges * model.slowdown, {**QUICK, "crf": str(model.crf)}
    with atomic(step.video) as video:  # not whole until it has its sound
        writer = video_writer(video, edges, encoding, pixel_aspect=reader.pixel_aspect)
        with writer as write, in_background() as later:
            for number, (frame, steady, result) in enumerate(frames):
                slices.add(steady, result)
                later(
                    write, (torch.cat([frame, result], 2) if model.side_by_side else result).cpu()
                )
                step.advance(1 if measures else number % 2)  # the search was the other half
        try:
            if model.slowdown == 1 and reader.path.is_file() and not is_picture(reader.path):
                copy_sound(reader.path, video)
        except BadFileError as error:
            notes.append(f"{error}, so {step.video.name} is silent.")
    return slices.pictures()


class _Measures:
    """What is learnt from the steady frames."""

    first: Tensor

    def __init__(self, size: tuple[int, int], times: Tensor, mask: Tensor | None) -> None:
        self.survey, self._times, self._mask = Survey(size, times, mask), times, mask
        self._states: Counter[str] = Counter()
        self._view, self._views = -1, 0
        self._shifts = torch.full((len(times) * (mask is not None), 2), torch.nan)

    def add(self, view: int, held: Held) -> None:
        seen = self._states.total()
        if not seen:
            self.first = held.steady[0].cpu().clone()
        self._states[held.state] += len(held.steady)
        self.survey.add(held.steady)
        if held.state == "panning":
            return
        if view != self._view:
            self._view, self._views = view, self._views + 1
            self._follower = None if self._mask is None else Displacement(self._mask)
        if self._follower is not None:
            self._shifts[seen : self._states.total()] = self._follower.add(held.steady)

    def displacements(self) -> list[Tensor]:
        if self._mask is None:
            return []
        rows = torch.cat([self._times[:, None], self._shifts], 1)
        return [rows[rows.isfinite().all(1)]]

    def camera(self, is_watched: bool) -> str:
        steadied, panning = self._states["steadied"], self._states["panning"]
        text = "The camera was still, so no frame was resampled."
        if not is_watched:
            text = "The camera was taken to be still."
        elif steadied or panning:
            text = f"The camera moved: {steadied} of {len(self._times)} frames were steadied"
            text += f", and {panning} in pans were not magnified." if panning else "."
        return text + f" Cuts or pans divide it into {self._views} views." * (self._views > 1)


def _signals(signals: list[Periodic], chosen: Periodic | None) -> list[list[Any]]:
    rows: list[list[Any]] = [_SIGNALS]
    for signal in signals:
        hertz = (float(f"{value:.4g}") for value in (signal.frequency, *signal.band))
        aliases = " ".join(f"{alias:.4g}" for alias in signal.aliases)
        figures = round(signal.strength, 1), *map(round, signal.place)
        rows.append([*hertz, signal.kind, *figures, aliases, int(signal == chosen)])
    return rows


def _spectrum(spectra: Spectra) -> list[list[Any]]:
    columns = (column.tolist() for column in (spectra.frequencies, *spectra.columns.values()))
    rows = ([float(f"{value:.6g}") for value in row] for row in zip(*columns, strict=True))
    return [["frequency", *spectra.columns], *rows]


def _pictures(
    spectra: Spectra, band: Band | None, frame: Tensor, slices: dict[str, Tensor]
) -> list[tuple[str, dict[str, bytes]]]:
    marks = [signal.frequency for signal in spectra.signals()]
    chart = draw_spectrum(spectra.frequencies, spectra.columns, band, marks)
    places = {"first frame": frame}
    if band:
        places["where the band's energy lies"] = draw_energy(frame, spectra.energy(*band).cpu())
    rows = [("spectrum", {"spectrum": chart})]
    for caption, pictures in (("places", places), ("slices", slices)):
        shape = (1, 2) if caption == "slices" else None
        rows.append((caption, {k: thumbnail(p, shape, _PICTURE_SIDE) for k, p in pictures.items()}))
    return rows


def _write_tables(run: Run, finished: Finished) -> None:
    """An outcome's rows are its two small tables, each under its header."""
    for place, name in enumerate(["signals.csv", "spectrum.csv"]):
        rows = ([str(item.path), *row] for item, o in finished for row in o.rows[place][1:])
        write_rows(run.out / name, ["path", *finished[0][1].rows[place][0]], rows)
    if finished[0][1].tensors:
        shifts = (
            [str(item.path), *(round(value, 6) for value in row)]
            for item, outcome in finished
            for row in outcome.tensors[0].tolist()
        )
        write_rows(run.out / "displacement.csv", ["path", "time", "dx", "dy"], shifts)


predict = partial(run_job, _predict, MagnifySettings)
