"""What the SVM's solvers share: the problem as liblinear states it, and when it is solved.

For each class, with signs ``y`` and the constant feature ``bias`` appended to every ``x``:

    primal  min |w|^2 / 2 + sum_i cost_i max(0, 1 - y_i w.x_i)^p            p = 1 or 2
    dual    min |w|^2 / 2 + sum_i (ridge_i a_i^2 / 2 - a_i),  0 <= a_i <= upper_i

where ``w = sum_i a_i y_i x_i``. The hinge has ``ridge = 0`` and ``upper = cost``; its square has
``ridge = 1 / (2 cost)`` and no upper bound.
"""

import warnings
from typing import Literal, NamedTuple

import torch
from torch import Tensor

Loss = Literal["hinge", "squared_hinge"]


class ConvergenceWarning(UserWarning):
    """A solver stopped short of its tolerance."""


class Problem(NamedTuple):
    """Each is ``(C, N)``. Examples that are left out have sign 0 and cost 1."""

    signs: Tensor
    cost: Tensor

    @classmethod
    def of(cls, targets: Tensor, cost: float | Tensor, loss: Loss, like: Tensor) -> "Problem":
        """From ``targets`` ``(N, C)``, in the dtype and on the device of ``like``."""
        if loss not in ("hinge", "squared_hinge"):
            raise ValueError(f"loss must be 'hinge' or 'squared_hinge', got {loss!r}")
        if targets.ndim != 2 or not targets.numel():
            raise ValueError(f"targets must be (N, C) and not empty, got {tuple(targets.shape)}")
        targets = targets.to(like.device)
        if not ((targets == 1) | (targets == 0) | (targets == -1)).all():
            raise ValueError("targets must be 1 (positive), 0 (negative) or -1 (left out)")
        cost = torch.as_tensor(cost, dtype=like.dtype, device=like.device)
        if not (cost.isfinite() & (cost >= 0)).all():
            raise ValueError("cost must be finite and not negative")
        signs = torch.where((targets < 0) | (cost == 0), 0, 2 * targets.to(like.dtype) - 1)
        return cls(signs.T.contiguous(), torch.where(cost > 0, cost, 1).expand_as(signs).T)


def warn_unconverged(classes: int, error: str) -> None:
    warnings.warn(
        f"The SVM has not converged for {classes} class{'es' * (classes != 1)}: {error}. "
        "Normalise the features, lower the cost, or allow more rounds.",
        ConvergenceWarning,
        stacklevel=3,
    )
