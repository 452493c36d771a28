"""A matrix that may be too large to hold, read a block of rows at a time."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from vidrec.ops.products import dots

Features = Tensor | Sequence[Tensor]
_BLOCK_BYTES = 1 << 27


class Rows:
    """``count`` rows, from ``(N, D)`` or from a sequence of rows ``(D,)`` or batches ``(n, D)``.

    Items are read again whenever they are needed, so a sequence may load or compute them. Blocks
    are float32, or float64 if the features are, and on ``device`` (by default the features').
    ``memory`` is the most bytes of them that are held at once, and of a Gram matrix.
    """

    def __init__(
        self,
        features: Features,
        count: int,
        memory: int = 2 << 30,
        device: torch.device | None = None,
    ) -> None:
        if isinstance(features, Tensor) and features.ndim != 2:
            raise ValueError(f"features must be (N, D), got {tuple(features.shape)}")
        if not len(features):
            raise ValueError("features must not be empty")
        first = features[0]
        self.count, self.dim = count, first.shape[-1]
        dtype = torch.float64 if first.dtype == torch.float64 else torch.float32
        self.like = torch.empty(0, dtype=dtype, device=device or first.device)
        self.gram_fits = count**2 * dtype.itemsize <= memory
        row_bytes = self.dim * dtype.itemsize
        self._block = max(1, min(_BLOCK_BYTES, memory // 4) // row_bytes)
        self._panel = max(1, memory // row_bytes // self._block - 2) * self._block
        self._items = features.split(self._block) if isinstance(features, Tensor) else features
        self._ends: list[int] = []  # of the items that have been read

    def blocks(self, start: int = 0) -> Iterator[tuple[slice, Tensor]]:
        """From row ``start`` on: which rows, and their values, which last until the next."""
        buffer, filled = None, 0
        for piece in self._pieces(start):
            if not filled and len(piece) == min(self._block, self.count - start):
                block = piece.to(self.like)
            else:
                if buffer is None:
                    buffer = self.like.new_empty(min(self._block, self.count), self.dim)
                buffer[filled : filled + len(piece)] = piece
                filled += len(piece)
                if filled < min(self._block, self.count - start):
                    continue
                block, filled = buffer[:filled], 0
            yield slice(start, start + len(block)), block
            start += len(block)

    def _pieces(self, start: int) -> Iterator[Tensor]:
        """The items from row ``start`` on, cut where blocks end."""
        row = 0
        for index in range(len(self._items)):
            if index < len(self._ends) and self._ends[index] <= start:
                row = self._ends[index]
                continue
            item = torch.atleast_2d(self._items[index])
            if item.shape[1:] != (self.dim,):
                raise ValueError(f"features[{index}] must be (n, {self.dim}), got {item.shape}")
            end = row + len(item)
            if end > self.count:
                raise ValueError(f"expected {self.count} rows of features, got more")
            self._ends[index : index + 1] = [end]
            at = max(row, start)
            while at < end:
                stop = min(end, at + self._block - (at - start) % self._block)
                yield item[at - row : stop - row]
                at = stop
            row = end
        if row != self.count:
            raise ValueError(f"expected {self.count} rows of features, got {row}")

    def gram(self) -> Tensor:
        """``X @ X.T``. Each pass holds a panel of rows, and streams the later ones past it."""
        gram = self.like.new_empty(self.count, self.count)
        panel = self.like.new_empty(min(self._panel, self.count), self.dim)
        for first in range(0, self.count, len(panel)):
            for rows, block in self.blocks(first):
                held = min(rows.stop - first, len(panel))
                if rows.start < first + len(panel):
                    panel[rows.start - first : held] = block
                products = dots(panel[:held], block)
                gram[first : first + held, rows] = products
                gram[rows, first : first + held] = products.T
        return gram

    def times(self, weights: Tensor) -> Tensor:
        """``weights @ X.T``, from ``(C, D)`` to ``(C, N)``."""
        weights, result = weights.to(self.like), self.like.new_empty(len(weights), self.count)
        for rows, block in self.blocks():
            result[:, rows] = dots(block, weights).T
        return result

    def combine(self, coefficients: Tensor) -> Tensor:
        """``coefficients @ X``, from ``(C, N)`` to ``(C, D)``."""
        result = self.like.new_zeros(len(coefficients), self.dim)
        for rows, block in self.blocks():
            result.addmm_(coefficients[:, rows].to(block), block)
        return result
