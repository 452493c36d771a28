"""Bag of words, VLAD and Fisher vectors: sums over descriptors for each word, then normalised."""

import math
from typing import Annotated, NamedTuple, Self

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from vidrec.encoding.kmeans import KMeans
from vidrec.encoding.mixture import GaussianMixture, split_moments
from vidrec.ops.compiling import fused
from vidrec.ops.norms import Norm, signed_power, unit
from vidrec.ops.precision import unmixed, widened
from vidrec.ops.products import dots
from vidrec.ops.statistics import Batches, pieces

Power = Annotated[float, Field(gt=0, le=1)]


class Members(NamedTuple):
    """Which descriptors add to which words."""

    rows: Tensor
    words: Tensor
    shares: Tensor

    def take(self, places: Tensor) -> "Members":
        return Members(*(column.index_select(0, places) for column in self))


class Encoder(nn.Module):
    """Descriptors ``(..., N, D)`` to vectors ``(..., dim)``. No descriptors give zeros.

    A subclass says which words a descriptor belongs to, and what it adds to each. That is all that
    pyramids and `Flair` need.

    Args:
        channels: Numbers for each word.
        power: Each entry becomes ``sign(f) |f|^power``.
        norm: Of the whole vector. None leaves the mean over the descriptors.
        intra: First give each word's entries unit length.
    """

    blocks = 1  # the vector lists every word's first block, then every word's second

    def __init__(
        self, words: int, channels: int, power: float, norm: Norm | None, intra: bool = False
    ) -> None:
        super().__init__()
        self.words, self.channels, self.dim = words, channels, words * channels
        self.power, self.norm, self.intra = power, norm, intra

    def fit(self, batches: Batches, seed: int = 0, distributed: bool = False) -> Self:
        """Learn the words; for the batches see `vidrec.ops.statistics.Stream`."""
        return self

    def members(self, vectors: Tensor) -> Members:
        raise NotImplementedError

    def terms(self, vectors: Tensor, members: Members) -> Tensor:
        """What each member adds to its word, ``(M, channels)``."""
        raise NotImplementedError

    def sums(self, vectors: Tensor, present: Tensor) -> Tensor:
        """``(words, channels)``, of the rows of ``(N, D)`` that are ``present``.

        Sums of several batches add up, and `finish` makes the vector.
        """
        members = self.members(vectors)
        members = members._replace(shares=members.shares * present.index_select(0, members.rows))
        sums = vectors.new_zeros(self.words, self.channels)
        return sums.index_add(0, members.words, self.terms(vectors, members))

    def finish(self, sums: Tensor, counts: Tensor) -> Tensor:
        """From ``(..., words, channels)``, summed over ``counts`` descriptors, to vectors."""
        means = sums / counts.clamp(min=1)[..., None, None]
        by_word = damped(means, self.power, self.intra).unflatten(-1, (self.blocks, -1))
        vectors = by_word.transpose(-2, -3).flatten(-3)
        return unit(vectors, self.norm) if self.norm else vectors

    def forward(self, vectors: Tensor, present: Tensor | None = None) -> Tensor:
        if present is None:
            present = vectors.new_ones(vectors.shape[:-1], dtype=torch.bool)
        if vectors.ndim > 2:
            rows = [self(*each) for each in zip(vectors, present, strict=True)]
            return torch.stack(rows) if rows else vectors.new_zeros(*vectors.shape[:-2], self.dim)
        with unmixed(vectors.device):
            sums = self.sums(widened(vectors), present)
        return self.finish(sums, present.sum()).to(vectors.dtype)


def damped(sums: Tensor, power: float, intra: bool) -> Tensor:
    """The part of the normalisation that each word does alone."""
    values = signed_power(sums, power)
    return unit(values) if intra else values


class Average(Encoder):
    """The mean descriptor, which is all that a network's feature maps need."""

    def __init__(self, dim: int, power: Power = 1, norm: Norm | None = "l2") -> None:
        super().__init__(1, dim, power, norm)

    def members(self, vectors: Tensor) -> Members:
        return _alone(vectors, vectors.new_zeros(len(vectors), dtype=torch.int64))

    def terms(self, vectors: Tensor, members: Members) -> Tensor:
        return vectors.index_select(0, members.rows) * members.shares[:, None]


class _Nearest(Encoder):
    codebook: KMeans

    def fit(self, batches: Batches, seed: int = 0, distributed: bool = False) -> Self:
        self.codebook.fit(batches, seed, distributed)
        return self

    def members(self, vectors: Tensor) -> Members:
        return _alone(vectors, self.codebook(vectors))


