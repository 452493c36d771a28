"""Box regression: ridge regression from a box's vector to the shifts that make it fit."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

_RIDGE = 0.5  # for vectors of unit length
_LARGEST_CHANGE = math.log(3)  # of a side


def shifts_between(boxes: Tensor, goals: Tensor) -> Tensor:
    """The centre's move in shares of each side, and the logarithms of the sides' ratios."""
    (centres, sides), (goal_centres, goal_sides) = _centred(boxes), _centred(goals)
    return torch.cat([(goal_centres - centres) / sides, (goal_sides / sides).log()], -1)


def moved(boxes: Tensor, shifts: Tensor, size: Sequence[int]) -> Tensor:
    """Boxes after `shifts_between`, within a picture of ``(height, width)``."""
    centres, sides = _centred(boxes)
    limit = boxes.new_tensor([size[1], size[0]])
    centres = (centres + shifts[..., :2] * sides).clamp(min=0).minimum(limit)
    sides = sides * shifts[..., 2:].clamp(-_LARGEST_CHANGE, _LARGEST_CHANGE).exp()
    return torch.cat([(centres - sides / 2).clamp(min=0), (centres + sides / 2).minimum(limit)], -1)


def solve_regression(gram: Tensor, shifts: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Coefficients ``(N, 4, classes)`` of the vectors; their sum is the bias.

    Each class has a model that all share plus one of its own, so a rare class borrows from others.
    """
    kernel = gram + 1
    for rows, row_labels in zip(kernel.split(1024), labels.split(1024), strict=True):
        rows *= 1 + (row_labels[:, None] == labels)
    kernel.diagonal().add_(_RIDGE)
    solved = torch.cholesky_solve(shifts, torch.linalg.cholesky(kernel))
    is_own = labels[:, None] == torch.arange(classes, device=labels.device)
    return solved[..., None] * (1 + is_own[:, None])


def _centred(boxes: Tensor) -> tuple[Tensor, Tensor]:
    low, high = boxes.chunk(2, -1)
    return (low + high) / 2, high - low
