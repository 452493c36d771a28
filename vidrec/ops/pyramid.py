"""The binomial pyramid, at any size. Pixel ``i`` of a level lies on pixel ``2 i`` of the finer."""

from collections.abc import Sequence

import torch
from torch import Tensor

from vidrec.ops.compiling import fused
from vidrec.ops.stencils import X, Y, neighbour

BINOMIAL = (1 / 16, 4 / 16, 6 / 16, 4 / 16, 1 / 16)


def halve(pictures: Tensor) -> Tensor:
    """Blur and drop every other row and column: ``(..., H, W)`` to ``(..., ⌈H/2⌉, ⌈W/2⌉)``."""
    half = _halve(_planes(pictures))
    return half.view(*pictures.shape[:-2], *half.shape[-2:])


def double(pictures: Tensor, size: Sequence[int]) -> Tensor:
    """The inverse step: spread a level over the finer one, whose ``size`` halves to it."""
    if tuple((n + 1) // 2 for n in size) != pictures.shape[-2:]:
        raise ValueError(f"{tuple(size)} does not halve to {tuple(pictures.shape[-2:])}")
    doubled = _double(_planes(pictures))[:, : size[0], : size[1]]
    return doubled.contiguous().view(*pictures.shape[:-2], *size)


def pyramid(pictures: Tensor, smallest: int) -> list[Tensor]:
    """From the pictures themselves down to the last level with no side below ``smallest``."""
    levels = [pictures]
    while (min(levels[-1].shape[-2:]) + 1) // 2 >= max(smallest, 2):
        levels.append(halve(levels[-1]))
    return levels


def _planes(pictures: Tensor) -> Tensor:
    return pictures.reshape(-1, *pictures.shape[-2:]).contiguous()


def _at(planes: Tensor, places: Tensor, axis: int) -> Tensor:
    places = places.clamp(0, planes.shape[axis] - 1)
    return (
        planes.index_select(Y, places)
        if axis == Y
        else planes.gather(X, places.expand(*planes.shape[:2], -1))
    )


@fused
def _halve(planes: Tensor) -> Tensor:
    for axis in (Y, X):
        centres = 2 * torch.arange((planes.shape[axis] + 1) // 2, device=planes.device)
        a, b, c, d, e = (_at(planes, centres + step, axis) for step in range(-2, 3))
        planes = (a + e + 4 * (b + d) + 6 * c) / 16
    return planes


@fused
def _double(planes: Tensor) -> Tensor:
    wide = torch.stack(_on_and_between(planes, X), -1).flatten(2)
    return torch.stack(_on_and_between(wide, Y), -2).flatten(1, 2)


def _on_and_between(planes: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    before, after = neighbour(planes, -1, axis), neighbour(planes, 1, axis)
    return (before + 6 * planes + after) / 8, (planes + after) / 2
