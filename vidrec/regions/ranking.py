"""Ordering the boxes of several hierarchies, so that any first few cover a picture's objects."""

from collections.abc import Sequence

import torch
from torch import Tensor

_CHANCE = 0.25  # the power of a uniform factor, which lifts a few small boxes early
_TOLERANCES = (0.08, 0.16, 0.32)  # shares of a box's size within which another counts as alike


def ranked(hierarchies: Sequence[Tensor], smallest: tuple[int, int], seed: int) -> Tensor:
    """The distinct boxes, the best first.

    A box starts at its level, 1 for the last merge. For each tolerance this is multiplied by its
    place among the boxes that are alike, so that near copies wait for boxes that add more.

    Args:
        hierarchies: Each int64 ``(N, 4)``, not empty boxes, in the order in which they were formed.
        smallest: The least width and height to keep.
    """
    boxes = torch.cat(list(hierarchies))
    levels = torch.cat([torch.arange(len(h), 0, -1, device=boxes.device) for h in hierarchies])
    # Drawn on the host, so that every device gets the same numbers.
    random = torch.Generator().manual_seed(seed % 2**63)
    chance = torch.rand(len(boxes), generator=random, device="cpu")
    keys, order = (levels * chance.to(boxes.device) ** _CHANCE).sort(stable=True)
    boxes = boxes[order]
    is_large = (boxes[:, 2:] - boxes[:, :2] >= boxes.new_tensor(smallest)).all(1)
    kept = (is_large & (_places(boxes) == 1)).nonzero()[:, 0]
    boxes, keys = boxes[kept], keys[kept]
    for tolerance in _TOLERANCES if len(boxes) else ():
        keys = keys * _places(_cells(boxes, tolerance))
    return boxes[keys.argsort(stable=True)]


def _cells(boxes: Tensor, tolerance: float) -> Tensor:
    """Size and middle, rounded in proportion to size. Unlike overlaps, this compares no pairs."""
    start, end = boxes.double().split(2, 1)
    sizes = ((end - start).log() / (2 * tolerance)).round()
    middles = (start + end) / (2 * tolerance * (2 * tolerance * sizes).exp())
    return torch.cat([sizes, middles], 1).long()


def _places(rows: Tensor) -> Tensor:
    """For each row of whole numbers from 0, how often it has occurred so far, itself included."""
    radices = rows.amax(0) + 1
    codes, order = (rows * (radices.cumprod(0) // radices)).sum(1).sort(stable=True)
    places = torch.arange(1, len(rows) + 1, device=rows.device) - torch.searchsorted(codes, codes)
    return torch.empty_like(places).scatter_(0, order, places)
