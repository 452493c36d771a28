"""What a survey found: spectra, maps, and the periodic signals in them."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.eulerian import periodic
from vidrec.eulerian.cells import MOTION, RGB
from vidrec.eulerian.peaks import FLOOR, LEAST_CYCLES, Axis, background, line_limits, rhythms
from vidrec.eulerian.periodic import Kind, Periodic
from vidrec.ops.pyramid import pyramid
from vidrec.ops.sampling import coordinates

# The channels of `Sums.power`, after the two of motion. The last is the unexplained change.
LIGHT, TINTS, COLOUR, SCENE = 2, slice(3, 5), slice(2, 5), slice(0, 5)
DARK = 4.0  # grey levels, added before dividing by a colour

_MOST_PEAKS = 32
_LEAST_STEPS = 24


class Sums(NamedTuple):
    """Squared amplitudes in grey levels: motion counts as the change that it makes to pixels."""

    power: Tensor  # (F, 6, N), under the mask: the cells, and then each level of their pyramid
    light: Tensor  # (F, cells): brightness as a share of the cell's, without the mask
    tint: Tensor  # likewise, green against red and blue
    lines: Tensor  # (F, h + w): of the mean of that share along each row, and each column
    levels: Tensor  # (5, h, w): the mean square slopes and the colour of each cell


@dataclass
class _Peak:
    frequency: float
    kind: Kind
    strength: float
    is_line: bool
    where: Tensor  # (cells,): how clearly each shows it
    place: tuple[float, float]
    harmonics: list[float] = field(default_factory=list)


class Spectra:
    """The result of a `Survey`."""

    def __init__(self, axis: Axis, size: tuple[int, int], sums: Sums) -> None:
        self._axis, self._size, self._sums = axis, size, sums
        self._grid = sums.levels.shape[1], sums.levels.shape[2]
        self._cells = sums.power[:, SCENE, : math.prod(self._grid)]
        bins = torch.arange(1, len(sums.power) + 1, device=sums.power.device, dtype=torch.float64)
        self.frequencies = bins * axis.spacing

    @cached_property
    def columns(self) -> dict[str, Tensor]:
        """A sinusoid's amplitude at each frequency, in the cells that show it most."""
        textures = self._sums.levels[MOTION].sum(0).flatten()
        motion = self._cells[:, MOTION].sum(1)
        # A cell with next to no texture would turn noise into large motion.
        pixels = motion / self._texture_along(self._cells[:, MOTION]).clamp(min=1)
        most = max(1, len(textures) // 100)
        parts = {
            "motion_pixels": pixels.gather(1, motion.topk(most).indices),
            "brightness_grey_levels": self._cells[:, LIGHT].topk(most).values,
            "colour_grey_levels": self._cells[:, TINTS].sum(1).topk(most).values,
        }
        return {name: power.mean(1).sqrt() for name, power in parts.items()}

    def energy(self, low: float, high: float) -> Tensor:
        """The variance of each cell's pixels within a band, in squared grey levels, ``(h, w)``."""
        if not low <= high:
            raise ValueError(f"the band must go from low to high, got {low} to {high}")
        within = self._cells[self._axis.bin(low) : self._axis.bin(high) + 1].sum((0, 1))
        window_width = math.pi**2 / 8 * self._axis.padded / self._axis.length  # in bins
        return within.view(self._grid) / (2 * window_width)

    def signals(self) -> list[Periodic]:
        """The periodic signals in the scene, strongest first. There may be none."""
        return list(self._signals)

    def _texture_along(self, motion: Tensor) -> Tensor:
        """The mean square slope in the direction of each cell's motion."""
        slopes = self._sums.levels[MOTION].flatten(1)
        return (motion.sum(1) + 1e-12) / ((motion / (slopes + 1e-6)).sum(1) + 1e-12)

    @cached_property
    def _signals(self) -> list[Periodic]:
        axis = self._axis
        if axis.length < _LEAST_STEPS:
            return []
        peaks = self._without_harmonics(self._peaks())
        signals = []
        for peak in sorted(peaks, key=lambda peak: -peak.strength):
            hertz, others = peak.frequency, [other.frequency for other in peaks]
            reach = max((0.12 if peak.is_line else 0.25) * hertz, 1.5 * axis.resolution)
            band = periodic.band_around(hertz, reach, others, axis.rate, axis.steps / axis.rate)
            mains = periodic.mains_behind(hertz, axis.rate, axis.resolution)
            aliases = periodic.aliases_of(hertz, axis.rate, mains)
            found = hertz, band, peak.kind, peak.strength, aliases, peak.place
            signals.append(Periodic(*found, sorted(peak.harmonics), mains))
        return signals

    @cached_property
    def _prominence(self) -> Tensor:
        power = self._sums.power[:, SCENE]
        return torch.stack([part / background(part, self._axis) for part in power.unbind(1)], 1)

    def _scores(self) -> tuple[Tensor, Tensor]:
        """``(F,)``, above 1 for a line, and for a rhythm."""
        axis, power = self._axis, self._sums.power
        limits = line_limits(axis, self._prominence[0].numel(), power.device)
        lines = self._prominence.amax((1, 2)) / limits
        cells = self._cells.shape[2]
        smoothed = power[:, SCENE, cells:] if power.shape[2] > cells else self._cells
        cycles = axis.cycles(power.device)
        usable = (cycles >= LEAST_CYCLES) & (cycles <= axis.length / 2 - 2)
        return lines * usable, rhythms(smoothed, axis).amax(1) * usable

    def _peaks(self) -> list[_Peak]:
        lines, rhythm = self._scores()
        scores = lines.maximum(rhythm)
        is_top = scores == F.max_pool1d(scores[None], 3, 1, 1)[0]
        best, bins = (scores * is_top).topk(min(_MOST_PEAKS, len(scores)))
        peaks: list[_Peak] = []
        for score, line, k in zip(best.tolist(), lines[bins].tolist(), bins.tolist(), strict=True):
            peak = self._describe(k, line > 1) if score > 1 else None
            if peak and not any(self._overlap(peak, other) for other in peaks):
                peaks.append(peak)
        return peaks

    def _overlap(self, a: _Peak, b: _Peak) -> bool:
        share = 0.04 if a.is_line and b.is_line else 0.25
        return abs(a.frequency - b.frequency) < max(2 * self._axis.resolution, share * b.frequency)

    def _describe(self, k: int, is_line: bool) -> _Peak | None:
        power, prominence = self._sums.power[:, SCENE], self._prominence[k]
        excess = power[k] * (1 - 2 / prominence).clamp(min=0)
        # A moving edge changes its cell's colour, and a pulsing patch seems to move at its rim,
        # but each does so by less than its cause.
        cells = self._cells.shape[2]
        moved, coloured = (
            torch.cat([p.flatten() for p in pyramid(part.sum(0)[:cells].view(self._grid), 2)])
            for part in (excess[MOTION], excess[COLOUR])
        )
        clarity = prominence if is_line else excess
        motion = clarity[MOTION] * (moved > coloured)
        colour = clarity[COLOUR] * (excess[COLOUR].sum(0) > moved)
        is_motion = bool(motion.max() > 2 * colour.max())
        votes = torch.cat([motion * is_motion, colour * (not is_motion)])
        channel, place = divmod(int((votes + 1e-9 * clarity).argmax()), votes.shape[1])

        frequency = self._summit(power[:, channel, place], k, is_line)
        if frequency is None or self._is_codecs(frequency, channel, place):
            return None
        kind: Kind = "motion" if is_motion else "colour"
        where = excess[MOTION if is_motion else COLOUR, :cells].sum(0)
        if self._is_flicker(frequency, is_motion, where):
            kind = "flicker"
        shown = prominence[MOTION if is_motion else COLOUR, :cells].amax(0)
        total = (shown - 4).clamp(min=0).sum().maximum(prominence[channel].max())
        strength = 10 * math.log10(float(total))
        return _Peak(frequency, kind, strength, is_line, shown, self._middle(where, shown))

    def _summit(self, spectrum: Tensor, k: int, is_line: bool) -> float | None:
        """The frequency of the top near bin ``k``, between bins. A slope has none."""
        axis = self._axis
        reach = max(round(axis.padded / axis.length), round((0.02 if is_line else 0.1) * k))
        first = max(k - reach - 1, 0)
        logs = (spectrum[first : k + reach + 2] + FLOOR).log().tolist()
        top = max(range(1, len(logs) - 1), key=logs.__getitem__)
        before, middle, after = logs[top - 1 : top + 2]
        if middle <= max(before, after):
            return None
        return (
            first + top + 1 + (after - before) / (4 * middle - 2 * (before + after))
        ) * axis.spacing

    def _middle(self, excess: Tensor, prominence: Tensor) -> tuple[float, float]:
        """In pixels, the cell nearest to the middle of those that show a signal best."""
        weights = (excess * (1 - 4 / prominence).clamp(min=0)).view(self._grid) + 1e-12
        weights = weights / weights.max()
        places = coordinates(weights)
        middle = (places * weights**2).sum((1, 2), True) / (weights**2).sum()
        distances = (places - middle).square().sum(0).masked_fill(weights < 0.5, math.inf)
        y, x = divmod(int(distances.argmin()), self._grid[1])
        (height, width), (rows, columns) = self._size, self._grid
        return (x + 0.5) * width / columns - 0.5, (y + 0.5) * height / rows - 0.5

    def _is_codecs(self, frequency: float, channel: int, place: int) -> bool:
        """Frame types show in the change that neither motion nor light explains."""
        axis, power, k = self._axis, self._sums.power, self._axis.bin(frequency)
        steps = power[:, channel, place] * axis.step_gains(power.device)
        unexplained = power[:, -1] * axis.step_gains(power.device)[:, None]
        overall = unexplained[:, -1]
        if overall[k] < 4 * background(overall, axis)[k]:
            return False
        if steps[k] > 40 * unexplained[k, place].maximum(overall[k]):
            return False
        if frequency > axis.rate / 8.5:  # B-frames
            return True
        # A key frame is a jump, and all harmonics of a jump make steps of one size.
        teeth = [axis.bin(periodic.folded(n * frequency, axis.rate)) for n in range(2, 6)]
        tops = F.max_pool1d(steps[None], 3, 1, 1)[0, teeth]
        return bool(steps[k] < 10 * tops.median())

    def _is_flicker(self, frequency: float, is_motion: bool, where: Tensor) -> bool:
        """Two of three: no change of hue, in phase over the lit area, the mains' frequency."""
        axis, sums, k = self._axis, self._sums, self._axis.bin(frequency)
        light, tint, lines = (
            (part[k] - background(part * 100**2, axis)[k] / 100**2).clamp(min=0)
            for part in (sums.light, sums.tint, sums.lines)
        )
        brightness = sums.levels[RGB].mean(0).flatten()
        is_lit = (brightness > brightness.mean() / 4) & (brightness < 250)
        # A rolling shutter leaves rows in phase, or columns if the picture was turned.
        in_phase = torch.maximum(*(part.mean() for part in lines.split(list(self._grid))))
        is_alike = (light > in_phase / 5) & (light < 5 * in_phase)
        is_wide = bool((is_alike & is_lit).sum() > 0.65 * is_lit.sum())
        if is_motion:
            # Dark bands that roll over the picture do move, but they change its light more.
            return is_wide and bool(where.sum() < 2 * (light * brightness**2).sum())
        weights = where > where.max() / 10
        is_grey = bool((tint * weights).sum() < 0.3**2 * (light * weights).sum())
        is_mains = periodic.mains_behind(frequency, axis.rate, axis.resolution) is not None
        return is_grey + is_wide + is_mains >= 2

    def _without_harmonics(self, peaks: list[_Peak]) -> list[_Peak]:
        """A peak at a multiple of another's frequency, and in the same cells, is part of it."""

        def explains(base: _Peak, peak: _Peak) -> bool:
            rate, resolution = self._axis.rate, self._axis.resolution
            if not periodic.is_multiple(peak.frequency, base.frequency, rate, resolution):
                return False
            is_direct = peak.frequency > 1.5 * base.frequency
            if base.strength < peak.strength - (10 if is_direct else 0):
                return False
            if "flicker" in (base.kind, peak.kind):
                return base.kind == peak.kind
            weights = peak.where.square()
            return bool((weights * (base.where > 5)).sum() > weights.sum() / 2)

        kept = sorted(peaks, key=lambda peak: peak.strength)
        for peak in list(kept):
            bases = [base for base in kept if base is not peak and explains(base, peak)]
            if bases:
                bases[-1].harmonics += [peak.frequency, *peak.harmonics]
                kept = [other for other in kept if other is not peak]
        return kept
