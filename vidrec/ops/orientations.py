"""Histograms of the directions of gradients or of flow."""

import math

import torch
from torch import Tensor


def orientation_votes(x: Tensor, y: Tensor, bins: int) -> Tensor:
    """Each vector's length, shared linearly between the two nearest of ``bins`` directions.

    ``x`` and ``y`` have one shape, and the result has a last axis more. Bin 0 points along x, and
    the bins turn toward y.
    """
    is_zero = None
    if torch.is_grad_enabled() and (x.requires_grad or y.requires_grad):
        is_zero = (x == 0) & (y == 0)  # where neither angle nor length has a derivative
        x = x.masked_fill(is_zero, 1)
    length, turn = torch.hypot(x, y), torch.atan2(y, x) * (bins / (2 * math.pi))
    if is_zero is not None:
        length = length.masked_fill(is_zero, 0)
    below = turn.floor()
    upper = length * (turn - below)
    places = below.long().unsqueeze(-1) + torch.arange(2, device=x.device)
    shares = torch.stack([length - upper, upper], -1)
    return x.new_zeros(*x.shape, bins).scatter_(-1, places + bins * (places < 0), shares)
