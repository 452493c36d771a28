"""How the colour of each small cell of a video changes, apart from what motion does to it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.motion import LucasKanade, resize_flow, warp
from vidrec.ops.resize import fitted_size, resized
from vidrec.ops.stencils import X, Y, derivative

WORKING_PIXELS = 20_000
_CELL = 6  # working pixels a side
_LEVEL = 1 / 255
_DARK = 8 * _LEVEL  # keeps shares of a black cell finite
_SHORTEST_STEP = 1 / 41  # seconds; faster video is averaged down to 20-40 samples a second
_CHUNK = 32


class Traces(NamedTuple):
    """A sample for each step from one frame to the next, on a grid of ``h`` x ``w`` cells."""

    times: Tensor  # float64 (T,): the middle of each step, in seconds
    steps: Tensor  # (T,): its length
    colour: Tensor  # (T, 3, h, w) in [0, 1]
    change: Tensor  # (T, 3, h, w) as a share of the colour
    doubt: Tensor  # (T, h, w): the variance of the change among the cell's pixels
    motion: Tensor  # (T, 2, h, w) in working pixels

    def part(self, samples: slice) -> "Traces":
        return Traces(*(values[samples] for values in self))


def joined(pieces: Sequence[Traces]) -> Traces:
    return Traces(*map(torch.cat, zip(*pieces, strict=True)))


def cell_traces(frames: Tensor, times: Tensor) -> Traces:
    """Of two or more frames ``(T, 3, H, W)``, ``uint8`` or in [0, 1], at rising ``times``."""
    if frames.ndim != 4 or frames.shape[1] != 3 or len(frames) < 2:
        raise ValueError(f"frames must be (T, 3, H, W) with T > 1, got {tuple(frames.shape)}")
    if times.shape != frames.shape[:1]:
        raise ValueError(f"times must be ({len(frames)},), got {tuple(times.shape)}")
    height, width = fitted_size(frames.shape[2:], WORKING_PIXELS)
    size = max(round(height / _CELL), 2) * _CELL, max(round(width / _CELL), 2) * _CELL
    frames, times = resized(frames, size), times.to(frames.device, torch.float64)
    small = F.avg_pool2d(frames, 2)
    flow = resize_flow(LucasKanade(iterations=2)(small[:-1], small[1:]), size)
    # Each frame goes half the way, so that interpolation blurs both alike.
    before, after = warp(frames[:-1], -flow / 2), warp(frames[1:], flow / 2)
    colour, change = (before + after) / 2, after - before
    green, green_change = colour[:, 1:2], change[:, 1:2]
    # A pixel counts less on an edge, where an error of flow shows, and where it changed a lot.
    edges = derivative(green, X) ** 2 + derivative(green, Y) ** 2
    weight = 1 / (1 + edges / (3 * _LEVEL) ** 2 + green_change**2 / (4 * _LEVEL) ** 2)
    total = _cells(weight)
    colour, change = _cells(weight * colour) / total, _cells(weight * change) / total
    spread = (_cells(weight * green_change**2) / total - change[:, 1:2] ** 2).clamp(min=0)
    doubt = (spread / total / (colour[:, 1:2] + _DARK) ** 2)[:, 0]
    middles, steps = (times[:-1] + times[1:]) / 2, times.diff().float()
    return Traces(middles, steps, colour, change / (colour + _DARK), doubt, _cells(flow))


def stream_traces(frames: Iterable[tuple[float, Tensor]]) -> Iterator[Traces]:
    """The traces of one shot's ``(seconds, frame)`` pairs, a piece at a time."""
    held: list[tuple[float, Tensor]] = []

    def traces() -> Traces:
        times, pictures = zip(*held, strict=True)
        seconds = torch.tensor(times, dtype=torch.float64, device=pictures[0].device)
        return cell_traces(torch.stack(pictures), seconds)

    for sample in _averaged(frames):
        held.append(sample)
        if len(held) > _CHUNK:
            yield traces()
            del held[:-1]
    if len(held) > 1:
        yield traces()


def _averaged(frames: Iterable[tuple[float, Tensor]]) -> Iterator[tuple[float, Tensor]]:
    times: list[float] = []
    pictures: list[Tensor] = []
    for time, frame in frames:
        if times and time - times[0] >= _SHORTEST_STEP:
            yield sum(times) / len(times), torch.cat(pictures).mean(0)
            times, pictures = [], []
        times.append(time)
        pictures.append(resized(frame[None], fitted_size(frame.shape[1:], WORKING_PIXELS)))
    if times:
        yield sum(times) / len(times), torch.cat(pictures).mean(0)


def _cells(pictures: Tensor) -> Tensor:
    return F.avg_pool2d(pictures, _CELL)
