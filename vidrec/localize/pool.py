"""The training vectors of boxes: a byte for each entry, and their Gram matrix as it grows."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from vidrec.ops.products import byte_dots

_LONGEST = math.isqrt(2**31) * 0.95  # in steps, so that a product fits in 32 bits


class Rows(NamedTuple):
    entries: Tensor  # (N, dim) int8
    steps: Tensor  # (N,) the value of 1 in each row
    targets: Tensor  # (N, ...)
    kinds: Tensor  # (N,) a full pool keeps equally many of each kind
    draws: Tensor  # (N,) and within a kind, those of the lowest draw


def in_bytes(vectors: Tensor) -> tuple[Tensor, Tensor]:
    steps = (vectors.abs().amax(1) / 127).maximum(vectors.norm(dim=1) / _LONGEST).clamp(min=1e-20)
    return (vectors / steps[:, None]).round_().to(torch.int8), steps


class Pool:
    """Rows in the order of their coming."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._blocks: list[Rows] = []
        self._gram = torch.zeros(0, 0, device=device)  # of the first rows

    def __len__(self) -> int:
        return sum(len(block.steps) for block in self._blocks)

    def add(self, rows: Sequence[Rows]) -> None:
        if sum(len(each.steps) for each in rows):
            columns = zip(*rows, strict=True)
            self._blocks.append(Rows(*(torch.cat(column).to(self._device) for column in columns)))

    def column(self, name: str) -> Tensor:
        return torch.cat([getattr(block, name) for block in self._blocks])

    def keep(self, priorities: Tensor, count: int) -> Tensor:
        """Drop all but the rows of highest priority. Returns the places of those."""
        best = priorities.argsort(descending=True, stable=True)[:count]
        kept = torch.zeros_like(priorities, dtype=torch.bool).index_fill_(0, best, True)
        masks = kept.split([len(block.steps) for block in self._blocks])
        for place, mask in enumerate(masks):
            self._blocks[place] = Rows(*(column[mask] for column in self._blocks[place]))
        self._blocks = [block for block in self._blocks if len(block.steps)]
        known = kept[: len(self._gram)].nonzero()[:, 0]
        self._gram = self._gram[known[:, None], known]
        return kept.nonzero()[:, 0]

    def thin_evenly(self, count: int) -> None:
        """Down to ``count`` rows, at the cost of the commonest kinds."""
        if len(self) > count:
            kinds = self.column("kinds")
            order = (kinds + self.column("draws").double()).argsort(stable=True)
            ordered = kinds[order]
            places = torch.arange(len(order), device=order.device)
            within = places - torch.searchsorted(ordered, ordered)
            self.keep(-within[order.argsort()], count)

    def gram(self) -> Tensor:
        known, steps = len(self._gram), self.column("steps")
        gram = steps.new_empty(len(steps), len(steps))
        gram[:known, :known] = self._gram
        self._gram = gram
        for rows, block in self._spans():
            for columns, other in self._spans() if rows.stop > known else ():
                if columns.start <= rows.start:
                    products = byte_dots(block.entries, other.entries)
                    gram[rows, columns] = products.mul_(block.steps[:, None] * other.steps)
                    if columns != rows:
                        gram[columns, rows] = products.T
        return gram

    def combine(self, coefficients: Tensor) -> Tensor:
        """``coefficients.T @ vectors``."""
        total = coefficients.new_zeros(coefficients.shape[1], self._blocks[0].entries.shape[1])
        for rows, block in self._spans():
            scaled = coefficients[rows] * block.steps[:, None]
            for some, entries in zip(scaled.split(64), block.entries.split(64), strict=True):
                total.addmm_(some.T, entries.to(total.dtype))
        return total

    def _spans(self) -> Iterator[tuple[slice, Rows]]:
        start = 0
        for block in self._blocks:
            yield slice(start, start + len(block.steps)), block
            start += len(block.steps)
