"""SLIC superpixels (Achanta et al. 2012), and sums over them."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.ops.compiling import fused
from vidrec.ops.sampling import coordinates
from vidrec.ops.stencils import X, Y, neighbour


class Superpixels(NamedTuple):
    labels: Tensor  # int64 (B, H, W): the cell of the grid, row by row, from which each grew
    grid: tuple[int, int]  # rows and columns of cells

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.grid[0] * self.grid[1]

    def sums(self, values: Tensor) -> Tensor:
        """``(B, C, H, W)`` to ``(B, C, count)``."""
        index = self.labels.flatten(1)[:, None].expand(-1, values.shape[1], -1)
        return values.new_zeros(*values.shape[:2], self.count).scatter_add_(
            2, index, values.flatten(2)
        )

    def means(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The means ``(B, C, count)``, zero for an empty superpixel, and sizes ``(B, count)``."""
        sizes = self.sums(values.new_ones(()).expand_as(values[:, :1]))
        return self.sums(values) / sizes.clamp(min=1), sizes[:, 0]

    def paint(self, values: Tensor) -> Tensor:
        """``(B, count)`` to ``(B, H, W)``."""
        return values.gather(1, self.labels.flatten(1)).view_as(self.labels)


def slic(pictures: Tensor, cell: int, compactness: float, iterations: int = 3) -> Superpixels:
    """Group the pixels of ``(B, C, H, W)`` by value and place, one group for each square ``cell``.

    A distance of one cell counts as ``compactness`` in value. A pixel joins its own cell's group or
    an adjacent cell's. Groups are not forced to be connected, and a few may end up empty.
    """
    if pictures.ndim != 4 or not pictures.is_floating_point():
        raise ValueError(
            f"pictures must be float (B, C, H, W), got {pictures.dtype} {pictures.shape}"
        )
    if min(cell, iterations) < 1:
        raise ValueError(f"cell and iterations must be positive, got {cell} and {iterations}")
    height, width = pictures.shape[2:]
    padded = F.pad(pictures, (0, -width % cell, 0, -height % cell), "replicate")
    places = (coordinates(padded) * (compactness / cell)).expand(len(padded), -1, -1, -1)
    # Laid out as (B, C, place within a cell, row, column), pixels line up with their centres.
    points = F.pixel_unshuffle(torch.cat([padded, places], 1), cell).unflatten(1, (-1, cell * cell))
    centres, grid = points.mean(2), (points.shape[3], points.shape[4])
    labels = _nearest(centres, points)
    for _ in range(iterations - 1):
        means, sizes = Superpixels(labels, grid).means(points)
        centres = torch.where(sizes[:, None] > 0, means, centres.flatten(2)).view_as(centres)
        labels = _nearest(centres, points)
    labels = F.pixel_shuffle(labels, cell)[:, 0, :height, :width]
    return Superpixels(labels.contiguous(), grid)


@fused
def _nearest(centres: Tensor, points: Tensor) -> Tensor:
    rows, columns = (torch.arange(n, device=points.device) for n in centres.shape[2:])
    least = labels = None
    for y in (0, -1, 1):
        for x in (0, -1, 1):
            row, column = (
                (rows + y).clamp(0, len(rows) - 1),
                (columns + x).clamp(0, len(columns) - 1),
            )
            other = neighbour(neighbour(centres, x, X), y, Y)[:, :, None]
            first, *rest = (points - other).square().unbind(1)
            distance, number = sum(rest, first), (row[:, None] * len(columns) + column).int()
            if least is None or labels is None:
                least, labels = distance, number
            else:
                labels, least = (
                    torch.where(distance < least, number, labels),
                    least.minimum(distance),
                )
    assert labels is not None
    return labels.long()
