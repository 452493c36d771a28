"""Principal components, fitted from streamed batches."""

import torch
from torch import Tensor, nn

from vidrec.ops.products import dots
from vidrec.ops.statistics import Batches, Stream


class PCA(nn.Module):
    """Centres ``(..., dim)`` and projects it on the ``components`` axes of most variance."""

    mean: Tensor
    axes: Tensor
    variances: Tensor

    def __init__(self, dim: int, components: int = 80) -> None:
        super().__init__()
        if not 0 < components <= dim:
            raise ValueError(f"components must be from 1 to {dim}, got {components}")
        self.register_buffer("mean", torch.zeros(dim))
        self.register_buffer("axes", torch.eye(components, dim))
        self.register_buffer("variances", torch.ones(components))

    @torch.no_grad()
    def fit(self, batches: Batches, distributed: bool = False) -> "PCA":
        """Two passes over the batches; see `vidrec.ops.statistics.Stream`."""
        stream = Stream(batches, self.mean, distributed)
        count, self.mean = stream.mean(2, "PCA")
        (scatter,) = stream.total(lambda x: [(centred := x - self.mean).T @ centred])
        variances, axes = torch.linalg.eigh(scatter / (count - 1))
        axes = axes.T.flip(0)[: len(self.axes)]
        # An eigenvector's sign is arbitrary, so make its largest entry positive.
        self.axes.copy_(axes * axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign())
        self.variances.copy_(variances.flip(0)[: len(axes)].clamp(min=0))
        return self

    def forward(self, vectors: Tensor) -> Tensor:
        centred = (vectors - self.mean.to(vectors.dtype)).reshape(-1, len(self.mean))
        return dots(centred, self.axes.to(vectors.dtype)).view(*vectors.shape[:-1], len(self.axes))
