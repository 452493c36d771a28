"""The binomial pyramid, at any size. Pixel ``i`` of a level lies on pixel ``2 i`` of the finer."""

from collections.abc import Sequence

import torch
from torch import Tensor

from vidrec.ops.compiling import fused
from vidrec.ops.stencils import X, Y, neighbour

BINOMIAL = (1 / 16, 4 / 16, 6 / 16, 4 / 16, 1 / 16)


def halve(pictures: Tensor) -> Tensor:
    """Blur and drop every other row and column: ``(..., H, W)`` to ``(..., ⌈H/2⌉, ⌈W/2⌉)``.

    Bytes give float32, on the same scale.
    """
    half = _halve(_planes(pictures))
    return half.view(*pictures.shape[:-2], *half.shape[-2:])


def double(pictures: Tensor, size: Sequence[int]) -> Tensor:
    """The inverse step: spread a level over the finer one, whose ``size`` halves to it."""
    _check_halves(size, pictures)
    doubled = _double(_planes(pictures))[:, : size[0], : size[1]]
    return doubled.contiguous().view(*pictures.shape[:-2], *size)


def double_onto(finer: Tensor, pictures: Tensor) -> Tensor:
    """``finer + double(pictures)`` in one pass, as `added`. One channel may serve them all."""
    _check_halves(finer.shape[-2:], pictures)
    both = (each.reshape(-1, *each.shape[-3:]).contiguous() for each in (finer, pictures))
    return _double_onto(*both).view(finer.shape)


def added(frames: Tensor, change: Tensor) -> Tensor:
    """Bytes stay bytes, rounded and clamped."""
    if frames.is_floating_point():
        return frames + change
    return (frames + (change + 0.5)).clamp_(0, 255).to(frames.dtype)


def pyramid(pictures: Tensor, smallest: int) -> list[Tensor]:
    """From the pictures themselves down to the last level with no side below ``smallest``."""
    levels = [pictures]
    while (min(levels[-1].shape[-2:]) + 1) // 2 >= max(smallest, 2):
        levels.append(halve(levels[-1]))
    return levels


def _check_halves(size: Sequence[int], pictures: Tensor) -> None:
    if tuple((n + 1) // 2 for n in size) != pictures.shape[-2:]:
        raise ValueError(f"{tuple(size)} does not halve to {tuple(pictures.shape[-2:])}")


def _planes(pictures: Tensor) -> Tensor:
    return pictures.reshape(-1, *pictures.shape[-2:]).contiguous()


def _at(values: Tensor, places: Tensor, axis: int) -> Tensor:
    """Beyond the edge, the nearest."""
    places = places.clamp(0, values.shape[axis] - 1)
    if axis == Y:
        return values.index_select(Y, places)
    return values.gather(X, places.expand(*values.shape[:-1], -1))


def _binomial(a: Tensor, b: Tensor, c: Tensor, d: Tensor, e: Tensor) -> Tensor:
    return (a + e).add_(b + d, alpha=4).add_(c, alpha=6).mul_(1 / 16)


def _blurred_at(planes: Tensor, centres: Tensor, axis: int) -> Tensor:
    dtype = planes.dtype if planes.is_floating_point() else torch.float32
    return _binomial(*(_at(planes, centres + step, axis).to(dtype) for step in range(-2, 3)))


@fused
def _halve(planes: Tensor) -> Tensor:
    rows, columns = (
        2 * torch.arange((side + 1) // 2, device=planes.device) for side in planes.shape[1:]
    )
    low, inner = _blurred_at(planes, rows, Y), len(columns) - 2
    if inner < 1:
        return _blurred_at(low, columns, X)
    # Away from the edges, strided slices are several times faster than clamped indices.
    middle = _binomial(*(low[..., step : step + 2 * inner - 1 : 2] for step in range(5)))
    return torch.cat(
        [_blurred_at(low, columns[:1], X), middle, _blurred_at(low, columns[-1:], X)], X
    )


@fused
def _double(planes: Tensor) -> Tensor:
    wide = _widened(planes)
    return _on_and_between(neighbour(wide, -1, Y), wide, neighbour(wide, 1, Y), Y)


@fused
def _double_onto(finer: Tensor, planes: Tensor) -> Tensor:
    wide = _widened(planes)[..., : finer.shape[X]]
    rows = torch.arange(finer.shape[Y], device=wide.device)
    # An odd row is the mean of two coarse ones: the same blend, with the next one for both sides.
    is_odd = rows % 2
    before, here, after = (_at(wide, rows // 2 + step, Y) for step in (2 * is_odd - 1, 0, 1))
    share = (0.125 + 0.125 * is_odd[:, None]).to(wide.dtype)
    return added(finer, before.add_(after).sub_(here, alpha=2).mul_(share).add_(here))


def _widened(planes: Tensor) -> Tensor:
    padded = torch.cat([planes[..., :1], planes, planes[..., -1:]], X)
    return _on_and_between(padded[..., :-2], padded[..., 1:-1], padded[..., 2:], X)


def _on_and_between(before: Tensor, here: Tensor, after: Tensor, axis: int) -> Tensor:
    on, between = (before + after).add_(here, alpha=6).mul_(1 / 8), (here + after).mul_(1 / 2)
    return torch.stack([on, between], axis).flatten(axis - 1, axis)
