"""The SVM from a Gram matrix: each round solves exactly for a working set of each class."""

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.learn.box_qp import minimise_in_box
from vidrec.learn.svm_problem import Loss, Problem, warn_unconverged

_FIRST_SIZE, _LAST_SIZE = 192, 3072
_PATIENCE = 30  # rounds in which the errors must halve, or the working sets grow
_BLOCK_ENTRIES = 1 << 21  # of the working sets' Gram matrices that are solved together


@torch.no_grad()
def solve_dual(
    gram: Tensor,
    targets: Tensor,
    cost: float | Tensor,
    *,
    loss: Loss = "hinge",
    bias: float = 1.0,
    start: Tensor | None = None,
    tolerance: float = 1e-3,
    rounds: int = 2000,
) -> Tensor:
    """One SVM for each class against the rest, with liblinear's objective.

    Args:
        gram: Products of all examples, or any kernel's values, ``(N, N)``. It is only read, and
            not copied if it is contiguous.
        targets: ``(N, C)``: 1 for a positive, 0 for a negative, -1 to leave the example out.
        cost: Of a margin error: a number, or a tensor that broadcasts to ``(N, C)``.
        loss: ``hinge`` or ``squared_hinge``.
        bias: A constant feature, whose weight is regularised like the others. 0 for none.
        start: An earlier result to go on from. Rows for new examples are zeros.
        tolerance: How far any margin may be from optimal. The objective's relative error is
            at most about twice that.
        rounds: After so many, it stops with a `ConvergenceWarning`.

    Returns:
        Signed coefficients ``(N, C)``, exactly 0 but for support vectors. The weights are
        ``coefficients.T @ features``, and the intercepts ``bias**2 * coefficients.sum(0)``.
    """
    if gram.shape != (len(targets), len(targets)) or not gram.is_floating_point():
        raise ValueError(
            f"gram must be float (N, N) for {len(targets)} targets, "
            f"got {gram.dtype} {tuple(gram.shape)}"
        )
    diagonal = gram.diagonal().double() + bias**2
    if not diagonal.isfinite().all():
        raise ValueError("gram must be finite")
    signs, costs = Problem.of(targets, cost, loss, diagonal)
    if loss == "hinge":
        # A margin that fell short by the tolerance would be charged at the full cost.
        ridge, upper, margin = torch.zeros_like(signs), costs, 1 + tolerance
    else:  # no solution costs more than w = 0, which bounds each error
        ridge, upper, margin = 0.5 / costs, 4 * (costs * costs.sum(1, keepdim=True)).sqrt(), 1
    gram = gram.contiguous()
    alpha, scores = torch.zeros_like(signs), torch.zeros_like(signs)
    if start is not None:
        alpha = (start.T.to(signs) * signs).clamp(min=0).minimum(upper)
        alpha = torch.where(alpha > upper * (1 - 1e-6), upper, alpha)  # it was rounded
        signed = alpha * signs
        scores += signed.to(gram.dtype) @ gram + bias**2 * signed.sum(1, keepdim=True)

    size, mark = _FIRST_SIZE, torch.inf
    entries = _BLOCK_ENTRIES * (1 if gram.is_cpu else 16)
    generator = torch.Generator(gram.device).manual_seed(0)
    for done in range(rounds + 1):
        gradient = signs * scores + ridge * alpha - margin
        errors = torch.maximum(
            torch.where(alpha > 0, gradient, -torch.inf),
            torch.where(alpha < upper, -gradient, -torch.inf),
        ).masked_fill(signs == 0, -torch.inf)
        worst = errors.amax(1)
        unsolved = (~(worst <= tolerance)).nonzero()[:, 0]
        if not len(unsolved):
            break
        if done == rounds:
            warn_unconverged(len(unsolved), f"a margin is off by {worst.max():.2g}")
            break
        if done % _PATIENCE == _PATIENCE - 1:
            error = float(errors[unsolved].clamp(min=0).sum(1).mean())
            size, mark = min(size * 3 // 2, _LAST_SIZE) if error > mark / 2 else size, error
        count = min(size, len(gram))
        luck = torch.rand(len(gram), generator=generator, device=gram.device)
        for classes in unsolved.split(max(1, entries // count**2)):
            free = (alpha[classes] > 0) & (alpha[classes] < upper[classes])
            rises = gradient[classes] * signs[classes] < 0
            chosen = _working_set(errors[classes], rises, free, count, luck)
            at = classes[:, None], chosen
            hessian = _hessian(gram, chosen, signs[at], ridge[at], bias)
            slope = gradient[at].masked_fill(signs[at] == 0, 1)
            solved = minimise_in_box(hessian, slope, alpha[at], upper[at]) * signs[at].abs()
            change = (solved - alpha[at]) * signs[at]
            alpha[at] = solved
            # A weighted sum of rows that does not gather them first.
            summed = F.embedding_bag(
                chosen, gram, per_sample_weights=change.to(gram.dtype), mode="sum"
            )
            scores[classes] += summed + bias**2 * change.sum(1, keepdim=True)
    return (alpha * signs).T.to(gram.dtype).contiguous()


def _working_set(errors: Tensor, rises: Tensor, free: Tensor, count: int, luck: Tensor) -> Tensor:
    """The worst examples whose scores must rise, the worst that must fall, and some on the margin.

    Those can make room for the others. Chosen by their errors, they would all pull one way.
    """
    urgent = torch.zeros_like(free)
    for side in (rises, ~rises):
        worst = errors.masked_fill(~side, -torch.inf).topk(-(-count // 8), sorted=False)
        urgent |= torch.zeros_like(free).scatter(1, worst.indices, worst.values > 0)
    rank = torch.where(urgent, 4, torch.where(free, 2 + luck, errors.atan()))
    return rank.topk(count, sorted=False).indices.sort().values


def _hessian(gram: Tensor, chosen: Tensor, signs: Tensor, ridge: Tensor, bias: float) -> Tensor:
    block = gram[chosen[:, :, None], chosen[:, None]].double().add_(bias**2)
    block.mul_(signs[:, :, None]).mul_(signs[:, None])
    diagonal = block.diagonal(dim1=1, dim2=2)
    # Rounding leaves a Gram matrix of low rank a little indefinite. This shortens the steps, and
    # does not move the solution.
    rounding = 4 * torch.finfo(gram.dtype).eps * chosen.shape[1] ** 0.5 + 1e-10
    diagonal += ridge + rounding * diagonal + 1e-12 + (signs == 0)
    return block
