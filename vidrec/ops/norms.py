"""The power and length normalisations of descriptors and encodings."""

from typing import Literal

import torch
from torch import Tensor

Norm = Literal["l1", "l2"]
LEAST_NORM = 1e-12


def signed_power(values: Tensor, power: float) -> Tensor:
    """``sign(v) |v|^power``. At 0, where a root's slope is infinite, the gradient is 0."""
    if power == 1:
        return values
    sizes = values.abs()
    if values.requires_grad:
        return sizes.masked_fill(values == 0, 1).pow(power) * values.sign()
    return (sizes.sqrt_() if power == 0.5 else sizes.pow_(power)).copysign_(values)


def unit(values: Tensor, norm: Norm = "l2") -> Tensor:
    """Unit length along the last axis; zeros stay zeros."""
    length = torch.linalg.vector_norm(values, int(norm[1]), -1, keepdim=True)
    return values / length.clamp(min=LEAST_NORM)
