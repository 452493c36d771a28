"""A linear SVM for all classes at once, with liblinear's objective."""

from typing import NamedTuple

import torch
from torch import Tensor

from vidrec.learn.rows import Features, Rows
from vidrec.learn.svm_dual import solve_dual
from vidrec.learn.svm_primal import solve_primal
from vidrec.learn.svm_problem import ConvergenceWarning, Loss
from vidrec.ops.products import dots

__all__ = ["ConvergenceWarning", "LinearSvm", "fit_svm", "solve_dual"]
_TALL = 8  # examples to a dimension, beyond which weights are quicker to solve for


class LinearSvm(NamedTuple):
    weight: Tensor  # (C, D)
    intercept: Tensor  # (C,)

    def __call__(self, features: Tensor) -> Tensor:
        """Scores ``(N, C)`` of ``(N, D)``."""
        return dots(features, self.weight, self.intercept)


@torch.no_grad()
def fit_svm(
    features: Features,
    targets: Tensor,
    cost: float | Tensor = 1.0,
    *,
    loss: Loss = "hinge",
    bias: float = 1.0,
    tolerance: float = 1e-3,
    rounds: int = 2000,
    memory: int = 4 << 30,
    device: torch.device | None = None,
) -> LinearSvm:
    """One SVM for each class against the rest.

    It solves the dual if the Gram matrix fits in half of ``memory`` and the examples do not far
    outnumber the dimensions. Otherwise it takes Newton steps on the weights, which read the
    features many times and keep about ten numbers for each example and class.

    Args:
        features: ``(N, D)``, or a sequence of rows ``(D,)`` or of batches ``(n, D)``. Items are
            read as needed, so the sequence may load them from disk.
        targets: ``(N, C)``: 1 for a positive, 0 for a negative, -1 to leave the example out.
        cost: Of a margin error: a number, or a tensor that broadcasts to ``(N, C)``.
        loss: ``hinge`` or ``squared_hinge``.
        bias: A constant feature, whose weight is regularised like the others. 0 for none.
        tolerance: About the relative error of each objective.
        rounds: After so many, it stops with a `ConvergenceWarning`.
        memory: Bytes for the Gram matrix and the features that are held at once.
        device: Where to work and leave the result; by default where the features are.
    """
    rows = Rows(features, len(targets), memory // 2, device)
    if not rows.gram_fits or rows.count > _TALL * rows.dim:
        weights = solve_primal(rows, targets, cost, loss, bias, tolerance, rounds).to(rows.like)
        return LinearSvm(weights[:, :-1].contiguous(), bias * weights[:, -1])
    coefficients = solve_dual(
        rows.gram(), targets, cost, loss=loss, bias=bias, tolerance=tolerance, rounds=rounds
    )
    return LinearSvm(rows.combine(coefficients.T), bias**2 * coefficients.sum(0))
