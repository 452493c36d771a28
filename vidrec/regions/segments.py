"""From scores of sampled frames to segments that end at cuts."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.ops.bags import bag_max


class Timeline(NamedTuple):
    """When a video was sampled, and where its shots change, in seconds."""

    times: Tensor  # (T,) rising
    cuts: Tensor  # (K,) rising: the first moment of each shot but the first
    duration: float

    def shots(self) -> Tensor:
        """The shot of each sample."""
        return torch.searchsorted(self.cuts, self.times, right=True)

    def cells(self) -> tuple[Tensor, Tensor]:
        """The span that each sample stands for: half way to the next one, or to the shot's edge."""
        shot = self.shots()
        edges = F.pad(F.pad(self.cuts, (1, 0)), (0, 1), value=self.duration)
        middles, same = (self.times[1:] + self.times[:-1]) / 2, shot[1:] == shot[:-1]
        starts, ends = edges[shot], edges[shot + 1]
        starts[1:] = torch.where(same, middles, starts[1:])
        ends[:-1] = torch.where(same, middles, ends[:-1])
        return starts, ends


class Segments(NamedTuple):
    start: Tensor  # (S,) seconds
    end: Tensor
    concept: Tensor
    score: Tensor  # the highest smoothed score inside
    peak: Tensor  # the sample that has it


def smooth(scores: Tensor, shots: Tensor) -> Tensor:
    """Filter ``(T, C)`` with [1 2 1] / 4 along time, never across a cut."""
    step = (scores[1:] - scores[:-1]) * (shots[1:] == shots[:-1])[:, None] / 4
    return scores + F.pad(step, (0, 0, 0, 1)) - F.pad(step, (0, 0, 1, 0))


def find_segments(scores: Tensor, timeline: Timeline, enter: Tensor, extend: Tensor) -> Segments:
    """Runs of samples within a shot that stay at ``extend`` or above, and reach ``enter``.

    Args:
        scores: ``(T, C)``, smoothed here.
        enter, extend: Thresholds, ``(C,)``.

    Returns:
        Segments by concept, then by time.
    """
    if scores.shape != (len(timeline.times), len(enter)):
        raise ValueError(
            f"scores must be ({len(timeline.times)}, {len(enter)}), got {tuple(scores.shape)}"
        )
    shots = timeline.shots()
    curve = smooth(scores, shots).T
    inside = curve >= extend[:, None]
    joined = inside[:, 1:] & inside[:, :-1] & (shots[1:] == shots[:-1])
    opens, closes = inside & ~F.pad(joined, (1, 0)), inside & ~F.pad(joined, (0, 1))
    (concept, first), last = opens.nonzero().T, closes.nonzero()[:, 1]

    run, values = opens[inside].cumsum(0) - 1, curve[inside]
    score = bag_max(values, run, len(first))
    peak = bag_max((inside.nonzero()[:, 1] * (values == score[run])).double(), run, len(first))
    starts, ends = timeline.cells()
    kept = (score >= enter[concept]).nonzero()[:, 0]
    found = starts[first], ends[last], concept, score, peak.long()
    return Segments(*(column[kept] for column in found))
