"""k-means, fitted from streamed batches."""

import torch
from torch import Tensor, nn

from vidrec.ops.products import dots
from vidrec.ops.statistics import Batches, Stream, pieces

_SAMPLE = 16  # rows for each cluster, from which the first centres are drawn


class KMeans(nn.Module):
    """Maps ``(N, dim)`` to the numbers of their nearest ``centres``."""

    centres: Tensor

    def __init__(self, dim: int, clusters: int) -> None:
        super().__init__()
        self.register_buffer("centres", torch.zeros(clusters, dim))

    @torch.no_grad()
    def fit(
        self,
        batches: Batches,
        seed: int = 0,
        distributed: bool = False,
        iterations: int = 20,
        tolerance: float = 1e-3,
    ) -> "KMeans":
        """Lloyd's algorithm from k-means++, until the error falls by less than ``tolerance`` of it.

        An empty cluster moves to a far point. For the batches see `vidrec.ops.statistics.Stream`.
        """
        stream, clusters = Stream(batches, self.centres, distributed), len(self.centres)
        _, mean = stream.mean(clusters, f"A codebook of {clusters} words")
        sample = stream.sample(max(_SAMPLE * clusters, 1024), seed)
        self.centres = _spread_out(sample - mean, clusters, seed) + mean
        before = torch.inf
        for _ in range(iterations):
            counts, offsets, squares = stream.total(self.residual_sums)
            self.centres += (offsets / counts.clamp(min=1)[:, None]).to(self.centres.dtype)
            empty, error = (counts == 0).nonzero()[:, 0], float(squares.sum())
            if len(empty):
                distances = (sample - self.centres.index_select(0, self(sample))).norm(dim=1)
                farthest = distances.topk(len(empty)).indices
                self.centres.index_copy_(0, empty, sample.index_select(0, farthest))
            elif before - error <= tolerance * error:
                break
            before = error
        return self

    def forward(self, vectors: Tensor) -> Tensor:
        centres = self.centres.to(vectors.dtype)
        middle = centres.mean(0)  # far from the origin, products would round the distances away
        centres = centres - middle
        bias = -centres.square().sum(1) / 2
        nearness = (dots(x - middle, centres, bias) for x in pieces(vectors.detach()))
        return torch.cat([each.max(1).indices for each in nearness])

    def residual_sums(self, vectors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each cluster: its members' number, and the sums of their offsets and of squares."""
        nearest = self(vectors)
        offsets = vectors - self.centres.index_select(0, nearest)
        terms = torch.cat([torch.ones_like(offsets[:, :1]), offsets, offsets.square()], 1)
        sums = terms.new_zeros(len(self.centres), terms.shape[1]).index_add_(0, nearest, terms)
        return sums[:, 0], *sums[:, 1:].chunk(2, 1)  # type: ignore[return-value]


def _spread_out(sample: Tensor, clusters: int, seed: int) -> Tensor:
    """k-means++: each centre is drawn by its squared distance from those before it."""
    random = torch.Generator().manual_seed(seed)
    draws = torch.rand(clusters, 1, generator=random, dtype=torch.float64, device="cpu")
    squares = sample.square().sum(1)
    centres, distances = [sample[:1]], torch.full_like(squares, torch.inf)
    for draw in draws[1:].to(sample.device):
        latest = centres[-1][0]
        to_latest = torch.addmv(squares + latest.square().sum(), sample, latest, alpha=-2)
        distances = distances.minimum(to_latest.clamp(min=0))
        mass = distances.cumsum(0, dtype=torch.float64)
        place = torch.searchsorted(mass, draw * mass[-1]).clamp(max=len(sample) - 1)
        centres.append(sample.index_select(0, place))
    return torch.cat(centres)
