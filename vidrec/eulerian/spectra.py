"""What a survey found: spectra, maps, and the periodic signals in them."""

import math
from functools import cached_property

import torch
from torch import Tensor

from vidrec.eulerian.cells import MOTION
from vidrec.eulerian.peaks import Axis, background
from vidrec.eulerian.periodic import Periodic
from vidrec.eulerian.search import find_signals
from vidrec.eulerian.sums import LIGHT, SCENE, TINTS, Sums, motion_weights

_TINT_NOISE = 8  # times its background: codecs keep hue so coarsely that it would fill a map


class Spectra:
    """The result of a `Survey`."""

    def __init__(self, axis: Axis, size: tuple[int, int], sums: Sums) -> None:
        self._axis, self._size, self._sums = axis, size, sums
        self._count = math.prod(sums.grid)
        bins = torch.arange(1, len(sums.power) + 1, device=sums.power.device, dtype=torch.float64)
        self.frequencies = bins * axis.spacing

    @cached_property
    def columns(self) -> dict[str, Tensor]:
        """A sinusoid's amplitude at each frequency, in the few places that show it most."""
        power, most = self._sums.power, max(1, self._count // 100)
        motion = power[:, MOTION, : self._count]
        # A cell with next to no texture would turn noise into large motion.
        pixels = motion / motion_weights(self._sums.levels).flatten(1).square().clamp(min=1)
        smoothed = power[..., self._count :] if power.shape[2] > self._count else power
        parts = {
            "motion_pixels": pixels.sum(1).gather(1, motion.sum(1).topk(most).indices),
            "brightness_grey_levels": smoothed[:, LIGHT].topk(most).values,
            "colour_grey_levels": smoothed[:, TINTS].sum(1).topk(most).values,
        }
        return {name: part.mean(1).sqrt() for name, part in parts.items()}

    def energy(self, low: float, high: float) -> Tensor:
        """The variance of each cell's pixels within a band, in squared grey levels, ``(h, w)``."""
        if not low <= high:
            raise ValueError(f"the band must go from low to high, got {low} to {high}")
        cells = self._sums.power[..., : self._count]
        band = slice(self._axis.bin(low), self._axis.bin(high) + 1)
        noise = _TINT_NOISE * self._background[band, TINTS, : self._count]
        within = torch.cat([cells[band, : LIGHT + 1], (cells[band, TINTS] - noise).clamp(min=0)], 1)
        window_width = math.pi**2 / 8 * self._axis.padded / self._axis.length  # in bins
        return within.sum((0, 1)).view(self._sums.grid) / (2 * window_width)

    def signals(self) -> list[Periodic]:
        """The periodic signals in the scene, strongest first. There may be none."""
        return list(self._signals)

    @cached_property
    def _signals(self) -> list[Periodic]:
        return find_signals(self._sums, self._background, self._axis, self._size)

    @cached_property
    def _background(self) -> Tensor:
        channels = self._sums.power[:, SCENE].unbind(1)
        return torch.stack([background(channel, self._axis) for channel in channels], 1)
