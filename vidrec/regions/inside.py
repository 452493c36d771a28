"""Inside-outside maps: what lies within closed or nearly closed boundaries."""

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.ops.rays import DIRECTIONS, ray_sums


def inside_votes(boundaries: Tensor) -> Tensor:
    """How many of 8 rays from each pixel cross bool ``(..., H, W)`` an odd number of times.

    A run of boundary pixels is one crossing. Pixels on a boundary get no vote. ``uint8``.
    """
    if boundaries.dtype != torch.bool or boundaries.ndim < 2:
        raise ValueError(f"boundaries must be bool (..., H, W), got {boundaries.dtype}")
    # A diagonal ray would slip between two boundary pixels that touch only at a corner.
    sealed = boundaries | (
        _moved(boundaries, 1, 0) & (_moved(boundaries, 0, 1) | _moved(boundaries, 0, -1))
    )
    votes = torch.zeros_like(boundaries, dtype=torch.uint8)
    for x, y in DIRECTIONS:
        entries = (sealed & ~_moved(sealed, x, y)).byte()  # sums may wrap: only parity counts
        for crossings in ray_sums(entries, (x, y)):
            votes += crossings & 1
    return votes * ~sealed


def inside_map(boundaries: Tensor) -> Tensor:
    """The pixels that most rays find inside."""
    return inside_votes(boundaries) >= 5


def _moved(mask: Tensor, x: int, y: int) -> Tensor:
    return F.pad(mask, (x, -x, y, -y))
