"""Kernels between histograms, such as bags of words. Entries must not be negative."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn

KernelName = Literal["intersection", "chi2", "exp_chi2"]
_TERMS = 1 << 18  # held at once, so that they stay in a CPU's cache


def intersection_kernel(rows: Tensor, others: Tensor) -> Tensor:
    """``sum_d min(x_d, y_d)``, from ``(N, D)`` and ``(M, D)`` to ``(N, M)``."""
    return _pairwise(torch.minimum, rows, others, lambda values: values)


def chi2_kernel(rows: Tensor, others: Tensor) -> Tensor:
    """``sum_d 2 x_d y_d / (x_d + y_d)``, from ``(N, D)`` and ``(M, D)`` to ``(N, M)``."""
    # As a harmonic mean it takes two steps for each term, and empty bins need no special case.
    tiny = torch.finfo(rows.dtype).tiny ** 0.5
    return 2 * _pairwise(lambda x, y: (x + y).reciprocal_(), rows, others, lambda v: 1 / (v + tiny))


def chi2_distance(rows: Tensor, others: Tensor) -> Tensor:
    """``sum_d (x_d - y_d)^2 / (x_d + y_d)``, from ``(N, D)`` and ``(M, D)`` to ``(N, M)``."""
    return (rows.sum(1)[:, None] + others.sum(1) - 2 * chi2_kernel(rows, others)).clamp(min=0)


def exp_chi2_kernel(rows: Tensor, others: Tensor, width: float = 1.0) -> Tensor:
    """``exp(-chi2_distance / width)``. The usual width is the training set's mean distance."""
    return torch.exp(chi2_distance(rows, others) / -width)


_KERNELS = {"intersection": intersection_kernel, "chi2": chi2_kernel, "exp_chi2": exp_chi2_kernel}


class KernelMap(nn.Module):
    """Histograms ``(N, dim)`` to their kernel values ``(N, count)`` with stored ones.

    A kernel SVM's coefficients are a linear head on those.
    """

    support: Tensor
    scale: Tensor

    def __init__(self, name: KernelName, count: int, dim: int) -> None:
        super().__init__()
        self.name, self._kernel = name, _KERNELS[name]
        self.register_buffer("support", torch.zeros(count, dim))
        self.register_buffer("scale", torch.ones(dim))

    def forward(self, histograms: Tensor) -> Tensor:
        return self._kernel(histograms * self.scale, self.support)

    def fit(self, histograms: Tensor, channels: int = 1) -> Tensor:
        """Store ``(count, dim)``, and return their Gram matrix.

        For ``exp_chi2``, each of the ``channels`` equal stretches of a histogram has its distances
        divided by their mean, and the kernel takes the mean over channels.
        """
        self.support.copy_(histograms)
        self.scale.fill_(1)
        if self.name != "exp_chi2":
            return self._kernel(self.support, self.support)
        total = histograms.new_zeros(len(histograms), len(histograms))
        for part, scale in zip(
            self.support.chunk(channels, 1), self.scale.chunk(channels), strict=True
        ):
            distances = chi2_distance(part, part)
            mean = distances.sum() / max(1, distances.numel() - len(part))
            scale /= channels * mean.clamp(min=1e-3 * part.sum(1).mean() + 1e-12)
            total += distances * scale[0]
        self.support *= self.scale  # the distance is proportional to the histograms
        return total.neg_().exp_()


def _pairwise(
    term: Callable[[Tensor, Tensor], Tensor],
    rows: Tensor,
    others: Tensor,
    prepare: Callable[[Tensor], Tensor],
) -> Tensor:
    """Sum ``term`` over the prepared entries of each pair, a tile at a time."""
    if rows.ndim != 2 or others.shape[1:] != rows.shape[1:]:
        raise ValueError(f"need (N, D) and (M, D), got {tuple(rows.shape)}, {tuple(others.shape)}")
    if any(values.numel() and not values.min() >= 0 for values in (rows, others)):
        raise ValueError("histograms must not be negative or NaN")
    pairs = _TERMS * (1 if rows.is_cpu else 256) // max(1, rows.shape[1])
    side, is_square = max(1, int(pairs**0.5)), rows is others
    result = rows.new_empty(len(rows), len(others))
    for first in range(0, len(rows), 16 * side):
        held = prepare(rows[first : first + 16 * side])
        for left in range(first * is_square, len(others), side):
            columns = prepare(others[left : left + side])
            tile = torch.cat([term(some[:, None], columns).sum(2) for some in held.split(side)])
            result[first : first + len(held), left : left + side] = tile
            if is_square:
                result[left : left + side, first : first + len(held)] = tile.T
    return result
