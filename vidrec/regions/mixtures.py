"""Small Gaussian mixtures of colour, with full covariances, many fitted at once."""

import torch
from torch import Tensor

_DRAWN, _STEPS = 2048, 8
_NOISE = 0.015**2  # added to each variance; colours run from 0 to 1


def fit_mixtures(colours: Tensor, weights: Tensor, components: int) -> Tensor:
    """One mixture for each row of ``weights`` ``(M, N)`` over ``colours`` ``(N, 3)``.

    Returns what `log_density` takes, ``(M, 10, components)``. Points are drawn at even steps of
    the cumulative weight, so the fit is repeatable and its cost does not depend on ``N``.
    """
    mass = (weights.double() + 1e-12).cumsum(1)
    steps = (torch.arange(_DRAWN, device=mass.device) + 0.5) / _DRAWN
    points = colours[torch.searchsorted(mass, steps * mass[:, -1:])]
    terms = _terms(points)
    band = points.sum(2).argsort(dim=1, stable=True).argsort(1) * components // _DRAWN
    shares = (band[..., None] == torch.arange(components, device=band.device)).to(points.dtype)
    for _ in range(_STEPS):
        mixtures = _maximise(shares.mT @ terms)
        shares = (terms @ mixtures).softmax(2)
    return mixtures


def log_density(mixture: Tensor, colours: Tensor) -> Tensor:
    """Of ``(..., N, 3)`` under ``(..., 10, components)``, up to a shared constant."""
    return (mixture.mT @ _terms(colours).mT).logsumexp(-2)


def _terms(colours: Tensor) -> Tensor:
    """A Gaussian's logarithm is linear in these."""
    r, g, b = (colours - 0.5).unbind(-1)
    return torch.stack([torch.ones_like(r), r, g, b, r * r, g * g, b * b, r * g, r * b, g * b], -1)


def _maximise(sums: Tensor) -> Tensor:
    counts = sums[..., 0].double() + 1e-6
    moments = sums.double() / counts[..., None]
    mean, (rr, gg, bb, rg, rb, gb) = moments[..., 1:4], moments[..., 4:].unbind(-1)
    second = torch.stack([rr, rg, rb, rg, gg, gb, rb, gb, bb], -1).unflatten(-1, (3, 3))
    noise = _NOISE * torch.eye(3, device=sums.device)
    root = torch.linalg.cholesky_ex(second - mean[..., None] * mean[..., None, :] + noise).L
    precision = torch.cholesky_inverse(root)
    linear = (precision @ mean[..., None])[..., 0]
    log_scale = (counts / _DRAWN).log() - root.diagonal(0, -2, -1).log().sum(-1)
    constant = log_scale - (linear * mean).sum(-1) / 2
    cross = precision[..., 0, 1:], precision[..., 1, 2:]
    quadratic = -torch.cat([precision.diagonal(0, -2, -1) / 2, *cross], -1)
    return torch.cat([constant[..., None], linear, quadratic], -1).mT.to(sums.dtype)
