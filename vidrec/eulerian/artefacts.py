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
_LIT_SHARE = 0.65
_GREY = 0.3  # change of hue over that of brightness; a pulse has about twice as much


def is_codecs(sums: Sums, axis: Axis, frequency: float, channel: int, place: int) -> bool:
    """Whether a peak in one spectrum is the pattern of B-frames or the beat of key frames."""
    k, gains = axis.bin(frequency), axis.step_gains(sums.power.device)
    power = sums.power[:, channel, place]
    steps, local, overall = (p * gains for p in (power, *sums.power[:, -1, [place, -1]].T))
    is_small = bool(steps[k] < _BEYOND_A_CODEC * local[k].maximum(overall[k]))

    # Frame types repeat every few frames, and show in the unexplained change.
    periods = [n for n in range(3, 9) if _is_on_comb(frequency, axis.rate / n, axis.resolution)]
    if periods and is_small and overall[k] > 4 * background(overall, axis)[k]:
        return True
    # A busy scene hides that, but they still tint the picture.
    is_colour = COLOUR.start <= channel
    if periods and periods[0] <= 6 and is_colour and (is_small or power[k] < _CODECS_COLOUR**2):
        return True

    # A key frame is a jump, and jumps make peaks with steps of one size all the way to Nyquist.
    prominence = power / background(power, axis)
    reach = round(2 * axis.padded / axis.length)
    is_like = steps == F.max_pool1d(steps[None], 2 * reach + 1, 1, reach)[0]
    is_like &= (steps > steps[k] / 4) & (steps < 4 * steps[k]) & (prominence > prominence[k].sqrt())
    is_comb = is_like.sum() >= 4 and is_like[len(steps) // 3 :].sum() >= 2
    return bool(is_comb and steps[k] < _BEYOND_A_CODEC * local[k // 2 :].max())


def is_flicker(sums: Sums, axis: Axis, frequency: float, where: Tensor, is_motion: bool) -> bool:
    """Two of three signs: in phase over the lit area, no change of hue, the mains' frequency.

    Args:
        where: The peak's power in each cell, of motion or else of colour.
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
        # Dark bands that roll over the picture do move, but they change its light more.
        return is_wide and bool(where.sum() < 2 * (light * brightness**2).sum())
    inside = where > where.max() / 10
    is_grey = bool((tint * inside).sum() < _GREY**2 * (light * inside).sum())
    is_mains = mains_behind(frequency, axis.rate, axis.resolution) is not None
    return is_grey + is_wide + is_mains >= 2


def _is_on_comb(frequency: float, spacing: float, resolution: float) -> bool:
    return abs(frequency - spacing * max(round(frequency / spacing), 1)) < resolution / 2
