"""Late fusion: a weighted average of the scores of several networks."""

from typing import Protocol

from torch import Tensor, nn

from vidrec.learn.calibration import soften
from vidrec.learn.loss import minimise, tag_loss
from vidrec.learn.pooling import Pooling


class Fusion(Protocol):
    def __call__(self, scores: Tensor, lengths: Tensor, weights: Tensor, pool: Pooling) -> Tensor:
        """From packed frame logits ``(F, C, M)`` of ``M`` networks to video logits ``(B, C)``."""


class FrameFusion(nn.Module):
    """Average the networks on each frame, then pool: they must agree on when."""

    def forward(self, scores: Tensor, lengths: Tensor, weights: Tensor, pool: Pooling) -> Tensor:
        return pool(scores @ weights, lengths)


class VideoFusion(nn.Module):
    """Pool each network over time, then average: each may rely on different frames."""

    def forward(self, scores: Tensor, lengths: Tensor, weights: Tensor, pool: Pooling) -> Tensor:
        return pool(scores, lengths) @ weights


def fit_fusion_weights(
    scores: Tensor, lengths: Tensor, targets: Tensor, fuse: Fusion, pool: Pooling
) -> Tensor:
    """Weights ``(M,)``, positive and summing to 1, that minimise the calibrated log loss.

    ``scores`` ``(F, C, M)`` must come from videos that no network was trained on. The fit starts
    from, and is pulled slightly toward, the weights that bring all networks to one spread.
    """
    soft, dtype, scores = soften(targets), scores.dtype, scores.detach().double()
    even = -scores.flatten(0, 1).std(0, correction=0).clamp(min=1e-6).log()

    def objective(point: Tensor) -> Tensor:
        fused = fuse(scores, lengths, (even + point[2:]).softmax(0), pool)
        prior = point[2:].square().sum() / 2 + point[:2].square().sum() / 200
        return tag_loss(point[0].exp() * fused + point[1], soft).sum() + prior

    point = minimise(objective, scores.new_zeros(2 + scores.shape[2]))
    return (even + point[2:]).softmax(0).to(dtype)
