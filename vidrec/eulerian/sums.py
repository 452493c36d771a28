"""The power spectra of one segment of cell changes, which a survey averages."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from vidrec.eulerian.cells import MOTION, RGB, UNEXPLAINED
from vidrec.eulerian.peaks import Axis
from vidrec.ops.pyramid import pyramid

# The channels of `Sums.power`, after the two of motion. The last is the unexplained change.
LIGHT, TINTS, COLOUR, SCENE = 2, slice(3, 5), slice(2, 5), slice(0, 5)

_DARK = 4.0  # grey levels, added before dividing by a colour
_NOISY_SLOPE = 3.0  # grey levels a pixel


class Sums(NamedTuple):
    """Squared amplitudes in grey levels: motion counts as the change that it makes to pixels."""

    power: Tensor  # (F, 6, places), under the mask
    light: Tensor  # (F, cells): brightness as a share of the cell's, without the mask
    tint: Tensor  # likewise, green against red and blue
    lines: Tensor  # (F, h + w): of the mean of that share along each row, and each column
    levels: Tensor  # (5, h, w): the mean square slopes and the colour of each cell

    @property
    def grid(self) -> tuple[int, int]:
        return self.levels.shape[1], self.levels.shape[2]


def places(cells: Tensor) -> Tensor:
    """``(..., h, w)`` to the cells and then each level of their pyramid, in one axis.

    Noise cancels in the coarse levels, where a faint but wide signal adds up.
    """
    return torch.cat([level.flatten(-2) for level in pyramid(cells, 2)], -1)


def motion_weights(levels: Tensor) -> Tensor:
    """Grey levels a pixel, ``(2, h, w)``: a cell's slopes, but less where they may be noise."""
    return levels[MOTION] / (levels[MOTION] + _NOISY_SLOPE**2).sqrt()


def measure(changes: Tensor, levels: Tensor, mask: Tensor | None, axis: Axis) -> Sums:
    """From evenly spaced `Cells.changes`, their mean levels, and a mask ``(h, w)``."""
    colour = levels[RGB] + _DARK
    light = colour.mean(0)
    # Dividing by the cell's colour makes shading and lamps act alike on red, green and blue.
    red, green, blue = (changes[:, RGB] * (light / colour)).unbind(1)
    tints = green - (red + blue) / 2, (red - blue) / 2
    others = torch.stack([changes[:, RGB].mean(1), *tints, changes[:, UNEXPLAINED]], 1)
    signals = torch.cat([changes[:, MOTION] * motion_weights(levels), others], 1)

    relative = signals[:, LIGHT] / light
    lines = torch.cat([relative.mean(2), relative.mean(1)], 1)
    whole = (_power(part.flatten(1), axis) for part in (relative, tints[0] / light, lines))
    if mask is not None:
        signals[:, SCENE] *= mask.to(signals)
    power = torch.stack([_power(places(channel), axis) for channel in signals.unbind(1)], 1)
    return Sums._make((power, *whole, levels))


def _power(steps: Tensor, axis: Axis) -> Tensor:
    """Squared amplitudes ``(F, N)`` of the signals whose steps are ``(length, N)``."""
    # Steps have a flatter spectrum than their sum, so that a drift leaks less.
    middles = torch.arange(len(steps), device=steps.device) + 0.5
    window = torch.sin(middles * (math.pi / len(steps)))
    window *= 2 / window.sum()
    steps = steps - window @ steps / 2
    bins = torch.fft.rfft(steps.T * window, axis.padded)[:, 1:]
    power = bins.real.square() + bins.imag.square()
    return (power / axis.step_gains(steps.device)).T.contiguous()
