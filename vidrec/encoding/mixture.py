"""A mixture of Gaussians with diagonal covariances, fitted from streamed batches."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vidrec.encoding.kmeans import KMeans
from vidrec.ops.products import dots
from vidrec.ops.statistics import Batches, Stream

_KMEANS_ITERATIONS = 5
_FLOOR = 1e-4  # of the data's variance
_LEAST_MEMBERS = 2
_NEGLIGIBLE = 1e-20  # smaller posteriors would become denormal, which is slow


class GaussianMixture(nn.Module):
    """Maps ``(N, dim)`` to posteriors ``(N, components)``.

    Attributes:
        likelihoods: The mean log-likelihood before each step of the last fit.
    """

    weights: Tensor
    means: Tensor
    variances: Tensor

    def __init__(self, dim: int, components: int = 256) -> None:
        super().__init__()
        self.register_buffer("weights", torch.full((components,), 1 / components))
        self.register_buffer("means", torch.zeros(components, dim))
        self.register_buffer("variances", torch.ones(components, dim))
        self.likelihoods: list[float] = []

    @property
    def centre(self) -> Tensor:
        """Sums are taken around it, so that data far from the origin keeps its variance."""
        return (self.weights.double() @ self.means.double()).to(self.means.dtype)

    @torch.no_grad()
    def fit(
        self,
        batches: Batches,
        seed: int = 0,
        distributed: bool = False,
        iterations: int = 30,
        tolerance: float = 1e-2,
    ) -> "GaussianMixture":
        """EM from k-means, until a row's log-likelihood gains less than ``tolerance`` in a step.

        Variances have a floor, and a component that loses its members takes half of the heaviest.
        For the batches see `vidrec.ops.statistics.Stream`.
        """
        stream = Stream(batches, self.means, distributed)
        with torch.device(self.means.device):
            kmeans = KMeans(*self.means.shape[::-1]).to(self.means.dtype)
        kmeans.fit(batches, seed, distributed, _KMEANS_ITERATIONS)
        self.means = kmeans.centres.clone()
        counts, first, second = stream.total(kmeans.residual_sums)
        shift = self.means.double() - (counts @ self.means.double() + first.sum(0)) / counts.sum()
        spread = (second + 2 * shift * first + counts[:, None] * shift**2).sum(0) / counts.sum()
        floor = _FLOOR * (spread + spread.mean() / 100) + 1e-10
        self._update(counts, first, second, kmeans.centres, floor)
        self.likelihoods = []
        for _ in range(iterations):
            centre = self.centre
            likelihood, sums = stream.total(self._expectation())
            counts, first, second = split_moments(sums)
            before = self.likelihoods[-1] if self.likelihoods else -math.inf
            self.likelihoods.append(float(likelihood / counts.sum()))
            self._update(counts, first, second, centre, floor)
            if abs(self.likelihoods[-1] - before) < tolerance:
                break
        return self

    def forward(self, vectors: Tensor) -> Tensor:
        return dots(self.powers(vectors), self.coefficients(vectors.dtype)).softmax(1)

    def log_likelihood(self, vectors: Tensor) -> Tensor:
        return dots(self.powers(vectors), self.coefficients(vectors.dtype)).logsumexp(1)

    def powers(self, vectors: Tensor, centre: Tensor | None = None) -> Tensor:
        """``x``, ``x²`` and 1 around the `centre`. Densities and moments are linear in them."""
        centred = vectors - (self.centre if centre is None else centre).to(vectors.dtype)
        return torch.cat([centred, centred.square(), torch.ones_like(centred[:, :1])], 1)

    def coefficients(self, dtype: torch.dtype) -> Tensor:
        """Of the `powers` in each component's weighted log-density."""
        means, variances = self.means.double() - self.centre.double(), self.variances.double()
        spread = ((2 * math.pi * variances).log() + means.square() / variances).sum(1)
        constant = self.weights.double().log() - spread / 2
        return torch.cat([means / variances, -0.5 / variances, constant[:, None]], 1).to(dtype)

    def _expectation(self) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
        centre, coefficients = self.centre, self.coefficients(self.means.dtype)

        def sums(vectors: Tensor) -> tuple[Tensor, Tensor]:
            powers = self.powers(vectors, centre)
            joint = dots(powers, coefficients)
            posteriors = F.threshold(joint.softmax(1), _NEGLIGIBLE, 0, inplace=True)
            likelihoods = joint.amax(1) - posteriors.amax(1).log()
            return likelihoods.sum(dtype=torch.float64), posteriors.T @ powers

        return sums

    def _update(
        self, counts: Tensor, first: Tensor, second: Tensor, around: Tensor, floor: Tensor
    ) -> None:
        counts = counts.clamp(min=1e-6)
        offsets = first / counts[:, None]
        means, variances = around + offsets, (second / counts[:, None] - offsets**2).maximum(floor)
        members = counts.tolist()
        for starved in (k for k, count in enumerate(members) if count < _LEAST_MEMBERS):
            heaviest = max(range(len(members)), key=members.__getitem__)
            if members[heaviest] < 2 * _LEAST_MEMBERS:
                break
            members[starved] = members[heaviest] = members[heaviest] / 2
            apart = variances[heaviest].sqrt() / 10
            means[starved], variances[starved] = means[heaviest] + apart, variances[heaviest]
            means[heaviest] -= apart
        self.weights.copy_(counts.new_tensor(members) / sum(members))
        self.means.copy_(means)
        self.variances.copy_(variances)


def split_moments(sums: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Sums of `GaussianMixture.powers` as the moments of order 0, 1 and 2."""
    first, second = sums[..., :-1].chunk(2, -1)
    return sums[..., -1], first, second
