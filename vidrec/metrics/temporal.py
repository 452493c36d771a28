"""Average precision of segments in time."""

import torch
from torch import Tensor


def temporal_average_precision(
    found: Tensor, scores: Tensor, truth: Tensor, overlap: float = 0.5
) -> Tensor:
    """AP of one concept's segments, without interpolation. NaN if there is no true segment.

    By falling score, a segment is matched to the true one of its video that it overlaps most. It
    is a hit if their intersection over union reaches ``overlap`` and that one is still free.

    Args:
        found: Rows of ``(video, start, end)``, ``(N, 3)``.
        scores: ``(N,)``.
        truth: Rows of ``(video, start, end)``, ``(G, 3)``.
    """
    if not len(truth) or not len(found):
        return found.new_full((), 0 if len(truth) else torch.nan)
    found = found[scores.argsort(descending=True, stable=True)]
    best = [_overlaps(rows, truth).max(1) for rows in found.split(2**22 // len(truth) + 1)]
    iou, match = torch.cat([b.values for b in best]), torch.cat([b.indices for b in best])
    rank = torch.arange(len(found), device=found.device)
    claim = torch.where(iou >= overlap, rank, len(found))
    first_claim = claim.new_full((len(truth),), len(found)).scatter_reduce(0, match, claim, "amin")
    hit = (first_claim[match] == rank).to(found.dtype)
    return (hit * hit.cumsum(0) / (rank + 1)).sum() / len(truth)


def _overlaps(found: Tensor, truth: Tensor) -> Tensor:
    (video, start, end), (true_video, true_start, true_end) = found.T[:, :, None], truth.T
    shared = (end.minimum(true_end) - start.maximum(true_start)).clamp(min=0)
    union = end - start + true_end - true_start - shared
    return (video == true_video) * shared / union.clamp(min=1e-12)
