"""Small quadratic programmes with bounds, many side by side."""

import torch
from torch import Tensor

_STEPS = 30
_REDUCTION = 1e-8  # of the complementarity gap: enough to tell which bounds hold
_INSIDE = 0.995  # of the way to the nearest bound


def minimise_in_box(hessian: Tensor, gradient: Tensor, start: Tensor, upper: Tensor) -> Tensor:
    """The minimum of a convex quadratic over ``0 <= x <= upper``, by Mehrotra's interior points.

    About ten factorisations suffice, however ill-conditioned the quadratic is.

    Args:
        hessian: ``(B, Q, Q)``, float64 and positive definite. A problem that is not stays put.
        gradient: ``(B, Q)``, at ``start``.
        start: ``(B, Q)``, within the bounds.
        upper: ``(B, Q)``, positive and finite.

    Returns:
        ``(B, Q)``. What lies on a bound equals it exactly.
    """
    diagonal = hessian.diagonal(dim1=1, dim2=2)
    sides = gradient.new_tensor([1.0, -1.0])[:, None, None]
    unmet = torch.where(gradient > 0, gradient * (start > 0), -gradient * (start < upper))
    scale = unmet.amax(1, keepdim=True).clamp(min=1e-12)
    inset = torch.minimum(scale / diagonal, upper / 2)
    point = start.clamp(inset, upper - inset)
    slack = torch.stack([point, upper - point])  # to the lower and to the upper bound
    price = (sides * gradient).clamp(min=0) + scale * inset / slack
    goal = _REDUCTION * scale * inset.mean(1, keepdim=True)
    system, failed = hessian.clone(), ~(diagonal > 0).all(1, keepdim=True)

    def slope() -> Tensor:
        return gradient + ((slack[0] - start)[:, None] @ hessian)[:, 0]

    def direction(factor: Tensor, pull: Tensor, products: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Newton's step towards ``slack * price = products``, and how much of it stays inside."""
        right = ((sides * products / slack).sum(0) - pull)[..., None]
        half = torch.linalg.solve_triangular(factor, right, upper=False)
        moved = sides * torch.linalg.solve_triangular(factor.mT, half, upper=True)[..., 0]
        repriced = (products - price * moved) / slack - price
        shrink = torch.maximum(-moved / slack, -repriced / price).amax((0, 2))[:, None]
        return moved, repriced, (_INSIDE / shrink.clamp(min=_INSIDE))

    for _ in range(_STEPS):
        gap = (slack * price).mean((0, 2))[:, None]
        moving = (gap > goal) & ~failed
        if not moving.any():
            break
        system.diagonal(dim1=1, dim2=2).copy_(diagonal + (price / slack).sum(0))
        factor, info = torch.linalg.cholesky_ex(system)
        failed |= moving & (info[:, None] > 0)
        pull = slope()
        moved, repriced, length = direction(factor, pull, torch.zeros_like(slack))
        hoped = ((slack + length * moved) * (price + length * repriced)).mean((0, 2))[:, None]
        products = gap * (hoped / gap) ** 3 - length * moved * repriced
        moved, repriced, length = direction(factor, pull, products)
        slack = torch.where(moving & ~failed, slack + length * moved, slack)
        price = torch.where(moving & ~failed, price + length * repriced, price)

    on_bound = slack * diagonal < price
    nearer_zero = slack[0] < slack[1]
    point = torch.where(on_bound[1] & ~nearer_zero, upper, slack[0].minimum(upper))
    return torch.where(failed, start, torch.where(on_bound[0] & nearer_zero, 0, point))
