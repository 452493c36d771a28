"""SVG charts of a pulse."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from vidrec.report.page import polyline

_BLUE, _RED, _SOFT = "#1f63c6", "#b3362b", "#5b6675"
_MOST_DOTS = 600
Span = tuple[float, float]


def draw_rates(readings: Tensor, duration: float, confident: float) -> dict[str, bytes]:
    """Charts by their captions, of ``(N, 4)``: start, end, beats a minute or NaN, confidence."""
    start, end, bpm, confidence = readings[:: math.ceil(len(readings) / _MOST_DOTS)].T
    known, middle = bpm[~bpm.isnan()].tolist() or [50, 180], (start + end) / 2
    rates = 10 * math.floor(min(known) / 10 - 0.5), 10 * math.ceil(max(known) / 10 + 0.5)

    def chart(values: Tensor, span: Span, more: str = "") -> bytes:
        xs = (1000 * torch.stack([start, middle, end], 1) / duration).tolist()
        marks = (
            f'<path d="M{left:.1f} {y:.1f}H{right:.1f}" stroke="{_BLUE}" opacity=".3"/>'
            f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" fill="{_BLUE}"/>'
            for (left, x, right), y in zip(
                xs, (100 - 100 * _share(values, span)).tolist(), strict=True
            )
            if not math.isnan(y)
        )
        return _chart([more, *marks], (0, duration), span, " s")

    return {
        "beats a minute": chart(bpm, rates),
        "confidence": chart(confidence, (0, 1), _dashed(f"M0 {100 * (1 - confident)}h1000")),
    }


def draw_signal(times: Tensor, values: Tensor) -> bytes:
    span, top = (float(times[0]), float(times[-1])), max(float(values.abs().max()), 1e-3)
    return _chart([_curve(times, span, values, (-top, top))], span, (-top, top), " s")


def draw_power(rates: Tensor, power: Tensor, span: Span, bpm: float | None) -> bytes:
    """Power as a share of the highest within ``span``, with a dashed line at ``bpm``."""
    shown = (rates >= span[0]) & (rates <= span[1])
    shares = power[shown] / power[shown].max().clamp(min=1e-30)
    mark = (
        "" if bpm is None else _dashed(f"M{1000 * (bpm - span[0]) / (span[1] - span[0]):.1f} 0v100")
    )
    return _chart([mark, _curve(rates[shown], span, shares, (0, 1))], span, (0, 1), "")


def _share(values: Tensor, span: Span) -> Tensor:
    return (values - span[0]) / (span[1] - span[0])


def _dashed(path: str) -> str:
    return f'<path d="{path}" stroke="{_RED}" stroke-dasharray="4 3"/>'


def _curve(x: Tensor, across: Span, y: Tensor, up: Span) -> str:
    points = polyline(_share(x, across), _share(y, up))
    return f'<polyline points="{points}" fill="none" stroke="{_BLUE}" stroke-width="1.5"/>'


def _chart(shapes: Sequence[str], across: Span, up: Span, unit: str) -> bytes:
    """Axes around shapes that lie in a box of 1000 x 100."""
    (first, last), frame = across, ['<path d="M0 0h1000v100H0z" fill="#f3f5f8"/>']
    decade = 10 ** math.floor(math.log10((last - first) / 10))
    step = next(k * decade for k in (1, 2, 5, 10, 20) if (last - first) / (k * decade) <= 11)
    for tick in range(math.ceil(first / step), math.floor(last / step) + 1):
        x = round(1000 * (tick * step - first) / (last - first), 1)
        frame.append(f'<path d="M{x} 0v100" stroke="#d9dee5"/>')
        frame.append(f'<text x="{x}" y="117" text-anchor="middle">{tick * step:g}{unit}</text>')
    for y, value in (104, up[0]), (54, sum(up) / 2), (4, up[1]):
        frame.append(f'<text x="-8" y="{y}" text-anchor="end">{float(f"{value:.3g}"):g}</text>')
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="-60 -8 1090 130" font-size="12" '
        f'font-family="sans-serif" fill="{_SOFT}">{"".join([*frame, *shapes])}</svg>'
    ).encode()
