"""An SVM for each validation fold, with the cost that does best on what each held out.

``folds`` ``(N,)`` numbers the fold in which each example is held out, or is -1 for never. Costs and
the constant feature are those for examples of mean square length 1, whatever their true scale.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from vidrec.learn.calibration import best_calibrated
from vidrec.learn.rows import Rows
from vidrec.learn.svm_dual import solve_dual
from vidrec.learn.svm_primal import solve_primal
from vidrec.learn.svm_problem import Loss

_TOLERANCE, _ROUNDS = 1e-3, 2000


class FoldSvms(NamedTuple):
    weight: Tensor  # (folds, C, D), or (folds, C, N) for a kernel's values
    intercept: Tensor  # (folds, C)
    cost: float


def kernel_svms(
    gram: Tensor, targets: Tensor, folds: Tensor, costs: Sequence[float], loss: Loss
) -> FoldSvms:
    """From a Gram matrix ``(N, N)`` and ``targets`` ``(N, C)``."""
    scale, start = float(gram.diagonal().mean()) or 1.0, None

    def solve(tiled: Tensor, cost: float) -> tuple[Tensor, Tensor, Tensor]:
        nonlocal start
        start = solve_dual(gram, tiled, cost / scale, loss=loss, bias=scale**0.5, start=start)
        return start.T, scale * start.sum(0), gram @ start

    return _best(solve, targets.to(gram.device), folds.to(gram.device), costs)


def linear_svms(
    rows: Rows, targets: Tensor, folds: Tensor, costs: Sequence[float], loss: Loss
) -> FoldSvms:
    """From one Gram matrix if that fits in memory, and otherwise from many passes."""
    if rows.gram_fits:
        found = kernel_svms(rows.gram(), targets, folds, costs, loss)
        weight = rows.combine(found.weight.flatten(0, 1)).unflatten(0, found.intercept.shape)
        return found._replace(weight=weight)
    squares = sum(torch.linalg.vector_norm(block).square() for _, block in rows.blocks())
    scale = float(squares) / rows.count or 1.0

    def solve(tiled: Tensor, cost: float) -> tuple[Tensor, Tensor, Tensor]:
        both = solve_primal(rows, tiled, cost / scale, loss, scale**0.5, _TOLERANCE, _ROUNDS)
        weight, last = both.to(rows.like).split([rows.dim, 1], 1)
        return weight, scale**0.5 * last[:, 0], rows.times(weight).T

    return _best(solve, targets.to(rows.like.device), folds.to(rows.like.device), costs)


def _best(
    solve: Callable[[Tensor, float], tuple[Tensor, Tensor, Tensor]],
    targets: Tensor,
    folds: Tensor,
    costs: Sequence[float],
) -> FoldSvms:
    """``solve`` gives weights, intercepts and products for every fold's classes side by side."""
    shape, held = (max(int(folds.max()) + 1, 1), targets.shape[1]), (folds >= 0).nonzero()[:, 0]
    is_out = folds[:, None] == torch.arange(shape[0], device=folds.device)
    tiled = torch.where(is_out[:, :, None], -1, targets[:, None]).flatten(1)
    found, scores = [], []
    for cost in sorted(costs):
        weight, intercept, products = solve(tiled, cost)
        found.append(FoldSvms(weight.unflatten(0, shape), intercept.view(shape), cost))
        scores.append((products + intercept).unflatten(1, shape)[held, folds[held]])
    return found[best_calibrated(torch.stack(scores, 1), targets[held]) if len(held) else 0]
