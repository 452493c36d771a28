"""Cumulative sums along rows, columns and diagonals."""

from torch import Tensor
from torch.nn import functional as F

DIRECTIONS = (1, 0), (0, 1), (1, 1), (-1, 1)  # (x, y); their opposites complete the eight


def ray_sums(values: Tensor, direction: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """For each pixel of ``(..., H, W)``, the sums behind it and ahead of it along a direction.

    Both leave the pixel itself out, and have the dtype of ``values``.
    """
    if direction not in DIRECTIONS:
        raise ValueError(f"direction must be one of {DIRECTIONS}, got {direction}")
    (x, y), (height, width) = direction, values.shape[-2:]
    if not (x and y):
        return _behind_and_ahead(values, -1 if x else -2)
    # Read with rows one longer or shorter than they are, diagonals become columns.
    wide = width + height + 1
    flat = F.pad(F.pad(values, (0, height + 1)).flatten(-2), (0, -height * wide % (wide + x)))
    behind, ahead = (
        sums.flatten(-2)[..., : height * wide].unflatten(-1, (height, wide))[..., :width]
        for sums in _behind_and_ahead(flat.unflatten(-1, (-1, wide + x)), -2)
    )
    return behind, ahead


def _behind_and_ahead(values: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    sums = values.cumsum(axis, dtype=values.dtype)
    return sums - values, sums.narrow(axis, -1, 1) - sums
