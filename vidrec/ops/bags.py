"""Reductions over bags of unequal length, packed end to end along the first axis."""

import torch
from torch import Tensor


def owners(lengths: Tensor, total: int) -> Tensor:
    """The bag of each of the ``total`` packed rows."""
    return torch.repeat_interleave(lengths, output_size=total)


def bag_sum(values: Tensor, owner: Tensor, bags: int) -> Tensor:
    return values.new_zeros(bags, *values.shape[1:]).index_add(0, owner, values)


def bag_max(values: Tensor, owner: Tensor, bags: int) -> Tensor:
    index = owner.view(-1, *[1] * (values.ndim - 1)).expand_as(values)
    lowest = values.new_full((bags, *values.shape[1:]), -torch.inf)
    return lowest.scatter_reduce(0, index, values, "amax")
