"""From a survey's spectra to a list of signals: what each peak is, and where."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.eulerian import periodic
from vidrec.eulerian.artefacts import is_codecs, is_codecs_tint, is_flicker
from vidrec.eulerian.cells import MOTION, RGB
from vidrec.eulerian.peaks import FLOOR, Axis, line_limits, rhythms
from vidrec.eulerian.periodic import Kind, Periodic
from vidrec.eulerian.sums import COLOUR, LIGHT, SCENE, Sums, motion_weights, places
from vidrec.ops.sampling import coordinates
from vidrec.ops.stencils import X, Y, blurred, derivative

_MOST_PEAKS = 48
_LEAST_STEPS = 24
_LEAST_STRENGTH = 10  # decibels
_SHOWN = 4  # times its background, for a cell to count as showing a signal


@dataclass
class _Peak:
    frequency: float
    kind: Kind
    strength: float
    is_line: bool
    cell: tuple[int, int]  # (x, y)
    shown: Tensor  # (cells,): its power over the background
    spectrum: Tensor  # (F,): where it is clearest
    harmonics: list[float] = field(default_factory=list)


def find_signals(sums: Sums, noise: Tensor, axis: Axis, size: tuple[int, int]) -> list[Periodic]:
    """Strongest first. ``noise`` is the `background` of the scene's channels."""
    if axis.length < _LEAST_STEPS:
        return []
    peaks = _without_harmonics(_Search(sums, noise, axis, size).peaks(), axis)
    frequencies, signals = [peak.frequency for peak in peaks], []
    for peak in peaks:
        hertz = peak.frequency
        reach = max((0.12 if peak.is_line else 0.25) * hertz, 1.5 * axis.resolution)
        band = periodic.band_around(hertz, reach, frequencies, axis.rate, axis.steps / axis.rate)
        mains = periodic.mains_behind(hertz, axis.rate, axis.resolution)
        aliases = periodic.aliases_of(hertz, axis.rate, mains)
        x, y = ((peak.cell[n] + 0.5) * size[1 - n] / sums.grid[1 - n] - 0.5 for n in (0, 1))
        harmonics = sorted(peak.harmonics)
        signals.append(
            Periodic(hertz, band, peak.kind, peak.strength, aliases, (x, y), harmonics, mains)
        )
    return signals


