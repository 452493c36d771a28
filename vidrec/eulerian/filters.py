"""Temporal band-pass filters in hertz, for frames at any times.

A filter takes the steps from each frame to the next, so whatever stays still gives exactly nothing,
from the first frame on.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np
import torch
from pydantic import PositiveFloat
from torch import Tensor

from vidrec.errors import InputError
from vidrec.eulerian.bands import check_band, check_order, frame_times, usual_rate
from vidrec.eulerian.streaming import Backlog, in_blocks

Array = np.ndarray
_LONGEST = 16  # times the clip's length: a longer window would only cost memory
_FADE = 0.8  # periods of the band's upper edge


class Filter:
    """Passes ``low`` to ``high`` hertz."""

    def __init__(self, low: float, high: float) -> None:
        check_order(low, high)
        self.low, self.high = low, high

    def __call__(self, signals: Tensor, times: Tensor | float) -> Tensor:
        """Whole signals ``(T, ...)``, with each row's seconds or their rate."""
        times = frame_times(times, len(signals))
        check_band(self.low, self.high, times)
        steps = signals.diff(dim=0, prepend=signals[:1]).reshape(len(signals), -1)
        return torch.cat(list(self.stream(in_blocks([steps]), times))).view(signals.shape)

    def stream(self, steps: Iterable[Tensor], times: Tensor) -> Iterator[Tensor]:
        """For each block of steps ``(t, P)``, perhaps later, the filtered signals."""
        raise NotImplementedError

    def reach(self, times: Tensor) -> int:
        """How many frames it looks ahead. It keeps the signals of as many behind."""
        return 0

    def fade(self, seconds: Array) -> Array:
        """The share that counts of a step so far from a clip's start or end.

        A fast change that sets in at once has a part within the band, which would show as a flash.
        """
        return np.sin(math.pi / 2 * (seconds * self.high / _FADE).clip(0, 1)) ** 2


class _Recursive(Filter):
    """A sum of modes ``z ← decay z + share × step``, each designed for every frame's own interval.

    A block of frames is then one matrix product.
    """

    def modes(self, low: Array, high: Array) -> tuple[Array, Array]:
        """Complex decays and shares ``(T, modes)``, for edges ``(T, 1)`` in cycles a frame."""
        raise NotImplementedError

    def stream(self, steps: Iterable[Tensor], times: Tensor) -> Iterator[Tensor]:
        rate, state, done = usual_rate(times), None, 0
        intervals = np.diff(times.numpy(), prepend=float(times[0]) - 1 / rate)
        designed_for = intervals[:0]
        for block in steps:
            here = intervals[done : done + len(block)]
            if len(here) != len(designed_for) or abs(here - designed_for).max() > 1e-9:
                matrix = block.new_tensor(_block_matrix(*self._modes_after(here, rate)))
                designed_for = here
            if state is None:
                state = block.new_zeros(len(matrix) - len(block), block.shape[1])
            both = matrix @ torch.cat([state, block])
            state, done = both[: len(state)], done + len(block)
            yield both[len(state) :]

    def _modes_after(self, intervals: Array, rate: float) -> tuple[Array, Array]:
        """A gap too long for the band is crossed in equal steps along a straight line."""
        intervals = np.maximum(intervals, 0.01 / rate)[:, None]
        count = np.ceil(intervals * min(self.high / 0.55, rate / 1.5))
        high = np.minimum(self.high * intervals / count, 0.495)
        decays, shares = self.modes(np.minimum(self.low * intervals / count, 0.99 * high), high)
        return decays**count, shares * (1 - decays**count) / (1 - decays) / count


