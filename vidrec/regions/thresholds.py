"""The thresholds of `find_segments`, chosen from tags alone."""

import torch
from torch import Tensor

from vidrec.ops.bags import bag_max, owners

_BETA = 0.5  # precision counts for more than recall
_SLIPS = 0.05  # the share of the untagged videos that may have been left so by mistake
_LEEWAY = 1.0  # logits between a concept's threshold and the shared one


def choose_thresholds(
    curves: Tensor, lengths: Tensor, targets: Tensor, false_alarms: float = 0.02
) -> tuple[Tensor, Tensor]:
    """Thresholds ``(enter, extend)``, each ``(C,)``, from validation videos.

    ``enter`` maximises F0.5 of "the video has a segment" against its tag. As a concept may have
    few examples, its own best is kept near the best for all concepts together. All are then raised
    until at most ``false_alarms`` of the videos without any tag have a segment. So that a
    forgotten tag cannot silence the detector, a few such videos that score far too high are not
    counted, and no threshold is raised past its concept's usual peak.

    A smoothed step crosses its true edge at half its height. So ``extend`` lies half way from the
    usual score without the concept up to a modest peak: one between ``enter`` and the usual peak.

    Args:
        curves: Smoothed, calibrated logits ``(F, C)``, packed video after video.
        lengths: Frames of each video, ``(N,)``.
        targets: 1, 0, or -1 to ignore, ``(N, C)``.
    """
    owner = owners(lengths, len(curves))
    peaks = bag_max(curves, owner, len(lengths))
    shared = _best_threshold(peaks.reshape(-1, 1), targets.reshape(-1, 1)).nan_to_num(0)
    own = (_best_threshold(peaks, targets) - shared).nan_to_num(0)
    enter = shared + own.clamp(-_LEEWAY, _LEEWAY)

    empty = (targets == 0).all(1)
    excess = (peaks - enter).amax(1).masked_fill(~empty, -torch.inf).sort(descending=True).values
    slips = (excess > _LEEWAY).sum().minimum((_SLIPS * empty.sum()).long().clamp(min=2))
    allowed = ((false_alarms * empty.sum()).long() + slips).clamp(max=len(excess) - 1)
    present = peaks.masked_fill(targets != 1, torch.nan).nanmedian(0).values
    raised = enter + (excess.gather(0, allowed[None]) + 1e-3).clamp(min=0)
    enter = torch.fmin(raised, present.maximum(enter))

    absent = curves.masked_fill(targets[owner] != 0, torch.nan).nanmedian(0).values
    return enter, torch.fmin((absent + (enter + present) / 2) / 2, enter)


def _best_threshold(peaks: Tensor, targets: Tensor) -> Tensor:
    """For each column, the middle of the best gap; NaN without examples on both sides."""
    ranked, order = peaks.masked_fill(targets < 0, -torch.inf).sort(0, descending=True)
    hits = (targets == 1).gather(0, order).cumsum(0)
    returned = torch.arange(1, len(peaks) + 1, device=peaks.device)[:, None]
    below = torch.cat([ranked[1:], torch.full_like(ranked[:1], -torch.inf)])
    quality = (hits / (returned + _BETA**2 * hits[-1])).masked_fill(ranked == below, -1)
    best = quality.argmax(0, keepdim=True)
    lowest, highest_left_out = ranked.gather(0, best)[0], below.gather(0, best)[0]
    middle = torch.where(highest_left_out.isfinite(), (lowest + highest_left_out) / 2, lowest)
    return torch.where((hits[-1] > 0) & (targets == 0).any(0), middle, torch.nan)
