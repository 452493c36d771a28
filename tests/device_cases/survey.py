"""Finding and measuring periodic signals. Each case makes (function, *arguments) for a size."""

import torch

from tests.eulerian.scenes import box, even, filmed, room, texture, wave
from vidrec.eulerian.displacement import Displacement
from vidrec.eulerian.survey import Survey


def survey(frames, times, mask):
    surveyor = Survey(tuple(frames.shape[2:]), times, mask)
    for chunk in frames.split(20):
        surveyor.add(chunk)
    spectra = surveyor.finish()
    [found] = spectra.signals()
    return spectra.columns, spectra.energy(*found.band), found.frequency


def survey_case(n):
    size, times = (n, 40), even(3 + n / 100)
    scene = room(size) + 70 * box((10, 8, 28, 22), wave(times, 6.4, 0.1), None, size)
    return survey, filmed(scene), times, torch.ones(size)


def displacement(frames, mask):
    return Displacement(mask).add(frames)


def displacement_case(n):
    size, shift = (n + 40, 90), wave(even(n / 150), 2, 1.5)
    return (
        displacement,
        filmed(110 + texture(shift, -shift, size)),
        box((20, 15, 70, 55), size=size)[0, 0] > 0.5,
    )


CASES = {"survey": survey_case, "displacement": displacement_case}
