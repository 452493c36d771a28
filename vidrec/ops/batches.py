"""Splitting a batch by a budget of pixels, so that large input is slower and never fatal."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result", Tensor, tuple[Tensor, ...])


def in_pieces(
    function: Callable[..., Result], pixels: int, *batches: Tensor, least: int = 2
) -> Result:
    """Apply a function to pieces of about ``pixels`` of the first batch, and join the results.

    A GPU takes 32 times as many. Pieces start at multiples of ``least`` and are no smaller: for a
    single item, kernels would compile again.
    """
    first = batches[0]
    budget = pixels * (1 if first.is_cpu else 32)
    groups = len(first) // least
    count = -(-groups // max(1, budget // (least * first.shape[-2] * first.shape[-1])))
    if count <= 1:
        return function(*batches)
    starts = [least * (piece * groups // count) for piece in range(1, count)]
    pieces = zip(*(batch.tensor_split(starts) for batch in batches), strict=True)
    results = [function(*piece) for piece in pieces]
    if isinstance(results[0], Tensor):
        return torch.cat(results)  # type: ignore[arg-type,return-value]
    return tuple(map(torch.cat, zip(*results, strict=True)))  # type: ignore[return-value]
