"""The loss on tags, and the minimiser of the small fits that follow training."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F


def tag_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy of each sigmoid. Targets are in [0, 1], or -1 to be ignored."""
    targets = targets.to(logits.dtype).expand_as(logits)
    loss = F.binary_cross_entropy_with_logits(logits, targets.clamp(min=0), reduction="none")
    return loss * (targets >= 0)


@torch.enable_grad()
def minimise(objective: Callable[[Tensor], Tensor], start: Tensor) -> Tensor:
    """The minimum of a smooth function of a few numbers."""
    point = start.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([point], max_iter=200, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimizer.zero_grad()
        value = objective(point)
        value.backward()
        return value

    optimizer.step(closure)
    return point.detach()
