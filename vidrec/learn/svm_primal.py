"""The SVM by Newton's method on the weights, for more examples than a Gram matrix can hold.

The squared hinge is smooth enough as it is. The hinge's corner is rounded over a narrowing width,
and centred on the last dual solution (the method of multipliers), which keeps the minimum exact.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.learn.rows import Rows
from vidrec.learn.svm_problem import Loss, Problem, warn_unconverged
from vidrec.ops.products import dots

_WIDEST, _NARROWEST = 2.0, 0.01  # of the rounded corner, in margins
_DIRECT_DIM = 256  # up to which Hessians are formed and not just multiplied by
_CG_STEPS, _CG_REDUCTION = 50, 0.1


@torch.no_grad()
def solve_primal(
    rows: Rows,
    targets: Tensor,
    cost: float | Tensor,
    loss: Loss,
    bias: float,
    tolerance: float,
    rounds: int,
) -> Tensor:
    """Weights ``(C, D + 1)``, the last for the constant feature.

    The duality gap proves that each objective is within ``tolerance`` of its minimum.
    """
    signs, costs = Problem.of(targets, cost, loss, rows.like)
    costs, hinge = costs * signs.abs(), loss == "hinge"
    result = signs.new_zeros(len(signs), rows.dim + 1, dtype=torch.float64)
    classes, weights = torch.arange(len(signs), device=signs.device), result.clone()
    errors, centre = torch.ones_like(signs), torch.zeros_like(signs)  # 1 - margin; dual variables
    width = signs.new_full((len(signs), 1), _WIDEST if hinge else 0.5)

    def slope(alpha: Tensor) -> tuple[Tensor, Tensor]:
        signed = alpha * signs
        implied = torch.cat([rows.combine(signed), bias * signed.sum(1, keepdim=True)], 1)
        return weights - implied, implied.double()

    def duals() -> tuple[Tensor, Tensor, Tensor]:
        stiffness = costs / width
        raw = torch.addcmul(centre, stiffness, errors)
        return stiffness, raw, _bounded(raw.clone(), costs if hinge else None)

    for done in range(rounds + 1):
        stiffness, raw, alpha = duals()
        gradient, implied = slope(alpha)
        if not gradient.isfinite().all():
            raise ValueError("features must be finite")
        losses = (costs * errors.relu() ** (1 if hinge else 2)).sum(1)
        primal = weights.square().sum(1) / 2 + losses
        gap = primal - (alpha.sum(1) - implied.square().sum(1) / 2 - (0 if hinge else losses))
        result[classes] = weights
        unsolved = (gap > tolerance * primal).nonzero()[:, 0]
        if not len(unsolved):
            break
        if done == rounds:
            worst = (gap / primal)[unsolved].max()
            warn_unconverged(len(unsolved), f"the objective may be {worst:.2g} of itself too high")
            break
        # Once most of the gap is the rounded corner's doing, it is time to move that.
        settled = (gradient.square().sum(1) < gap)[:, None] & hinge
        moves = bool(settled[unsolved].any())
        if moves:
            centre = torch.where(settled, alpha, centre)
            width = torch.where(settled, (width / 2).clamp(min=_NARROWEST), width)
        if moves or len(unsolved) < len(classes):
            state = classes, weights, signs, costs, errors, centre, width
            classes, weights, signs, costs, errors, centre, width = (x[unsolved] for x in state)
            stiffness, raw, alpha = duals()
            gradient = slope(alpha)[0]

        curvature = stiffness * (raw == alpha)
        newton = _factorised if rows.dim <= _DIRECT_DIM else _conjugate_gradients
        step = newton(rows, curvature, bias, -gradient)
        gain = (rows.times(step[:, :-1]) + (bias * step[:, -1:]).to(signs)) * signs
        length = _line_search(weights, step, raw, stiffness, gain, costs if hinge else None)
        weights += length * step
        errors -= length.to(gain) * gain
    return result


def _bounded(raw: Tensor, upper: Tensor | None) -> Tensor:
    return raw.relu_() if upper is None else raw.relu_().clamp_(max=upper)


def _factorised(rows: Rows, curvature: Tensor, bias: float, right: Tensor) -> Tensor:
    """Solve ``(I + X' diag(curvature) X) step = right`` for each class, in one pass."""
    hessians = torch.diag_embed(torch.ones_like(right))
    for which, block in rows.blocks():
        for hessian, weights in zip(hessians, curvature[:, which], strict=True):
            bent = weights.nonzero()[:, 0]
            scaled = F.pad(block[bent], (0, 1), value=bias).mul_(weights[bent, None].sqrt())
            hessian += scaled.T @ scaled
    # Rounding in large sums could outweigh the identity.
    hessians.diagonal(dim1=1, dim2=2).mul_(1 + 16 * torch.finfo(curvature.dtype).eps)
    values, vectors = torch.linalg.eigh(hessians)
    return (((right[:, None] @ vectors) / values.clamp(min=1)[:, None]) @ vectors.mT)[:, 0]


def _conjugate_gradients(rows: Rows, curvature: Tensor, bias: float, right: Tensor) -> Tensor:
    """The same system, roughly, with a pass for each product."""

    def times(direction: Tensor) -> Tensor:
        product, lowered = direction.clone(), direction.to(curvature)
        weights, intercepts = lowered[:, :-1].contiguous(), bias * lowered[:, -1]
        for which, block in rows.blocks():
            pulls = dots(block, weights, intercepts).T * curvature[:, which]
            product[:, :-1] += pulls @ block
            product[:, -1] += bias * pulls.sum(1)
        return product

    step, residual, direction = torch.zeros_like(right), right.clone(), right
    norm = right.square().sum(1, keepdim=True)
    goal = _CG_REDUCTION**2 * norm
    for _ in range(_CG_STEPS):
        moving = norm > goal
        if not moving.any():
            break
        product = times(direction)
        length = torch.where(moving, norm / (direction * product).sum(1, keepdim=True), 0)
        step += length * direction
        residual -= length * product
        norm, earlier = residual.square().sum(1, keepdim=True), norm
        direction = residual + torch.where(moving, norm / earlier, 0) * direction
    return step


def _line_search(
    weights: Tensor,
    step: Tensor,
    raw: Tensor,
    stiffness: Tensor,
    gain: Tensor,
    upper: Tensor | None,
) -> Tensor:
    """Where along ``step`` the slope is zero, ``(C, 1)``: roughly by bisection, then a secant."""
    along, square = ((x * step).sum(1, keepdim=True) for x in (weights, step))
    fall, work = stiffness * gain, torch.empty_like(raw)

    def slope(length: Tensor) -> Tensor:
        alpha = _bounded(torch.addcmul(raw, fall, length.to(raw), value=-1, out=work), upper)
        return along + length * square - alpha.mul_(gain).sum(1, keepdim=True)

    short, long = torch.zeros_like(along), torch.full_like(along, 4)
    falling, rising = slope(short), slope(long)
    for _ in range(6):
        middle = (short.clamp(min=2**-18) * long).sqrt()
        there = slope(middle)
        short, falling = (
            torch.where(there < 0, middle, short),
            torch.where(there < 0, there, falling),
        )
        long, rising = torch.where(there < 0, long, middle), torch.where(there < 0, rising, there)
    return torch.lerp(short, long, (falling / (falling - rising)).nan_to_num(0).clamp(0, 1))