class _Search:
    def __init__(self, sums: Sums, noise: Tensor, axis: Axis, size: tuple[int, int]) -> None:
        self._sums, self._axis, self._cells = sums, axis, math.prod(sums.grid)
        self._power = sums.power[:, SCENE]
        self._prominence = self._power / noise
        # A codec shifts the colour of single blocks, so colour must show in several cells.
        self._first_wide = self._cells if noise.shape[2] > self._cells else 0
        self._is_asked = torch.ones_like(noise[0], dtype=torch.bool)
        self._is_asked[COLOUR, : self._first_wide] = False
        light, (rows, columns) = sums.levels[RGB].mean(0), sums.grid
        across = derivative(light, X) * columns / size[1]
        down = derivative(light, Y) * rows / size[0]
        self._slopes = torch.stack([across.abs(), down.abs(), torch.hypot(across, down)])
        textures = blurred(motion_weights(sums.levels).square().sum(0))
        self._shading = self._slopes[2].square() / (textures + 0.01)

    def scores(self) -> tuple[Tensor, Tensor]:
        """``(F,)``, above 1 for a line, and for a rhythm."""
        limits = line_limits(self._axis, self._is_asked.numel(), self._power.device)
        lines = (self._prominence * self._is_asked).amax((1, 2)) / limits
        channels = self._power[..., self._first_wide :]
        return lines, rhythms(channels, self._axis).amax(1)

    def peaks(self) -> list[_Peak]:
        lines, rhythm = self.scores()
        scores = lines.maximum(rhythm)
        is_top = scores == F.max_pool1d(scores[None], 3, 1, 1)[0]
        best, bins = (scores * is_top).topk(min(_MOST_PEAKS, len(scores)))
        candidates = zip(best.tolist(), (lines[bins] > 1).tolist(), bins.tolist(), strict=True)
        peaks: list[_Peak] = []
        # Lines first: the broad test also fires beside a line, and knows less about it.
        for _, is_line, k in sorted((c for c in candidates if c[0] > 1), key=lambda c: not c[1]):
            if self._is_taken((k + 1) * self._axis.spacing, is_line, peaks):
                continue
            peak = self._describe(k, is_line)
            if peak and not self._is_taken(peak.frequency, is_line, peaks):
                peaks.append(peak)
        return peaks

    def _is_taken(self, frequency: float, is_line: bool, peaks: list[_Peak]) -> bool:
        share, least = 0.04 if is_line else 0.25, 2 * self._axis.resolution
        return any(abs(frequency - p.frequency) < max(least, share * p.frequency) for p in peaks)

    def _describe(self, k: int, is_line: bool) -> _Peak | None:
        prominence, cells, grid = self._prominence[k], self._cells, self._sums.grid
        excess = self._power[k] * (1 - 2 / prominence).clamp(min=0)
        moved, coloured = excess[MOTION, :cells].sum(0), excess[COLOUR].sum(0)
        # A moving edge changes its cell's mean about as much as its pixels, and smooth shading far
        # more. A pulsing patch seems to move at its rim, but by too little to explain itself.
        brought = moved.view(1, *grid).maximum(blurred(moved.view(1, *grid)) * self._shading)
        is_colour = coloured > 3 * places(F.max_pool2d(brought, 3, 1, 1))[0]
        clarity = (prominence if is_line else excess) * self._is_asked
        motion, colour = clarity[MOTION] * ~is_colour, clarity[COLOUR] * is_colour
        is_motion = bool(motion.max() > 3 * colour.max())
        votes = torch.cat([motion * is_motion, colour * (not is_motion)])
        channel, place = divmod(int((votes + 1e-9 * clarity).argmax()), votes.shape[1])

        frequency = self._summit(self._power[:, channel, place], k, is_line)
        if frequency is None or is_codecs(self._sums, self._axis, frequency, channel, place):
            return None
        where = brought.flatten() if is_motion else (coloured * is_colour)[:cells]
        kind: Kind = "motion" if is_motion else "colour"
        if self._follows_slopes(excess[LIGHT, :cells].view(grid)):
            kind = "motion"
        elif is_flicker(self._sums, self._axis, frequency, where, is_motion):
            kind = "flicker"
        elif not is_motion and is_codecs_tint(frequency, self._power[k, channel, place]):
            return None
        shown = prominence[MOTION if is_motion else COLOUR, :cells].amax(0)
        clear = (shown - _SHOWN).clamp(min=0)
        strength = 10 * math.log10(clear.sum().maximum(prominence[channel].max()))
        if strength < _LEAST_STRENGTH:
            return None
        if is_motion:
            cell = _middle((moved * clear / (shown + 1e-9)).view(grid))
        else:
            cell = _middle(blurred((clear * is_colour[:cells]).view(grid)))
        spectrum = self._power[:, :, place].sum(1)
        return _Peak(frequency, kind, strength, is_line, cell, shown, spectrum)

    def _follows_slopes(self, power: Tensor) -> bool:
        """Whether brightness ``(h, w)`` changes as the picture slopes, which is a sign of motion.

        It is the only sign where a pattern is too smooth for a cell to see.
        """
        near = F.max_pool2d(power[None], 3, 1, 1)[0] > power.max() / 25
        inner = slice(1, -1), slice(1, -1)  # slopes at the rim are too small
        rows = torch.cat([power.sqrt()[None], self._slopes])[:, *inner][:, near[inner]]
        return rows.shape[1] >= 12 and bool((torch.corrcoef(rows)[0, 1:] > 0.75).any())

    def _summit(self, spectrum: Tensor, k: int, is_line: bool) -> float | None:
        """The frequency of the top near bin ``k``, between bins. A slope has none."""
        axis = self._axis
        reach = max(round(axis.padded / axis.length), round((0.02 if is_line else 0.1) * k))
        first = max(k - reach - 1, 0)
        logs = (spectrum[first : k + reach + 2] + FLOOR).log().tolist()
        top = max(range(1, len(logs) - 1), key=logs.__getitem__)
        before, middle, after = logs[top - 1 : top + 2]
        between = (after - before) / max(4 * middle - 2 * (before + after), 1e-9)
        frequency = (first + top + 1 + between) * axis.spacing
        is_usable = 2.5 * axis.resolution < frequency < axis.rate / 2 - axis.resolution
        return frequency if middle > max(before, after) and is_usable else None


def _middle(weights: Tensor) -> tuple[int, int]:
    """Of the cells with much weight, the one nearest to their middle."""
    weights = (weights + 1e-12) / (weights.max() + 1e-12)
    grid = coordinates(weights)
    middle = (grid * weights**2).sum((1, 2), True) / (weights**2).sum()
    distances = (grid - middle).square().sum(0).masked_fill(weights < 0.5, math.inf)
    y, x = divmod(int(distances.argmin()), weights.shape[1])
    return x, y


def _without_harmonics(peaks: list[_Peak], axis: Axis) -> list[_Peak]:
    """Strongest first, with each peak that another explains made a part of that one."""
    kept = sorted(peaks, key=lambda peak: -peak.strength)
    for peak in kept[::-1]:
        others = [other for other in kept if other is not peak]
        base = next((base for base in others if _is_harmonic(peak, base, axis)), None)
        if base:
            base.harmonics += [peak.frequency, *peak.harmonics]
        if base or any(_is_echo(peak, other, axis) for other in others):
            kept = others
    return kept


def _is_harmonic(peak: _Peak, base: _Peak, axis: Axis) -> bool:
    """At a multiple of its frequency, and in the same cells."""
    if not periodic.is_multiple(peak.frequency, base.frequency, axis.rate, axis.resolution):
        return False
    # An overtone may be the clearer, for noise falls with frequency.
    if base.strength < peak.strength - (10 if 1.5 < peak.frequency / base.frequency < 3.5 else 0):
        return False
    if base.kind == "flicker":
        return peak.kind == "flicker"
    weights = peak.shown.square()
    return bool((weights * (base.shown > _SHOWN)).sum() > weights.sum() / 2)


def _is_echo(peak: _Peak, base: _Peak, axis: Axis) -> bool:
    own, theirs = (peak.spectrum[axis.bin(p.frequency)] for p in (peak, base))
    if base.strength < peak.strength + 3 or theirs < 4 * own:
        return False
    # The more traces are allowed, the fainter one must be, or chance would hide true signals.
    order = 12 if base.strength > peak.strength + 10 and theirs > 50 * own else 1
    return periodic.is_echo(peak.frequency, base.frequency, axis.rate, axis.resolution, order)
