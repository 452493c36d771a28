"""Platt scaling, shared between concepts so that a few validation videos are enough."""

import torch
from torch import Tensor, nn

from vidrec.learn.loss import minimise, tag_loss

_OFFSET_SPREAD = 0.5  # prior deviation of a concept's offset from the shared one, in logits


class Calibration(nn.Module):
    """``slope * score + offset[concept]`` is the logit of the concept's probability."""

    slope: Tensor
    offset: Tensor

    def __init__(self, concepts: int) -> None:
        super().__init__()
        self.register_buffer("slope", torch.ones(()))
        self.register_buffer("offset", torch.zeros(concepts))

    def forward(self, scores: Tensor) -> Tensor:
        return self.slope * scores + self.offset

    def fit(self, scores: Tensor, targets: Tensor) -> None:
        """Fit to held-out ``scores`` and ``targets`` (1, 0, or -1 to ignore), both ``(N, C)``."""
        scores, soft = scores.detach().double(), soften(targets)

        def objective(point: Tensor) -> Tensor:
            logits = point[0].exp() * scores + point[1] + point[2:]
            prior = (point[2:] / _OFFSET_SPREAD).square().sum() / 2 + point[:2].square().sum() / 200
            return tag_loss(logits, soft).sum() + prior

        point = minimise(objective, scores.new_zeros(2 + scores.shape[1]))
        self.slope.copy_(point[0].exp())
        self.offset.copy_(point[1] + point[2:])


def best_calibrated(scores: Tensor, targets: Tensor) -> int:
    """Which of the held-out ``scores`` ``(N, S, C)`` have the least log loss once calibrated."""
    losses = []
    for candidate in scores.unbind(1):
        with scores.device:
            calibration = Calibration(scores.shape[2])
        calibration.fit(candidate, targets)
        losses.append(tag_loss(calibration(candidate), targets).sum())
    return int(torch.stack(losses).argmin())


def soften(targets: Tensor) -> Tensor:
    """Platt's targets: n examples justify a probability of (n + 1) / (n + 2), and no more."""
    positives, negatives = (targets == 1).sum().double(), (targets == 0).sum().double()
    soft = torch.where(targets == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    return torch.where(targets < 0, -1, soft)
