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
    """``finer + double(pictures)`` in one pass. Bytes stay bytes, rounded and clamped."""
    _check_halves(finer.shape[-2:], pictures)
    summed = _double_onto(_planes(finer), _planes(pictures))
    return summed[:, : finer.shape[-2]].reshape(finer.shape)


def added(frames: Tensor, change: Tensor) -> Tensor:
    """Bytes stay bytes, rounded and clamped."""
    if frames.is_floating_point():
        return frames + change
    return (change + 0.5).add_(frames).clamp_(0, 255).to(frames.dtype)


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


def _rows(planes: Tensor, count: int, shift: int) -> Tensor:
    """Every other row from ``shift`` on; beyond the edge, the nearest."""
    places = 2 * torch.arange(count, device=planes.device) + shift
    return planes.index_select(Y, places.clamp(0, planes.shape[Y] - 1))


def _binomial(a: Tensor, b: Tensor, c: Tensor, d: Tensor, e: Tensor) -> Tensor:
    return (a + e).add_(b + d, alpha=4).add_(c, alpha=6).mul_(1 / 16)


@fused
def _halve(planes: Tensor) -> Tensor:
    dtype = planes.dtype if planes.is_floating_point() else torch.float32
    count, width = (planes.shape[Y] + 1) // 2, planes.shape[X]
    low = _binomial(*(_rows(planes, count, shift).to(dtype) for shift in range(-2, 3)))
    # Strided slices of a padded row compile to code several times faster than clamped indices.
    left, right = low[..., :1], low[..., -1:]
    padded = torch.cat([left, left, low, right, right], X)
    return _binomial(*(padded[..., shift : shift + width : 2] for shift in range(5)))


@fused
def _double(planes: Tensor) -> Tensor:
    return torch.stack(_on_and_between(_widened(planes), Y), -2).flatten(1, 2)


@fused
def _double_onto(finer: Tensor, planes: Tensor) -> Tensor:
    halves = _on_and_between(_widened(planes)[..., : finer.shape[X]], Y)
    rows = [added(_rows(finer, planes.shape[Y], k), half) for k, half in enumerate(halves)]
    return torch.stack(rows, -2).flatten(1, 2)


def _widened(planes: Tensor) -> Tensor:
    return torch.stack(_on_and_between(planes, X), -1).flatten(2)


def _on_and_between(planes: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    before, after = neighbour(planes, -1, axis), neighbour(planes, 1, axis)
    return (before + after).add_(planes, alpha=6).mul_(1 / 8), (planes + after).mul_(1 / 2)
