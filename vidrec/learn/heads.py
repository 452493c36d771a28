"""Many linear heads trained side by side, as one matrix product."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class HeadGrid(nn.Module):
    """One linear head for each validation fold and each strength of regularisation.

    Vectors are standardised by ``centre`` and ``spread``, ``(D,)``, and the biases start at
    ``prior``, the share of videos with each concept, ``(C,)``.
    """

    centre: Tensor
    spread: Tensor

    def __init__(
        self, folds: int, strengths: int, centre: Tensor, spread: Tensor, prior: Tensor
    ) -> None:
        super().__init__()
        self.register_buffer("centre", centre.clone())
        # A constant dimension must not blow up, and the vector as a whole gets unit length.
        floor = 0.01 * spread.mean() + 1e-8
        self.register_buffer("spread", spread.clamp(min=floor) * len(spread) ** 0.5)
        self.weight = nn.Parameter(centre.new_zeros(folds, strengths, len(prior), len(centre)))
        self.bias = nn.Parameter(torch.logit(prior, 1e-4).repeat(folds, strengths, 1))

    def forward(self, vectors: Tensor) -> Tensor:
        """``(F, D)`` to logits ``(F, folds, strengths, C)``."""
        standard = (vectors - self.centre) / self.spread
        logits = F.linear(standard, self.weight.flatten(0, 2), self.bias.flatten())
        return logits.unflatten(1, self.bias.shape)

    def export(self, strength: int) -> tuple[Tensor, Tensor]:
        """Weights ``(folds, C, D)`` and biases ``(folds, C)`` that apply to raw vectors."""
        weight = self.weight[:, strength].detach() / self.spread
        return weight, self.bias[:, strength].detach() - weight @ self.centre
