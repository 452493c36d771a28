"""Average precision of segments in time."""

import torch
from torch import Tensor

_PAIRS = 1 << 21  # compared at once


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
    truth = truth[truth[:, 0].argsort(stable=True)]
    videos, wanted = truth[:, 0].contiguous(), found[:, 0].contiguous()
    first = torch.searchsorted(videos, wanted).clamp(max=len(truth) - 1)
    most = int((torch.searchsorted(videos, wanted, right=True) - first).max().clamp(min=1))
    steps, rows = torch.arange(most, device=found.device), _PAIRS // most + 1
    best = [
        _overlaps(segments, truth[(start[:, None] + steps).clamp(max=len(truth) - 1)]).max(1)
        for segments, start in zip(found.split(rows), first.split(rows), strict=True)
    ]
    iou, match = torch.cat([b.values for b in best]), first + torch.cat([b.indices for b in best])
    rank = torch.arange(len(found), device=found.device)
    claim = torch.where(iou >= overlap, rank, len(found))
    first_claim = claim.new_full((len(truth),), len(found)).scatter_reduce(0, match, claim, "amin")
    hit = (first_claim[match] == rank).to(found.dtype)
    return (hit * hit.cumsum(0) / (rank + 1)).sum() / len(truth)


def _overlaps(found: Tensor, truth: Tensor) -> Tensor:
    (video, start, end), (true_video, true_start, true_end) = found.T[:, :, None], truth.unbind(2)
    shared = (end.minimum(true_end) - start.maximum(true_start)).clamp(min=0)
    union = end - start + true_end - true_start - shared
    return (video == true_video) * shared / union.clamp(min=1e-12)