class BagOfWords(_Nearest):
    """How many descriptors lie nearest each k-means centre."""

    def __init__(
        self, dim: int, words: PositiveInt = 4000, power: Power = 1, norm: Norm | None = "l1"
    ) -> None:
        super().__init__(words, 1, power, norm)
        self.codebook = KMeans(dim, words)

    def terms(self, vectors: Tensor, members: Members) -> Tensor:
        return members.shares[:, None]


class Vlad(_Nearest):
    """For each k-means centre, the summed offsets of the descriptors nearest it."""

    def __init__(
        self,
        dim: int,
        words: PositiveInt = 256,
        power: Power = 0.5,
        norm: Norm | None = "l2",
        intra: bool = False,
    ) -> None:
        super().__init__(words, dim, power, norm, intra)
        self.codebook = KMeans(dim, words)

    def terms(self, vectors: Tensor, members: Members) -> Tensor:
        centres = self.codebook.centres.index_select(0, members.words).to(vectors.dtype)
        return (vectors.index_select(0, members.rows) - centres) * members.shares[:, None]


class Fisher(Encoder):
    """The gradients for a Gaussian mixture's means, then for its deviations, as VLFeat has them.

    Args:
        threshold: Posteriors up to this count as 0, which keeps FLAIR's integral images small.
    """

    blocks = 2

    def __init__(
        self,
        dim: int,
        words: PositiveInt = 256,
        power: Power = 0.5,
        norm: Norm | None = "l2",
        threshold: Annotated[float, Field(ge=0, lt=1)] = 1e-4,
    ) -> None:
        super().__init__(words, 2 * dim, power, norm)
        self.mixture, self.threshold = GaussianMixture(dim, words), threshold

    def fit(self, batches: Batches, seed: int = 0, distributed: bool = False) -> Self:
        self.mixture.fit(batches, seed, distributed)
        return self

    def members(self, vectors: Tensor) -> Members:
        centre, coefficients = self.mixture.centre, self.mixture.coefficients(vectors.dtype)
        found, first = [], 0
        for piece in pieces(vectors):
            posteriors = dots(self.mixture.powers(piece, centre), coefficients).softmax(1)
            places = (posteriors.flatten() > self.threshold).nonzero()[:, 0]
            found.append((places + first * self.words, posteriors.take(places)))
            first += len(piece)
        places, shares = map(torch.cat, zip(*found, strict=True))
        return Members(places // self.words, places % self.words, shares)

    def terms(self, vectors: Tensor, members: Members) -> Tensor:
        mixture, dtype = self.mixture, vectors.dtype
        weights = members.shares * mixture.weights.to(dtype).rsqrt().index_select(0, members.words)
        means, scales = mixture.means.to(dtype), mixture.variances.to(dtype).rsqrt()
        return _gradients(vectors, members.rows, members.words, weights, means, scales)

    def sums(self, vectors: Tensor, present: Tensor) -> Tensor:
        """The sum of the `terms`, from moments, which matrix products give several times faster."""
        mixture, dtype = self.mixture, vectors.dtype
        centre, coefficients = mixture.centre, mixture.coefficients(dtype)
        moments = torch.zeros_like(coefficients, dtype=torch.float64)
        for piece, counts in zip(pieces(vectors), pieces(present), strict=True):
            powers = mixture.powers(piece, centre)
            posteriors = F.threshold(dots(powers, coefficients).softmax(1), self.threshold, 0)
            moments = moments + posteriors.T @ (powers * counts[:, None])
        mass, first, second = split_moments(moments)
        means, variances = mixture.means.double() - centre.double(), mixture.variances.double()
        offsets = first - mass[:, None] * means
        squares = second - means * (first + offsets)
        both = offsets * variances.rsqrt(), (squares / variances - mass[:, None]) / math.sqrt(2)
        return (torch.cat(both, 1) * mixture.weights.double().rsqrt()[:, None]).to(dtype)


@fused
def _gradients(
    vectors: Tensor, rows: Tensor, words: Tensor, weights: Tensor, means: Tensor, scales: Tensor
) -> Tensor:
    z = (vectors.index_select(0, rows) - means.index_select(0, words)) * scales.index_select(
        0, words
    )
    return torch.cat([z * weights[:, None], (z * z - 1) * (weights * 0.5**0.5)[:, None]], 1)


def _alone(vectors: Tensor, words: Tensor) -> Members:
    rows = torch.arange(len(vectors), device=vectors.device)
    return Members(rows, words, vectors.new_ones(len(vectors)))
