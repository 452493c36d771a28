"""The pulse of skin in a video, with a confidence. This is no medical device."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from vidrec.errors import InputError, unknown
from vidrec.eulerian.bands import usual_rate
from vidrec.eulerian.pulse_impostors import impostors, key_frame_power, lopsidedness
from vidrec.eulerian.pulse_lines import Lines
from vidrec.eulerian.pulse_regions import cell_shares, is_grey, patches
from vidrec.eulerian.pulse_signals import METHODS
from vidrec.eulerian.pulse_traces import Traces, cell_traces, joined, stream_traces

Method = Literal["auto", "green", "chrom", "pos"]
Region = tuple[float, float, float, float]
SHORTEST = 2.8  # seconds: two beats at the slowest rate
LEAST_FPS = 8.0
BAND = 40 / 60, 200 / 60  # hertz
CONFIDENT = 0.5

_FINALISTS = 40
_LEAST_BEATS = 2.1
_FAINTEST, _ROUNDED, _STRONGEST = 1.5e-4, 2e-3, 0.08  # amplitudes, as shares of the colour
_EVIDENCE, _SOFTNESS = 4.5, 2.0  # nats at which the confidence is a half, and its scale


class Reading(NamedTuple):
    """What one window shows. The tensors are None where there was nothing to measure."""

    start: float
    end: float
    bpm: float | None  # None unless the confidence is at least `CONFIDENT`
    confidence: float
    method: str = ""
    weights: Tensor | None = None  # (h, w) from 0 to 1: the cells that were measured
    signal: Tensor | None = None  # (2, T): seconds, and the change as a share of the colour
    spectrum: Tensor | None = None  # (2, F): beats a minute, and the power of the signal's steps


@dataclass(frozen=True)
class PulseMeter:
    """Finds the patch of skin that pulses most clearly, in one window after another.

    Args:
        method: ``auto`` takes the clearest of the three. Grey video has only ``green``.
        window: Seconds for each reading.
        step: Seconds from one reading's start to the next.
        region: Where the skin is, as ``x1, y1, x2, y2`` in shares of the frame's sides.
    """

    method: Method = "auto"
    window: float = 10.0
    step: float = 2.0
    region: Region | None = None

    def __post_init__(self) -> None:
        method, window, step, region = self.method, self.window, self.step, self.region
        if method != "auto" and method not in METHODS:
            raise unknown("pulse method", method, ["auto", *METHODS])
        if not (window >= SHORTEST and 0 < step <= window):
            raise InputError(
                f"window must be at least {SHORTEST} s, and step above 0 and at most window; "
                f"got window={window:g} and step={step:g}."
            )
        if region and not (0 <= region[0] < region[2] <= 1 and 0 <= region[1] < region[3] <= 1):
            raise InputError(f"region must be x1, y1, x2, y2 between 0 and 1, got {region}.")

    def __call__(self, frames: Tensor, times: Tensor) -> Reading:
        """One reading of frames ``(T, 3, H, W)``, ``uint8`` or in [0, 1], at ``times`` ``(T,)``."""
        traces = cell_traces(frames, times)
        return self.measure(traces, float(times[0]), float(times[-1] + traces.steps[-1]))

    def stream(
        self, frames: Iterable[tuple[float, Tensor]], start: float, end: float
    ) -> Iterator[Reading]:
        """Readings of a shot's ``(seconds, frame)`` pairs. The last window runs to its ``end``."""
        pieces, held = stream_traces(frames), list[Traces]()
        count = max(math.floor((end - start - self.window) / self.step + 1e-6), 0) + 1
        for number in range(count):
            first = start + number * self.step
            last = end if number == count - 1 else first + self.window
            while (not held or held[-1].times[-1] < last) and (piece := next(pieces, None)):
                held.append(piece)
            held = [piece for piece in held if piece.times[-1] >= first]
            if not held:
                yield Reading(first, last, None, 0.0)
                continue
            traces = joined(held)
            ends = torch.searchsorted(traces.times, traces.times.new_tensor([first, last]))
            yield self.measure(traces.part(slice(*ends.tolist())), first, last)

    def measure(self, traces: Traces, start: float, end: float) -> Reading:
        """One reading of the traces of the window from ``start`` to ``end``."""
        nothing, seconds = Reading(start, end, None, 0.0), float(traces.steps.sum())
        if seconds < SHORTEST - 1 / LEAST_FPS or end - start < SHORTEST - 1e-6:
            return nothing
        if not min(len(traces.times) / seconds, usual_rate(traces.times)) > 0.99 * LEAST_FPS:
            return nothing
        colour, lines = traces.colour.mean(0), Lines(traces.times, seconds)
        inside, around, close_up = patches(colour, self.region and cell_shares(self.region, colour))
        if not len(inside):
            return nothing
        steps, trust = traces.change.flatten(2).permute(2, 1, 0), _trust(traces)
        skin = _pooled(inside, trust, steps)
        shares = torch.nn.functional.normalize(inside * trust.mean(1), p=1)
        moved = lines.excess(lines.power(traces.motion.flatten(2).permute(2, 1, 0)).sum(1), 5)
        light = _pooled(around, trust, steps[:, 1:2])[:, 0]
        barred = impostors(lines, skin, light, shares @ moved, close_up)

        names = ["green"] if is_grey(colour) else [n for n in METHODS if self.method in (n, "auto")]
        colours = skin.cumsum(-1).clamp(-5, 5).exp()
        signals = torch.cat([METHODS[name](colours, lines.times) for name in names])
        best, hertz, evidence = _clearest(lines, signals.diff(prepend=signals[:, :1]), barred)
        # So many patches, methods and frequencies were tried that one stands out by chance.
        evidence -= math.log(len(signals) * seconds * (BAND[1] - BAND[0]))
        confidence = 1 / (1 + math.exp((_EVIDENCE - evidence) / _SOFTNESS))
        (method, patch), signal = divmod(best, len(inside)), signals[best]
        return Reading(
            start,
            end,
            60 * hertz if confidence >= CONFIDENT else None,
            confidence,
            names[method],
            (shares[patch] / shares[patch].max()).view(colour.shape[1:]),
            torch.stack([traces.times, signal.double()]),
            torch.stack([60 * lines.hertz, lines.power(signal.diff(prepend=signal[:1]))]),
        )


