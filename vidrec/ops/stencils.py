"""Small filters written as shifts, which ``torch.compile`` fuses into their neighbours."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

X, Y = -1, -2  # the axes of a picture


def neighbour(values: Tensor, step: int, axis: int) -> Tensor:
    """The value ``step`` places on along an axis; where that is outside, the value itself."""
    length, ahead, behind = values.shape[axis], max(step, 0), max(-step, 0)
    kept = length - abs(step)
    if step == 0 or kept <= 0:
        return values
    moved = values.narrow(axis, ahead, kept)
    if not torch.compiler.is_compiling():
        pieces = values.narrow(axis, 0, behind), moved, values.narrow(axis, length - ahead, ahead)
        return torch.cat(pieces, axis)
    # The compiler would copy for `cat`, but reads padding in place.
    later_axes = values.ndim - 1 - axis % values.ndim
    place = torch.arange(length, device=values.device, dtype=torch.int32)
    exists = (place < kept if step > 0 else place >= behind).view(-1, *[1] * later_axes)
    return torch.where(exists, F.pad(moved, (0, 0) * later_axes + (behind, ahead)), values)


def filtered(values: Tensor, taps: Sequence[float], axis: int) -> Tensor:
    """Correlate with an odd number of taps along an axis."""
    reach = len(taps) // 2
    first, *rest = (tap * neighbour(values, k - reach, axis) for k, tap in enumerate(taps) if tap)
    return sum(rest, first)


def blurred(values: Tensor, taps: Sequence[float] = (0.25, 0.5, 0.25)) -> Tensor:
    return filtered(filtered(values, taps, Y), taps, X)


def gaussian_taps(sigma: float) -> tuple[float, ...]:
    """A Gaussian of unit sum, out to three deviations."""
    reach = math.ceil(3 * sigma)
    bell = [math.exp(-((k / sigma) ** 2) / 2) if k else 1.0 for k in range(-reach, reach + 1)]
    return tuple(value / sum(bell) for value in bell)


def derivative(values: Tensor, axis: int) -> Tensor:
    """Central differences."""
    return filtered(values, (-0.5, 0, 0.5), axis)


def median5(values: Tensor, axis: int) -> Tensor:
    """The median of five neighbours along an axis."""
    a, b, c, d = (neighbour(values, step, axis) for step in (-2, -1, 1, 2))
    # The least and the greatest of four cannot be the median of five.
    low = a.clamp(max=b).clamp(min=c.clamp(max=d))
    high = a.clamp(min=b).clamp(max=c.clamp(min=d))
    return values.clamp(low.clamp(max=high), low.clamp(min=high))


def rim(grid: tuple[int, ...], device: torch.device, inset: int = 0) -> Tensor:
    """The numbers of a grid's cells that lie ``inset`` from its edge."""
    rows, columns = grid
    cells = torch.arange(rows * columns, device=device).view(rows, columns)
    y, x = min(inset, rows - 1), min(inset, columns - 1)
    return torch.cat([cells[y], cells[-1 - y], cells[:, x], cells[:, -1 - x]])
