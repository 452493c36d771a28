"""Multiple-instance pooling: from the scores of a video's frames to a score for the video."""

from typing import Protocol

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from vidrec.ops.bags import bag_max, bag_sum, owners


class Pooling(Protocol):
    def __call__(self, scores: Tensor, lengths: Tensor) -> Tensor:
        """Pool logits ``(F, ...)``, packed video after video, to ``(B, ...)``.

        ``lengths``, ``(B,)``, are positive and sum to ``F``.
        """


class MeanPooling(nn.Module):
    """For trimmed clips, where the concept shows throughout."""

    def forward(self, scores: Tensor, lengths: Tensor) -> Tensor:
        total = bag_sum(scores, owners(lengths, len(scores)), len(lengths))
        return total / lengths.view(-1, *[1] * (scores.ndim - 1))


class MaxPooling(nn.Module):
    """One frame is enough, and only that frame is learned from."""

    def forward(self, scores: Tensor, lengths: Tensor) -> Tensor:
        return bag_max(scores, owners(lengths, len(scores)), len(lengths))


class AttentionPooling(nn.Module):
    """Each concept attends to the frames that it scores highest: weights ``softmax(sharpness s)``.

    Sharpness 0 is the mean, and a large one the maximum. As attention and score are one number, a
    frame's score stays meaningful on its own, which segments rely on.
    """

    def __init__(self, sharpness: NonNegativeFloat = 1.0) -> None:
        super().__init__()
        self.sharpness = sharpness

    def forward(self, scores: Tensor, lengths: Tensor) -> Tensor:
        owner, bags = owners(lengths, len(scores)), len(lengths)
        peak = bag_max(scores.detach(), owner, bags)
        attention = torch.exp(self.sharpness * (scores - peak[owner]))
        return bag_sum(attention * scores, owner, bags) / bag_sum(attention, owner, bags)
