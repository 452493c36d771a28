"""Streams of blocks of frames."""

from collections import deque
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

BLOCK = 8  # frames


def in_blocks(chunks: Iterable[Tensor], size: int = BLOCK) -> Iterator[Tensor]:
    """The same rows, ``size`` at a time, so that no result depends on how they arrived."""
    rest: list[Tensor] = []
    for chunk in chunks:
        if rest:
            missing = size - sum(map(len, rest))
            rest, chunk = [*rest, chunk[:missing]], chunk[missing:]
            if sum(map(len, rest)) < size:
                continue
            yield torch.cat(rest)
        whole = len(chunk) // size * size
        yield from chunk[:whole].split(size) if whole else ()
        rest = [chunk[whole:]] if whole < len(chunk) else []
    if rest:
        yield torch.cat(rest)


class Backlog(Iterator[Tensor]):
    """An iterator that can show the blocks to come."""

    def __init__(self, blocks: Iterable[Tensor]) -> None:
        self._blocks = iter(blocks)
        self._read: deque[Tensor] = deque()

    def __next__(self) -> Tensor:
        return self._read.popleft() if self._read else next(self._blocks)

    def ahead(self, rows: int) -> list[Tensor]:
        """The next blocks: at least so many rows, unless the stream ends."""
        while sum(map(len, self._read)) < rows and (block := next(self._blocks, None)) is not None:
            self._read.append(block)
        return list(self._read)