def _trust(traces: Traces) -> Tensor:
    """``(cells, T)``: low in restless cells, and at moments such as a blink."""
    restless = traces.change[:, 1].var(0)
    return 1 / (1e-6 + restless + 0.03 * traces.doubt).flatten(1).T


def _pooled(weights: Tensor, trust: Tensor, steps: Tensor) -> Tensor:
    """The means of ``(cells, C, T)`` under each of ``(N, cells)``."""
    sums = weights @ (steps * trust[:, None]).flatten(1)
    return sums.unflatten(1, steps.shape[1:]) / (weights @ trust + 1e-9)[:, None]


def _clearest(lines: Lines, steps: Tensor, barred: Tensor) -> tuple[int, float, float]:
    """Which of ``(N, T)`` beats most clearly, its hertz, and minus the log of that by chance."""
    power, lowest = lines.power(steps), max(BAND[0], _LEAST_BEATS / lines.seconds)
    usable = ~barred & (lines.hertz >= lowest) & (lines.hertz <= BAND[1])
    is_top = (power >= power.roll(1, 1)) & (power > power.roll(-1, 1))
    clarity, bins = (power / lines.background(power) * (usable & is_top)).max(1)
    clarity, chosen = clarity.topk(min(_FINALISTS, len(clarity)))
    steps = steps[chosen]
    peak = lines.summit(steps, lines.hertz[bins[chosen]])
    strength, left = lines.fit(steps, peak)
    hertz, base = _fundamental(lines, left, peak, strength)

    gain = math.tau * lines.seconds / len(lines.times)  # of a step, for each hertz
    # Rounding makes a pulse jump too, but by whole grey levels, and down as much as up.
    is_rounded = (base > (_ROUNDED * gain * hertz) ** 2) & (lopsidedness(steps) < 0.5)
    jumps = key_frame_power(lines, left, hertz) * torch.where(is_rounded, 0.08, 0.6)
    left = lines.fit(left, torch.where(hertz < peak, hertz, 2 * peak))[1]
    noise, count = lines.noise(left, peak)
    # B-frames repeat every five frames or fewer, which at low frame rates is within the band.
    faintest = _FAINTEST * torch.where(gain * peak > math.tau / 5.3, 4, 1)
    floor = noise.maximum(jumps) + (faintest * gain * peak) ** 2
    is_pulse = (clarity > 0) & (base < (_STRONGEST * gain * hertz) ** 2)
    is_pulse &= (hertz > BAND[0] - lines.spacing) & ~barred[lines.bin(hertz)]
    evidence = count * torch.log1p(strength / floor / count) * is_pulse

    best = evidence.argmax()
    agreeing = evidence.masked_fill((hertz - hertz[best]).abs() > 0.5 / lines.seconds, -math.inf)
    # Patches and methods that agree err in different ways, so their mean is the better rate.
    return int(chosen[best]), float((agreeing / 5).softmax(0) @ hertz), float(evidence[best])


def _fundamental(lines: Lines, left: Tensor, peak: Tensor, power: Tensor) -> tuple[Tensor, Tensor]:
    """The rate of which each ``peak`` is a harmonic, or else itself, and the power there."""
    hertz, found = peak, power
    beside = peak.new_tensor([-0.4, 0, 0.4]) / lines.seconds
    for harmonic, least in (3, 0.8), (2, 0.5):  # amplitudes over the peak's, in the signal itself
        base = peak / harmonic
        powers, rest = lines.fit(left[:, None], base[:, None] + beside)
        is_base = (powers.argmax(1) == 1) & (powers[:, 1] * harmonic**2 > least**2 * power)
        is_base &= powers[:, 1] > 8 * lines.noise(rest[:, 1], base)[0]
        is_base &= base * lines.seconds > _LEAST_BEATS
        hertz, found = torch.where(is_base, base, hertz), torch.where(is_base, powers[:, 1], found)
    return hertz, found
