"""How large and how slender each class's boxes are, against proposals in general."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_BORROWED = 3  # boxes' worth of all classes' shapes that each class gets
_LEAST_VARIANCE = 0.1  # of a side's logarithm, so that a few alike boxes rule out little
_STRONGEST = 4.0


class ShapePrior(nn.Module):
    """Boxes ``(N, 4)`` to the log odds ``(N, C)`` that their shapes give.

    Small proposals are many and their scores noisy, so without it they top every ranking.
    """

    means: Tensor
    covariances: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(classes + 1, 2))  # the last is the proposals'
        self.register_buffer("covariances", torch.eye(2).repeat(classes + 1, 1, 1))

    def forward(self, boxes: Tensor, size: Sequence[int]) -> Tensor:
        offsets = _shapes(boxes, size) - self.means[:, None]
        whitening = torch.linalg.inv_ex(self.covariances).inverse
        distances = (offsets @ whitening * offsets).sum(2)
        densities = -(distances + self.covariances.logdet()[:, None]) / 2
        return (densities[:-1] - densities[-1]).T.clamp(-_STRONGEST, _STRONGEST)

    def moments(
        self, objects: Tensor, labels: Tensor, proposals: Tensor, size: Sequence[int]
    ) -> Tensor:
        """Of one picture. `fit` takes their sum."""
        shapes = _shapes(torch.cat([objects, proposals]), size).double()
        terms = torch.cat([shapes, torch.ones_like(shapes[:, :1])], 1)
        owners = torch.cat([labels, labels.new_full((len(proposals),), len(self.means) - 1)])
        sums = terms.new_zeros(len(self.means), 3, 3)
        return sums.index_add_(0, owners, terms[:, None] * terms[..., None])

    def fit(self, moments: Tensor) -> None:
        objects = moments[:-1].sum(0)
        moments = moments + _BORROWED * objects / objects[2, 2].clamp(min=1)
        moments = moments / moments[:, 2:, 2:].clamp(min=1)
        means = moments[:, 2, :2]
        floor = _LEAST_VARIANCE * torch.eye(2, device=means.device)
        self.means.copy_(means)
        self.covariances.copy_(moments[:, :2, :2] - means[:, None] * means[..., None] + floor)


def _shapes(boxes: Tensor, size: Sequence[int]) -> Tensor:
    return ((boxes[:, 2:] - boxes[:, :2]).clamp(min=1) / (size[0] * size[1]) ** 0.5).log()
