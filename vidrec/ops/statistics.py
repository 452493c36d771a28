"""Passes over streamed rows, whose sums every process ends up with."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch import distributed as dist

from vidrec.errors import InputError
from vidrec.ops.precision import unmixed

Batches = Tensor | Iterable[Tensor]
_PIECE = 4096  # rows whose products stay in a CPU's cache; a GPU takes 32 times as many


def pieces(rows: Tensor) -> Sequence[Tensor]:
    return rows.split(_PIECE * (1 if rows.is_cpu else 32))


class Stream:
    """Batches ``(N, dim)`` that can be gone through several times, as a list or a loader can.

    Args:
        like: Batches move to its device and dtype, and must have its last axis.
        distributed: Each process of the default group brings its own share, which may be empty.
            Dealt in turn, as ``batches[rank::processes]``, they give the result of one process.
    """

    def __init__(self, batches: Batches, like: Tensor, distributed: bool = False) -> None:
        if isinstance(batches, Iterator):
            raise ValueError("fitting takes several passes: give a list or a loader, no iterator")
        self._batches = [batches] if isinstance(batches, Tensor) else batches
        self._nothing = like.new_zeros(0, like.shape[-1])
        self._shared = distributed and dist.is_initialized()
        self._rank, self._ranks = (
            (dist.get_rank(), dist.get_world_size()) if self._shared else (0, 1)
        )

    def __iter__(self) -> Iterator[Tensor]:
        for batch in self._batches:
            if batch.shape[1:] != self._nothing.shape[1:]:
                dim = self._nothing.shape[1]
                raise ValueError(f"batches must be (N, {dim}), got {tuple(batch.shape)}")
            yield batch.detach().to(self._nothing)

    def total(self, sums: Callable[[Tensor], Sequence[Tensor]]) -> list[Tensor]:
        """The float64 totals of what ``sums`` gives for each piece of the rows."""
        with unmixed(self._nothing.device):
            totals = [zeros.double() for zeros in sums(self._nothing)]
            for batch in self:
                for piece in pieces(batch):
                    for total, part in zip(totals, sums(piece), strict=True):
                        total += part
        for total in totals if self._shared else ():
            dist.all_reduce(total)
        return totals

    def mean(self, least: int, purpose: str) -> tuple[int, Tensor]:
        """The number of rows and their mean. Too few rows, or any that is not finite, raise."""
        count, total = self.total(lambda x: (x.new_tensor(len(x)), x.sum(0, dtype=torch.float64)))
        if int(count) < least:
            raise InputError(f"{purpose} needs {least} descriptors or more, but got {int(count)}.")
        if not total.isfinite().all():
            raise InputError(f"{purpose} got descriptors that are not finite.")
        return int(count), (total / count).to(self._nothing.dtype)

    def sample(self, count: int, seed: int) -> Tensor:
        """Up to ``count`` rows, drawn without replacement, the same in every process."""
        keys, rows = [self._nothing[:, 0].double().cpu()], [self._nothing]
        held = 0
        for place, batch in enumerate(self):
            number = place * self._ranks + self._rank
            random = torch.Generator().manual_seed((seed + (number + 1) * 1_000_003) % 2**63)
            keys.append(torch.rand(len(batch), generator=random, dtype=torch.float64, device="cpu"))
            rows.append(batch)
            held += len(batch)
            if held > 2 * count:
                (keys, rows), held = _lowest(keys, rows, count), count
        keys, rows = _lowest(keys, rows, count)
        if self._shared:
            everyone: list[Any] = [None] * self._ranks
            dist.all_gather_object(everyone, (keys[0], rows[0].cpu()))
            keys, rows = _lowest([k for k, _ in everyone], [r for _, r in everyone], count)
        return rows[0].to(self._nothing)


def _lowest(
    keys: Sequence[Tensor], rows: Sequence[Tensor], count: int
) -> tuple[list[Tensor], list[Tensor]]:
    joined = torch.cat(list(keys))
    lowest, places = joined.topk(min(count, len(joined)), largest=False)
    return [lowest], [torch.cat(list(rows)).index_select(0, places.to(rows[0].device))]