class BandPass(_Recursive):
    """A Butterworth band-pass: a gain of 1 within the band, and under 0.07 an octave outside.

    It is causal. A change shows about ``order / (5 (high - low))`` seconds late, and at a clip's
    start the gain takes that long to build up.

    Args:
        order: Even. By default 4, or 2 for a band so narrow that 4 would lag by over a second
            and 2 is steep enough.
    """

    def __init__(self, low: float, high: float, order: Literal[2, 4, 6, 8] | None = None) -> None:
        super().__init__(low, high)
        octave_above = (2 * high - low / 2) / (high - low)  # in widths of the band
        self.order = order or (2 if high - low < 0.8 and octave_above > 4.9 else 4)

    def modes(self, low: Array, high: Array) -> tuple[Array, Array]:
        low, high, order = np.tan(math.pi * low), np.tan(math.pi * high), self.order
        angles = math.pi * (0.5 + (np.arange(order // 2) + 0.5) / order)
        middles = (high - low) / 2 * np.exp(1j * angles)
        apart = np.sqrt(middles**2 - low * high)
        poles = np.concatenate([middles + apart, middles - apart], 1)
        gaps = poles[..., None] - np.concatenate([poles, poles.conj()], 1)[:, None]
        residues = ((high - low) * poles) ** order / (gaps + np.eye(order, 2 * order)).prod(2)
        return (1 + poles) / (1 - poles), 2 * residues / (poles * (1 - poles))


class Butterworth(_Recursive):
    """The paper's: the difference of two first-order low-passes. Its gain is below 1."""

    def modes(self, low: Array, high: Array) -> tuple[Array, Array]:
        edges = np.tan(math.pi * np.concatenate([low, high], 1)).astype(complex)
        return (1 - edges) / (1 + edges), np.array([1, -1]) / (1 + edges)


class IIRDifference(_Recursive):
    """The paper's: the difference of two running means ``y += r (x - y)``. Its gain is below 1."""

    def modes(self, low: Array, high: Array) -> tuple[Array, Array]:
        decays = np.exp(-2 * math.pi * np.concatenate([low, high], 1)).astype(complex)
        return decays, decays * [1, -1]


class Ideal(Filter):
    """The ideal band-pass under a Hann window: a gain of 1 and no delay, for more memory.

    Args:
        seconds: The window's length; by default ``4 / (high - low)``, and at least ``4 / low``.
    """

    def __init__(self, low: float, high: float, seconds: PositiveFloat | None = None) -> None:
        super().__init__(low, high)
        self.seconds = seconds or 4 / min(high - low, low)
        if self.seconds < (period := 2 / (low + high)):
            raise InputError(f"filter.seconds={seconds} is less than a period of {period:.3g} s.")

    def reach(self, times: Tensor) -> int:
        return math.ceil(self.seconds * usual_rate(times) / 2)

    def stream(self, steps: Iterable[Tensor], times: Tensor) -> Iterator[Tensor]:
        backlog, seconds, rate = Backlog(steps), times.numpy(), usual_rate(times)
        length = min(self.seconds, _LONGEST * (seconds[-1] - seconds[0]))
        past: list[Tensor] = []
        start = done = 0  # the frames at which the past and the present begin
        for block in backlog:
            now = seconds[done : done + len(block)]
            first, last = np.searchsorted(
                seconds, [now[0] - self.seconds / 2, now[-1] + self.seconds / 2]
            )
            while past and start + len(past[0]) < first:
                start += len(past.pop(0))
            past.append(block)
            done += len(block)
            blocks = [*past, *backlog.ahead(min(last + 1, len(seconds)) - done)]
            then = seconds[start : start + sum(map(len, blocks))]
            to_an_end = np.minimum(then - seconds[0] - 0.5 / rate, seconds[-1] - then + 0.5 / rate)
            weights = self._weights(now, then, rate, length) * self.fade(to_an_end)
            yield _product(block.new_tensor(self._levelled(weights, then)), blocks)

    def _weights(self, now: Array, then: Array, rate: float, length: float) -> Array:
        """Of the steps that end at ``then``. Before and after the clip, its ends stand still."""
        reach = np.arange(1, math.ceil(length * rate / 2) + 1) / rate
        padded = np.concatenate([then[0] - reach[::-1], then, then[-1] + reach])
        spacing = np.gradient(padded).clip(max=0.5 / self.high)  # no frame stands for a gap
        offsets = padded - now[:, None]
        window = np.cos(math.pi * (offsets / length).clip(-0.5, 0.5)) ** 2 * spacing
        kernel = window * sum(
            sign * f * np.sinc(2 * f * offsets) for sign, f in ((2, self.high), (-2, self.low))
        )
        kernel -= window * kernel.sum(1, keepdims=True) / window.sum(1, keepdims=True)
        return kernel[:, ::-1].cumsum(1)[:, ::-1][:, len(reach) : -len(reach)]

    def _levelled(self, weights: Array, then: Array) -> Array:
        """Without this, a narrow band is faint for many periods from either end of a clip."""
        middle = (self.low + self.high) / 2
        wave = np.exp(2j * math.pi * middle * then)
        gains = abs(weights @ np.diff(wave, prepend=wave[0]))
        return weights / gains.clip(min((self.high - self.low) / middle, 1), 1)[:, None]


def _block_matrix(decays: Array, shares: Array) -> Array:
    """From the state and a block of steps to the next state and the block's outputs."""
    length, modes = decays.shape
    state = np.concatenate([np.eye(modes), 1j * np.eye(modes), np.zeros((modes, length))], 1)
    outputs = []
    for frame in range(length):
        state *= decays[frame, :, None]
        state[:, 2 * modes + frame] = shares[frame]
        outputs.append(state.real.sum(0))
    return np.concatenate([state.real, state.imag, outputs])


def _product(weights: Tensor, blocks: list[Tensor]) -> Tensor:
    """``weights @ cat(blocks)``; rows beyond the weights count 0."""
    total, start = weights.new_zeros(len(weights), blocks[0].shape[1]), 0
    for block in blocks:
        some = weights[:, start : start + len(block)]
        total.addmm_(some, block[: some.shape[1]])
        start += some.shape[1]
    return total
