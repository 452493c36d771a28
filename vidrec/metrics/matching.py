"""What the measures of boxes and of tubes share: overlaps, VOC's matching, and its AP."""

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.ops.precision import widened


def shared_area(a: Tensor, b: Tensor) -> Tensor:
    """Of boxes ``(..., 4)`` that broadcast: ``x1, y1, x2, y2``, with the ends excluded."""
    sides = a[..., 2:].minimum(b[..., 2:]) - a[..., :2].maximum(b[..., :2])
    return widened(sides).clamp(min=0).prod(-1)


def area(boxes: Tensor) -> Tensor:
    return widened(boxes[..., 2:] - boxes[..., :2]).clamp(min=0).prod(-1)


def box_overlap(a: Tensor, b: Tensor) -> Tensor:
    """Intersection over union of boxes ``(..., 4)`` that broadcast. 0 if neither has an area."""
    shared = shared_area(a, b)
    return shared / (area(a) + area(b) - shared).clamp(min=1e-12)


def equal_pairs(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Every ``i`` and ``j`` for which ``a[i] == b[j]``, by rising ``i`` and then ``j``."""
    keys, order = b.sort(stable=True)
    first = torch.searchsorted(keys, a)
    counts = torch.searchsorted(keys, a, right=True) - first
    i = torch.repeat_interleave(counts)
    within = torch.arange(len(i), device=a.device) - (counts.cumsum(0) - counts)[i]
    return i, order[first[i] + within]


def first_best(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """Where each of ``count`` groups has its highest value; ``len(values)`` for an empty group."""
    best = values.new_zeros(count).scatter_reduce(0, groups, values, "amax", include_self=False)
    places = torch.arange(len(values), device=values.device)
    places = torch.where(values == best[groups], places, len(values))
    return places.new_full((count,), len(values)).scatter_reduce(0, groups, places, "amin")


def judge(
    pairs: tuple[Tensor, Tensor], overlaps: Tensor, scores: Tensor, difficult: Tensor, least: float
) -> tuple[Tensor, Tensor]:
    """VOC's rule, given the ``overlaps`` of ``pairs`` of a detection and a true object.

    Each detection goes to the object that it overlaps most, if by ``least``. The best-scoring one
    there is a hit. Those that go to a difficult object count neither way.

    Returns:
        For each detection 1, 0, or -1 to ignore; and its object, or -1 for none.
    """
    best = first_best(overlaps, pairs[0], len(scores))
    reaches = F.pad(overlaps, (0, 1))[best] >= least
    match = torch.where(reaches, F.pad(pairs[1], (0, 1), value=-1)[best], -1)
    winners = first_best(scores, match + 1, len(difficult) + 1)
    hit = (winners[match + 1] == torch.arange(len(scores), device=scores.device)) & (match >= 0)
    return torch.where(F.pad(difficult, (1, 0))[match + 1], -1, hit.long()), match


def by_class(labels: Tensor, values: Tensor, classes: int, fill: float) -> Tensor:
    """``(N,)`` values as the columns of ``(most of a class, classes)``, in their order."""
    labels, order = labels.sort(stable=True)
    rows = torch.arange(len(labels), device=labels.device) - torch.searchsorted(labels, labels)
    table = values.new_full((int(F.pad(rows, (0, 1)).max()) + 1, classes), fill)
    return table.index_put((rows, labels), values[order])


def voc_curves(
    outcomes: Tensor, scores: Tensor, labels: Tensor, positives: Tensor
) -> tuple[Tensor, Tensor]:
    """By falling score, ``(K, C)``: the best precision from there on, and the recall."""
    order = scores.argsort(descending=True, stable=True)
    table = by_class(labels[order], outcomes[order], len(positives), -1)
    hits = (table == 1).cumsum(0).double()
    precision = hits / (table >= 0).cumsum(0).clamp(min=1)
    return precision.flip(0).cummax(0).values.flip(0), hits / positives


def voc_average_precision(
    outcomes: Tensor, scores: Tensor, labels: Tensor, positives: Tensor, eleven_points: bool = False
) -> Tensor:
    """Each class's AP, ``(C,)``, from the outcomes of `judge`. NaN where ``positives`` is 0.

    It is the area under the precision's envelope or, as in VOC 2007, its mean at eleven recalls.
    """
    precision, recall = voc_curves(outcomes, scores, labels, positives)
    if eleven_points:
        levels = torch.arange(11, dtype=torch.float64, device=recall.device) / 10
        result = (precision * (recall >= levels[:, None, None])).amax(1).mean(0)
    else:
        result = (precision * F.pad(recall, (0, 0, 1, 0)).diff(dim=0)).sum(0)
    return torch.where(positives > 0, result, torch.nan)


def class_sums(values: Tensor, labels: Tensor, classes: int) -> Tensor:
    totals = values.new_zeros(classes, *values.shape[1:], dtype=torch.float64)
    return totals.index_add(0, labels, values.double())
