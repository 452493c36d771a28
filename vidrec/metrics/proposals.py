"""How well proposals cover the true boxes (Uijlings et al. 2013)."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.metrics.matching import box_overlap, class_sums


def best_overlaps(proposals: Tensor, truth: Tensor, within: Sequence[int] | None = None) -> Tensor:
    """The highest overlap of each true box ``(G, 4)`` with one picture's proposals ``(N, 4)``.

    The result is ``(G,)``. With ``within`` it is ``(G, len(within))``: among so many first ones.
    """
    if proposals.shape[1:] != (4,) or truth.shape[1:] != (4,):
        raise ValueError(f"need boxes (N, 4) and (G, 4), got {proposals.shape}, {truth.shape}")
    so_far = F.pad(box_overlap(truth[:, None], proposals), (1, 0)).cummax(1).values
    if within is None:
        return so_far[:, -1]
    return torch.stack([so_far[:, min(count, len(proposals))] for count in within], 1)


def average_best_overlap(overlaps: Tensor, labels: Tensor, classes: int) -> Tensor:
    """ABO: each class's mean of `best_overlaps` ``(G,)``. NaN for a class with no box."""
    counts = class_sums(torch.ones_like(overlaps), labels, classes)
    return class_sums(overlaps, labels, classes) / counts


def mabo(overlaps: Tensor, labels: Tensor) -> Tensor:
    """The mean ABO of the classes that have a box. ``labels`` are ``int64`` ``(G,)``."""
    names, labels = labels.unique(return_inverse=True)
    return average_best_overlap(overlaps, labels, len(names)).mean()


def proposal_recall(overlaps: Tensor, least: float = 0.5) -> Tensor:
    """The share of true boxes whose `best_overlaps`, ``(G, ...)``, reach ``least``."""
    return (overlaps >= least).double().mean(0)
