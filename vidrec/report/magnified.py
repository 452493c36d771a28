"""Pictures of a magnification: the spectrum, the place of a band, and space-time slices."""

import math
from collections.abc import Mapping, Sequence
from html import escape

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.report.page import polyline

_LANE, _GAP, _LEFT = 100, 26, 60  # of the chart, whose curves are 1000 wide
_DECADES = 3
_LINES, _LINE_PIXELS, _MOMENTS, _PERIODS = 12, 400, 200, 5


def draw_spectrum(
    frequencies: Tensor,
    columns: Mapping[str, Tensor],
    band: tuple[float, float] | None,
    marks: Sequence[float],
) -> bytes:
    """An SVG chart on logarithmic axes, with the band shaded and a dashed line at each mark."""
    lowest, highest = float(frequencies[0]), float(frequencies[-1])
    span, bottom = math.log(highest / lowest), len(columns) * (_LANE + _GAP)

    def x(hertz: float) -> float:
        return round(1000 * min(max(math.log(hertz / lowest) / span, 0), 1), 1)

    powers = range(math.floor(math.log10(lowest)), math.ceil(math.log10(highest)) + 1)
    ticks = [t for p in powers for k in (1, 2, 5) if lowest <= (t := k * 10.0**p) <= highest]
    shapes = [
        f'<text x="{x(t)}" y="{bottom + 16}" text-anchor="middle">{t:g} Hz</text>' for t in ticks
    ]
    for place, (name, values) in enumerate(columns.items()):
        top = max(float(values.max()), 1e-6)
        heights = (1 + (values / top).log10() / _DECADES).clamp(min=0)
        lane = ['<path d="M0 0h1000v100H0z" fill="#f3f5f8"/>']
        if band:
            lane.append(
                f'<path d="M{x(band[0])} 0H{x(band[1])}v100H{x(band[0])}z" fill="#ffe29a"/>'
            )
        lane += [f'<path d="M{x(t)} 0v100" stroke="#d9dee5"/>' for t in ticks]
        lane += [
            f'<path d="M{x(m)} 0v100" stroke="#b3362b" stroke-dasharray="3 3"/>' for m in marks
        ]
        points = polyline((frequencies / lowest).log() / span, heights)
        lane += [
            f'<polyline points="{points}" fill="none" stroke="#1f63c6" stroke-width="1.5"/>',
            f'<text y="-6">{escape(name.replace("_", ", in ", 1).replace("_", " "))}</text>',
            f'<text x="-5" y="10" text-anchor="end">{top:.2g}</text>',
            f'<text x="-5" y="100" text-anchor="end">{top / 10**_DECADES:.2g}</text>',
        ]
        shapes += [f'<g transform="translate(0 {place * (_LANE + _GAP) + _GAP})">', *lane, "</g>"]
    box = f"-{_LEFT} 0 {1030 + _LEFT} {bottom + 22}"
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{box}" '
        f'font-family="sans-serif" font-size="12" fill="#5b6675">{"".join(shapes)}</svg>'
    ).encode()


def draw_energy(frame: Tensor, energy: Tensor) -> Tensor:
    """A dimmed ``uint8`` ``(3, H, W)`` frame that glows by the root of a coarse map ``(h, w)``."""
    level = (energy / energy.max().clamp(min=1e-12)).float().sqrt()
    level = F.interpolate(level[None, None], frame.shape[1:], mode="bilinear")[0]
    glow = 255 * (torch.cat([3 * level, 2 * level - 1, 0 * level])).clamp(0, 1)
    return (0.5 * frame.float().mean(0)).lerp(glow, (1.2 * level).clamp(max=0.8)).byte()


class Slices:
    """Follows some rows and columns through a few periods, and shows the line that gained most."""

    def __init__(self, times: Tensor, low: float, high: float, mask: Tensor | None) -> None:
        rate = (len(times) - 1) / float(times[-1] - times[0])
        length = min(len(times), max(round(_PERIODS * rate / math.sqrt(low * high)), 30))
        self._frames = range((len(times) - length) // 2, len(times))[
            : length : -(-length // _MOMENTS)
        ]
        self._seconds, self._mask = length / rate, mask
        self._seen = 0
        self._lines: list[Tensor] = []  # rows, then columns: (moments, 2, 3, lines, pixels)

    def add(self, before: Tensor, after: Tensor) -> None:
        if self._seen in self._frames:
            self._size = before.shape[1:]
            for axis in (0, 1):
                across, along = self._places(self._size, axis)
                pair = (frame.mT if axis else frame for frame in (before, after))
                lines = torch.stack([frame[:, across, along] for frame in pair]).cpu()
                if len(self._lines) == axis:  # many small tensors would fragment the heap
                    self._lines.append(lines.new_empty(len(self._frames), *lines.shape))
                self._lines[axis][self._frames.index(self._seen)] = lines
        self._seen += 1

    def _places(self, size: torch.Size, axis: int) -> tuple[slice, slice]:
        spans = [(0, size[0]), (0, size[1])]
        if self._mask is not None:
            used = (self._mask.any(1).nonzero(), self._mask.any(0).nonzero())
            spans = [(int(places[0]), int(places[-1]) + 1) for places in used]
        (first, last), (start, end) = spans[axis], spans[1 - axis]
        step = -(-(last - first) // _LINES)
        return slice(first + step // 2, last, step), slice(
            start, end, -(-(end - start) // _LINE_PIXELS)
        )

    def pictures(self) -> dict[str, Tensor]:
        """``uint8`` pictures by their captions, with time rightwards."""
        stacks = [lines.movedim(0, -1) for lines in self._lines]
        gains = [
            torch.stack([(after.float() - before).abs().mean() for before, after in s.unbind(2)])
            for s in stacks
        ]
        axis = int(gains[1].max() > gains[0].max())
        line, across = int(gains[axis].argmax()), self._places(self._size, axis)[0]
        name = f"{('row', 'column')[axis]} {across.start + line * across.step}"
        before, after = stacks[axis][:, :, line]
        return {f"{name} over {self._seconds:.2g} s, before": before, "after": after}
