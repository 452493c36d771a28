"""From a picture's descriptors to its vector: PCA, coordinates, an encoder and a pyramid."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch import distributed as dist

from vidrec import parts
from vidrec.encoding.encoders import Encoder
from vidrec.encoding.flair import Flair
from vidrec.encoding.pca import PCA
from vidrec.encoding.pyramid import Pyramid
from vidrec.errors import InputError
from vidrec.ops.precision import widened
from vidrec.ops.statistics import pieces


class Encoding(nn.Module):
    """Descriptors of all zeros, which flat places give, are left out at every step.

    Args:
        dim: Of the descriptors.
        encoder: Its settings, as in ``{"part": "fisher", "words": 256}``.
        pca: How many axes to keep at most, or None to use the descriptors as they are.
        pyramid: The levels of a `Pyramid`, which also takes ``surround``.
        coordinates: Appends a descriptor's place in the picture, from -0.5 to 0.5, times this.
    """

    def __init__(
        self,
        dim: int,
        encoder: parts.Spec,
        pca: int | None = 80,
        pyramid: str | Sequence[str] = ("1x1", "1x3"),
        coordinates: float = 0.0,
        surround: float = 0.0,
    ) -> None:
        super().__init__()
        self.pca = PCA(dim, min(pca, dim)) if pca else None
        self.pyramid, self.coordinates = Pyramid(pyramid, surround), coordinates
        if self.pyramid.axes != 2:
            raise InputError(f"pyramid={pyramid}: a picture's levels have two sides, as in 2x2.")
        width = min(pca or dim, dim) + 2 * bool(coordinates)
        self.encoder: Encoder = parts.build("encoder", {**encoder, "dim": width})
        self.dim = len(self.pyramid) * self.encoder.dim

    def draw(
        self, vectors: Tensor, points: Tensor, size: Sequence[int], count: int, seed: int
    ) -> Tensor:
        """Up to ``count`` rows for `fit`, from ``(N, dim)`` of a picture of ``(height, width)``."""
        usable = _present(vectors).nonzero()[:, 0]
        random = torch.Generator().manual_seed(seed % 2**63)
        order = torch.randperm(len(usable), generator=random, device="cpu")
        chosen = usable.index_select(0, order[:count].to(usable.device))
        places = _places(points.index_select(0, chosen), size)
        return torch.cat([vectors.index_select(0, chosen), places], 1)

    @torch.no_grad()
    def fit(self, rows: Tensor, seed: int = 0, distributed: bool = False) -> Self:
        """Fit to the joined results of `draw`.

        With ``distributed``, every process gives all the rows, and they share the work.
        """
        batches = pieces(rows.to(next(self.buffers(), rows).device))
        if distributed and dist.is_initialized():
            batches = batches[dist.get_rank() :: dist.get_world_size()]
        if self.pca is not None:
            self.pca.fit([batch[:, :-2] for batch in batches], distributed)
        projected = [self._project(batch[:, :-2], batch[:, -2:]) for batch in batches]
        self.encoder.fit(projected, seed, distributed)
        return self

    def forward(self, vectors: Tensor, points: Tensor, size: Sequence[int]) -> Tensor:
        """``(B, N, dim)`` at ``(N, 2)`` in pictures of ``(height, width)``, to a vector each."""
        projected, whole = self.project(vectors, points, size), (0, 0, size[1], size[0])
        encoded = self.pyramid.encode(self.encoder, projected, points, whole, _present(vectors))
        return encoded.to(vectors.dtype)

    def flair(
        self, vectors: Tensor, points: Tensor, size: Sequence[int], spread: Tensor | None = None
    ) -> Flair:
        """For the boxes of one picture, with descriptors ``(N, dim)``.

        Each descriptor counts at all the offsets ``(S, 2)`` of ``spread`` from its point, so that
        a box can hold part of one.
        """
        usable = _present(vectors).nonzero()[:, 0]
        projected = self.project(vectors, points, size).index_select(0, usable)
        points = points.index_select(0, usable)
        if spread is not None:
            projected = projected.repeat(len(spread), 1)
            points = (spread[:, None] + points).flatten(0, 1)
        return Flair(self.encoder, projected, points, self.pyramid)

    def project(self, vectors: Tensor, points: Tensor, size: Sequence[int]) -> Tensor:
        """Descriptors as the encoder takes them."""
        return self._project(widened(vectors), _places(points, size))

    def _project(self, vectors: Tensor, places: Tensor) -> Tensor:
        projected = vectors if self.pca is None else self.pca(vectors)
        if not self.coordinates:
            return projected
        coded = self.coordinates * places.expand(*projected.shape[:-1], 2)
        return torch.cat([projected, coded], -1)


def _present(vectors: Tensor) -> Tensor:
    return torch.linalg.vector_norm(vectors.detach(), dim=-1) != 0


def _places(points: Tensor, size: Sequence[int]) -> Tensor:
    return points / points.new_tensor([size[1], size[0]]) - 0.5
