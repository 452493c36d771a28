"""How well videos are ranked and named. Targets are 1, 0, or -1 to ignore."""

import torch
from torch import Tensor
from torchmetrics.functional.classification import binary_precision_recall_curve


def precision_recall(scores: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """One concept's precision and recall at each distinct score, by falling recall."""
    # Ranks in [0, 1], since torchmetrics would put other scores through a saturating sigmoid.
    ranks = torch.searchsorted(scores.sort().values, scores.contiguous()).double() / len(scores)
    with scores.device:
        precision, recall, _ = binary_precision_recall_curve(ranks, targets.long(), ignore_index=-1)
    return precision, recall


def average_precision(scores: Tensor, targets: Tensor) -> Tensor:
    """AP without interpolation, ``(N, C)`` to ``(C,)``. NaN for a concept with no positive."""
    if scores.ndim != 2 or scores.shape != targets.shape:
        raise ValueError(f"need scores and targets (N, C), got {scores.shape}, {targets.shape}")
    result = scores.new_full(scores.shape[1:], torch.nan, dtype=torch.float64)
    for concept in (targets == 1).any(0).nonzero()[:, 0].tolist():
        precision, recall = precision_recall(scores[:, concept], targets[:, concept])
        result[concept] = -(recall.double().diff() * precision[:-1]).sum()
    return result


def single_labels(scores: Tensor, targets: Tensor, detected: Tensor) -> tuple[Tensor, Tensor]:
    """The true and the predicted label of videos that have at most one; ``C`` stands for none.

    The prediction is the best-scoring concept. If some videos have no label, it is the best of
    those that are ``detected``, ``(N, C)``, and may be none.
    """
    none, tagged = scores.shape[1], (targets == 1).any(1)
    allowed = detected | tagged.all()
    best = scores.masked_fill(~allowed, -torch.inf).argmax(1)
    return torch.where(tagged, targets.argmax(1), none), torch.where(allowed.any(1), best, none)


def accuracy(scores: Tensor, targets: Tensor, detected: Tensor) -> Tensor:
    truth, predicted = single_labels(scores, targets, detected)
    return (truth == predicted).double().mean()
