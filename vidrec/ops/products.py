"""Matrix products by the quickest route."""

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.ops.precision import unmixed

_WORTH_PLANNING = 1 << 24  # multiplications: oneDNN makes a plan for each new shape


def dots(rows: Tensor, others: Tensor, bias: Tensor | None = None) -> Tensor:
    """``rows @ others.T + bias``, of ``(N, D)`` and ``(M, D)``, whatever the autocast.

    On a CPU, torch sends float32 products to MKL and convolutions to oneDNN, which on AMD's
    processors is up to twice as fast.
    """
    is_large = rows.numel() * len(others) >= _WORTH_PLANNING
    with unmixed(rows.device):
        if not (is_large and rows.is_cpu and rows.dtype == torch.float32):
            return F.linear(rows, others, bias)
        pixels = rows.contiguous()[None, :, None].permute(0, 3, 1, 2)
        return F.conv2d(pixels, others[:, :, None, None], bias)[0, :, :, 0].T


def byte_dots(rows: Tensor, others: Tensor) -> Tensor:
    """`dots` of int8 rows, as float32. Every sum must fit in 32 bits."""
    if rows.is_cpu and torch.cpu._is_vnni_supported():
        return torch._int_mm(rows, others.T).float()
    return dots(rows.float(), others.float())
