"""Peaks that a codec or a lamp made, and not the scene."""

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.eulerian.cells import RGB
from vidrec.eulerian.peaks import Axis, background
from vidrec.eulerian.periodic import mains_behind
from vidrec.eulerian.sums import COLOUR, Sums

_BEYOND_A_CODEC = 40  # in power, times the change that neither motion nor light explains
_CODECS_COLOUR = 0.5  # grey levels: what rounding and frame types add to a cell's mean
_CODECS_MOST = 4.0  # grey levels
_FASTEST_PULSE = 3.5  # hertz
_LIT_SHARE = 0.65
_GREY = 0.3  # change of hue over that of brightness; a pulse has about twice as much


def is_codecs(sums: Sums, axis: Axis, frequency: float, channel: int, place: int) -> bool:
    """Whether a peak in one spectrum is the pattern of B-frames or the beat of key frames."""
    k, gains = axis.bin(frequency), axis.step_gains(sums.power.device)
    power = sums.power[:, channel, place]
    steps, local, overall = (p * gains for p in (power, *sums.power[:, -1, [place, -1]].T))
    explained = float(steps[k] / (local[k].maximum(overall[k]) + 1e-12))
    is_small, amplitude = explained < _BEYOND_A_CODEC, float(power[k].sqrt())
    if amplitude > _CODECS_MOST:
        return False
    period = min(
        (n for n in range(3, 9) if _is_on_comb(frequency, axis.rate / n, axis.resolution)),
        default=None,
    )

    # The types of frames show as a line in the unexplained change of the whole picture.
    if overall[k] > 4 * background(overall, axis)[k]:
        # A pulse of 60 a minute may share its frequency with the key frames, but it is larger.
        is_pulse = frequency < _FASTEST_PULSE and amplitude > _CODECS_COLOUR / 2
        if (period and is_small) or (explained < 4 and not is_pulse):
            return True
    # A busy scene hides that line, but B-frames still tint the picture.
    is_faint_colour = channel >= COLOUR.start and (is_small or amplitude < _CODECS_COLOUR)
    if period and period <= 6 and is_faint_colour:
        return True

    # A key frame is a jump, and jumps make many peaks with steps of one size, fast ones too.
    prominence = power / background(power, axis)
    reach = round(2 * axis.padded / axis.length)
    is_like = steps == F.max_pool1d(steps[None], 2 * reach + 1, 1, reach)[0]
    is_like &= (steps > steps[k] / 2.5) & (steps < 2.5 * steps[k])
    is_like &= prominence > prominence[k].sqrt().clamp(5, 8)
    is_comb = is_like.sum() >= 4 and is_like[len(steps) // 5 :].any()
    is_faint = sums.power[k, channel].max() < (2 * _CODECS_MOST) ** 2  # unlike a blinking light
    return bool(is_comb and is_faint and steps[k] < _BEYOND_A_CODEC * local[k // 2 :].max())


def is_codecs_tint(frequency: float, power: Tensor) -> bool:
    """Colour that is no lamp's, too fast for a pulse, and as faint as a codec's errors."""
    return frequency > _FASTEST_PULSE and bool(power < _CODECS_COLOUR**2)


def is_flicker(sums: Sums, axis: Axis, frequency: float, where: Tensor, is_motion: bool) -> bool:
    """Two of three signs: in phase over the lit area, no change of hue, the mains' frequency.

    The last alone will do for colour that is too fast for a pulse.

    Args:
        where: The peak's power in each cell, as far as its kind explains it.
    """
    k = axis.bin(frequency)
    light, tint, lines = (
        (part[k] - background(part, axis, 1e-9)[k]).clamp(min=0)
        for part in (sums.light, sums.tint, sums.lines)
    )
    brightness = sums.levels[RGB].mean(0).flatten()
    is_lit = (brightness > brightness.mean() / 4) & (brightness < 250)
    # A rolling shutter leaves rows in phase, or columns if the picture was turned.
    in_phase = torch.maximum(*(part.mean() for part in lines.split(list(sums.grid))))
    is_alike = (light > in_phase / 5) & (light < 5 * in_phase)
    is_wide = bool((is_alike & is_lit).sum() > _LIT_SHARE * is_lit.sum())
    if is_motion:
        # Dark bands that roll over the picture do move, but that explains little of the light.
        return is_wide and bool(where.sum() < (light * brightness**2).sum() / 3)
    inside = where > where.max() / 10
    is_grey = bool((tint * inside).sum() < _GREY**2 * (light * inside).sum())
    is_mains = mains_behind(frequency, axis.rate, axis.resolution) is not None
    return is_grey + is_wide + is_mains >= 2 or (is_mains and frequency > _FASTEST_PULSE)


def _is_on_comb(frequency: float, spacing: float, resolution: float) -> bool:
    return abs(frequency - spacing * max(round(frequency / spacing), 1)) < resolution / 2
