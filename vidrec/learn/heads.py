"""Many linear heads trained side by side, as one matrix product."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class HeadGrid(nn.Module):
    """One linear head for each validation fold and each strength of regularisation.

    The biases start at ``prior``, the share of videos with each concept, ``(C,)``.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, folds: int, strengths: int, dim: int, prior: Tensor) -> None:
        super().__init__()
        self.register_buffer("centre", prior.new_zeros(dim))
        self.register_buffer("spread", prior.new_ones(dim))
        self.weight = nn.Parameter(prior.new_zeros(folds, strengths, len(prior), dim))
        self.bias = nn.Parameter(torch.logit(prior, 1e-4).repeat(folds, strengths, 1))

    def standardise(self, centre: Tensor, spread: Tensor) -> None:
        """Read vectors of this mean and deviation, ``(D,)``, as centred and of unit length."""
        floor = 0.01 * spread.mean() + 1e-8  # a constant dimension must not blow up
        self.centre.copy_(centre)
        self.spread.copy_(spread.clamp(min=floor) * len(centre) ** 0.5)

    def forward(self, vectors: Tensor) -> Tensor:
        """``(F, D)`` to logits ``(F, folds, strengths, C)``."""
        standard = (vectors - self.centre) / self.spread
        logits = F.linear(standard, self.weight.flatten(0, 2), self.bias.flatten())
        return logits.unflatten(1, self.bias.shape)

    def export(self, strength: int) -> tuple[Tensor, Tensor]:
        """Weights ``(folds, C, D)`` and biases ``(folds, C)`` that apply to raw vectors."""
        weight = self.weight[:, strength].detach() / self.spread
        return weight, self.bias[:, strength].detach() - weight @ self.centre
