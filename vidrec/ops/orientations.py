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
    # Of the opposite vector, so that the turn runs from 0 to `bins`.
    length, turn = torch.hypot(x, y), torch.atan2(-y, -x) * (bins / math.tau) + bins / 2
    if is_zero is not None:
        length = length.masked_fill(is_zero, 0)
    below = turn.detach().nan_to_num().clamp_(0, bins - 1).floor_()
    upper, places = length * (turn - below).clamp(0, 1), below.long().unsqueeze(-1)
    votes = x.new_zeros(*x.shape, bins).scatter_(-1, places, (length - upper).unsqueeze(-1))
    return votes.scatter_(-1, (places + 1).masked_fill_(places == bins - 1, 0), upper.unsqueeze(-1))
