"""Two tests of whether a peak in power spectra is more than chance. Frequency is axis 0.

Both compare a frequency with those on either side, so they need no model of the noise.
"""

import math
from dataclasses import dataclass

import torch
from scipy import special
from torch import Tensor

FLOOR = 0.005**2  # squared grey levels: what is smaller is rounding

_FALSE_LINES = 1e-3  # a clip, if the noise is Gaussian
_LEAST_LINE = 8.0  # however long the clip: real noise has ripples that no averaging removes
_OVER_SLOWER, _OVER_FASTER = 5.0, 9.0  # of a rhythm, in one segment
_LINE_CYCLES, _RHYTHM_CYCLES, _CLEAN_CYCLES = 6, 4.5, 3  # the fewest in a segment
_CLEAN = 8  # times the usual limit


@dataclass(frozen=True)
class Axis:
    """The frequencies of a survey. Bin ``k`` lies at ``(k + 1) * spacing``: zero is left out."""

    rate: float  # frames a second
    steps: int  # between the frames of the clip
    length: int  # steps of a segment
    padded: int  # points of its transform, even

    @property
    def spacing(self) -> float:
        return self.rate / self.padded

    @property
    def resolution(self) -> float:
        return self.rate / self.length

    @property
    def averages(self) -> float:
        """How many independent segments the overlapping ones are worth."""
        return 1 + 1.6 * (self.steps / self.length - 1)

    def cycles(self, device: torch.device) -> Tensor:
        """Each bin's periods in a segment."""
        return torch.arange(1, self.padded // 2 + 1, device=device) * (self.length / self.padded)

    def step_gains(self, device: torch.device) -> Tensor:
        """The power of a sinusoid's steps from frame to frame over its own."""
        return (2 * torch.sin(self.cycles(device) * (math.pi / self.length))).square()

    def bin(self, frequency: float) -> int:
        return min(max(round(frequency / self.spacing) - 1, 0), self.padded // 2 - 1)

    def means(self, values: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        """For each bin, the mean from ``low`` to ``high`` cycles, and the width that exists."""
        each = self.padded / self.length
        first = (low * each - 1).round().clamp(0, len(values) - 1).long()
        end = (high * each).round().long().clamp(max=len(values)).maximum(first + 1)
        # Sums from the fast end, where powers are small, lose no digits to the slow end.
        sums = torch.cat([values, torch.zeros_like(values[:1])]).flip(0).cumsum(0).flip(0)
        counts = end - first
        return (sums[first] - sums[end]) / _column(counts, values), counts / each


def background(power: Tensor, axis: Axis, floor: float = FLOOR) -> Tensor:
    """What ``power`` would be without a line at each frequency."""
    logs = (power + floor).log()  # other lines nearby barely move a mean of logarithms
    (slower, below), (faster, above) = (axis.means(logs, *s) for s in _sides(axis, power.device))
    # Next to Nyquist, one side has too few bins to count as half.
    middle = slower.lerp(faster, _column((above / (above + below)).clamp(max=0.5), power))
    # The margin of a steep slope, or of a plateau, is no line.
    middle = middle.maximum(slower.maximum(faster) - 1)
    return middle.exp_() * math.exp(math.log(axis.averages) - special.digamma(axis.averages))


def line_limits(axis: Axis, spectra: int, device: torch.device) -> Tensor:
    """The power over `background` that noise hardly reaches in any of so many spectra, ``(F,)``."""
    cpu = torch.device("cpu")
    widths = sum(axis.means(axis.cycles(cpu), *side)[1] for side in _sides(axis, cpu))
    chance, freedom = _FALSE_LINES / (spectra * axis.length / 2), 2 * axis.averages
    # Neighbouring bins overlap, and logarithms waste some of what they tell.
    worth = 0.75 * torch.as_tensor(widths, device=cpu).double().numpy()
    limits = 1 / special.fdtri(freedom * worth, freedom, chance)
    limits = torch.from_numpy(limits).float().clamp(min=_LEAST_LINE).to(device)
    cycles = axis.cycles(device)
    return limits.masked_fill((cycles < _LINE_CYCLES) | (cycles > axis.length / 2 - 2), math.inf)


def rhythms(power: Tensor, axis: Axis) -> Tensor:
    """Find uneven signals, such as breaths, whose peak is too broad for a line.

    Drift and chance movements have ever more power at slower frequencies, and noise has as much at
    faster ones. Only the places that move most are asked, which is one test, so it can be mild.

    Args:
        power: ``(F, C, N)``, at N places.

    Returns:
        ``(F, C)``, above 1 where there is a rhythm.
    """
    cycles = axis.cycles(power.device)
    peak, _ = axis.means(power, 0.93 * cycles, 1.07 * cycles)
    slower, _ = axis.means(power, (cycles / 3).clamp(min=1), (0.75 * cycles).minimum(cycles - 1.5))
    faster, _ = axis.means(power, (1.3 * cycles).maximum(cycles + 1.5), 3 * cycles)
    weights = peak + slower + faster + FLOOR
    weights = weights.div_(weights.sum(2, True))
    peak, slower, faster = ((part * weights).sum(2) for part in (peak, slower, faster))
    ease = max(axis.averages**-0.5, 0.5)
    limit = torch.maximum(
        slower * (1 + (_OVER_SLOWER - 1) * ease), faster * (1 + (_OVER_FASTER - 1) * ease)
    )
    strictness = torch.where(cycles < _RHYTHM_CYCLES, _CLEAN, 1)[:, None]
    # Near Nyquist, too few faster frequencies are left to compare with.
    is_within = (cycles >= _CLEAN_CYCLES) & (cycles <= axis.length / 3)
    return peak * is_within[:, None] / (limit * strictness + 10 * FLOOR)


def _sides(axis: Axis, device: torch.device) -> list[tuple[Tensor, Tensor]]:
    cycles = axis.cycles(device)
    gap = (0.06 * cycles).clamp(min=2)
    reach = gap + (0.3 * cycles).clamp(min=10)
    return [((cycles - reach).maximum(cycles / 4), cycles - gap), (cycles + gap, cycles + reach)]


def _column(values: Tensor, like: Tensor) -> Tensor:
    return values.view(-1, *[1] * (like.ndim - 1))
