"""Spatial pyramids: the cells of a picture, a box or a clip, each encoded alone."""

import itertools
import math
import re
from collections.abc import Sequence

import torch
from torch import Tensor

from vidrec.encoding.encoders import Encoder
from vidrec.errors import InputError
from vidrec.ops.precision import unmixed, widened

_MOST_CELLS = 1000
_SLACK = 1e-9  # pixels, so that rounding never moves a point that lies on an edge to the left of it


class Pyramid:
    """Cells level by level, and within a level row by row. A point on an edge is right of it.

    Args:
        levels: Grids as ``across x down``, so ``1x3`` is three horizontal bands. For points that
            have a time, ``across x down x time``.
        surround: Adds a strip on each side of a box, of this share of its extent.
    """

    def __init__(self, levels: str | Sequence[str] = ("1x1",), surround: float = 0.0) -> None:
        names = re.split(r"[+,]", levels) if isinstance(levels, str) else levels
        grids = [_grid(name) for name in names]
        if len({len(grid) for grid in grids}) != 1:
            raise InputError(f"pyramid={levels}: give one level or more, all with the same axes.")
        if sum(map(math.prod, grids)) > _MOST_CELLS:
            raise InputError(f"pyramid={levels} has more than {_MOST_CELLS} cells.")
        self.axes = len(grids[0])
        self._cells = [
            [(index + end) / n for end in (0, 1) for index, n in zip(cell[::-1], grid, strict=True)]
            for grid in grids
            for cell in itertools.product(*map(range, grid[::-1]))
        ]
        for axis in range(self.axes if surround else 0):
            for span in (-surround, 0), (1, 1 + surround):
                strip = [0.0] * self.axes + [1.0] * self.axes
                strip[axis], strip[self.axes + axis] = span
                self._cells.append(strip)

    def __len__(self) -> int:
        return len(self._cells)

    def cells(self, boxes: Tensor) -> Tensor:
        """From boxes ``(N, 2 axes)``, low corner then high, to float64 ``(cells, N, 2 axes)``."""
        low, high = boxes.double().chunk(2, 1)
        extent = (high - low).clamp(min=0).repeat(1, 2)
        return low.repeat(1, 2) + low.new_tensor(self._cells)[:, None] * extent - _SLACK

    def encode(
        self,
        encoder: Encoder,
        vectors: Tensor,
        points: Tensor,
        box: Sequence[float] | Tensor,
        present: Tensor | None = None,
    ) -> Tensor:
        """One box of each of a batch ``(B, N, D)`` that shares its ``points`` ``(N, axes)``.

        Returns ``(B, cells * encoder.dim)``: each cell normalised, and all divided by √cells.
        """
        if vectors.ndim != 3 or points.shape != (vectors.shape[1], self.axes):
            shapes = f"{tuple(vectors.shape)} and {tuple(points.shape)}"
            raise ValueError(f"need (B, N, D) and (N, {self.axes}), got {shapes}")
        dtype, vectors = vectors.dtype, widened(vectors)
        if present is None:
            present = vectors.new_ones(vectors.shape[:2], dtype=torch.bool)
        corners = torch.as_tensor(box, dtype=torch.float64, device=points.device)
        low, high = self.cells(corners[None]).chunk(2, 2)
        inside = ((low <= points) & (points < high)).all(2)
        # Points that lie in the same cells are summed once, however many levels there are.
        parts = torch.zeros_like(inside[0], dtype=torch.int64)
        for axis in range(self.axes):
            edges = torch.cat([low[:, 0, axis], high[:, 0, axis]]).unique()
            along = points[:, axis].double().contiguous()
            parts = parts * (len(edges) + 1) + torch.searchsorted(edges, along, right=True)
        order = torch.where(inside.any(0), parts, -1).sort(stable=True)
        names, sizes = (t.tolist() for t in order.values.unique_consecutive(return_counts=True))
        groups = [g for n, g in zip(names, order.indices.split(sizes), strict=True) if n >= 0]
        counts = (present[:, None] & inside).sum(2)
        sums = vectors.new_zeros(len(vectors), len(self), encoder.words, encoder.channels)
        with unmixed(vectors.device):
            for group in groups:
                cells = inside.index_select(1, group[:1]).to(vectors.dtype)[..., None]
                chosen = vectors.index_select(1, group), present.index_select(1, group)
                for picture, each in enumerate(zip(*chosen, strict=True)):
                    sums[picture] += cells * encoder.sums(*each)
        return (encoder.finish(sums, counts).flatten(1) / math.sqrt(len(self))).to(dtype)


def _grid(name: object) -> list[int]:
    sides = re.split(r"[x×]", str(name).lower())
    if len(sides) < 2 or not all(side.strip().isdecimal() and int(side) for side in sides):
        raise InputError(f"A pyramid's level is written as 1x3 or 2x2, not {name!r}.")
    return [int(side) for side in sides]
