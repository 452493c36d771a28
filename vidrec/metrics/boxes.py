"""Found boxes against true ones, over many frames at once. Each measure is for each class.

Boxes are ``x1, y1, x2, y2`` with the ends excluded, which gives the overlaps of VOC's inclusive
pixels. A class that has no true box measures NaN.
"""

from dataclasses import dataclass, fields
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.metrics.matching import (
    area,
    box_overlap,
    class_sums,
    equal_pairs,
    first_best,
    judge,
    shared_area,
    voc_average_precision,
)


@dataclass(frozen=True)
class Boxes:
    """Rows of boxes. Indexing picks rows."""

    frames: Tensor  # (N,) int64: a number for each picture or frame
    labels: Tensor  # (N,) int64
    boxes: Tensor  # (N, 4)
    scores: Tensor  # (N,) of found boxes. A true box has 1, or 0 if it is difficult
    tubes: Tensor  # (N,) int64 from 0: the same for the boxes of one object

    def __post_init__(self) -> None:
        shapes = [tuple(column.shape) for column in self.columns()]
        if shapes != [(count := len(self),), (count,), (count, 4), (count,), (count,)]:
            raise ValueError(f"need columns (N,), (N,), (N, 4), (N,), (N,), got {shapes}")

    @classmethod
    def unlinked(cls, frames: Tensor, labels: Tensor, boxes: Tensor, scores: Tensor) -> Self:
        """Each box is a tube of its own."""
        return cls(frames, labels, boxes, scores, torch.arange(len(frames), device=frames.device))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """The rows of all parts, with their numbers as they are. On the CPU if there is none."""
        if not parts:
            none = torch.zeros(0, dtype=torch.int64, device="cpu")
            return cls(none, none, none.float().view(0, 4), none.float(), none)
        return cls(*map(torch.cat, zip(*(part.columns() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return type(self)(*(column[rows] for column in self.columns()))

    def to(self, device: str | torch.device) -> Self:
        return type(self)(*(column.to(device) for column in self.columns()))

    def columns(self) -> list[Tensor]:
        return [getattr(self, field.name) for field in fields(self)]

    @property
    def difficult(self) -> Tensor:
        return self.scores == 0


def match_boxes(
    found: Boxes, truth: Boxes, classes: int, overlap: float = 0.5
) -> tuple[Tensor, Tensor]:
    """For each found box 1 (hit), 0 (false alarm) or -1 (ignored); and its true box, or -1."""
    i, j = _pairs(found, truth, classes)
    overlaps = box_overlap(found.boxes[i], truth.boxes[j])
    return judge((i, j), overlaps, found.scores, truth.difficult, overlap)


def box_average_precision(
    found: Boxes, truth: Boxes, classes: int, eleven_points: bool = False, overlap: float = 0.5
) -> Tensor:
    """PASCAL VOC's AP, ``(C,)``: by the rules of 2007 with ``eleven_points``, else of 2010."""
    outcomes, _ = match_boxes(found, truth, classes, overlap)
    positives = class_sums(~truth.difficult, truth.labels, classes)
    return voc_average_precision(outcomes, found.scores, found.labels, positives, eleven_points)


def class_corloc(found: Boxes, truth: Boxes, classes: int, overlap: float = 0.5) -> Tensor:
    """Of the frames that show a class, the share in which its best box is on a true one."""
    cells, (found_cell, true_cell) = _cells(found, truth, classes)
    present = class_sums(~truth.difficult, true_cell, len(cells)) > 0
    on_one = F.pad(match_boxes(found, truth, classes, overlap)[1] >= 0, (0, 1))
    right = on_one[first_best(found.scores, found_cell, len(cells))] & present
    labels = cells % classes
    return class_sums(right, labels, classes) / class_sums(present, labels, classes)


def tube_average_precision(
    found: Boxes, truth: Boxes, classes: int, overlap: float = 0.5
) -> Tensor:
    """AP of tubes, ``(C,)``, as the area under the precision's envelope.

    Two tubes overlap by the sum of their boxes' overlaps, over the frames that either has: the
    temporal overlap times the mean spatial one. A tube's score is the mean of its rows'.
    """
    (tube, lengths, labels, scores), (true_tube, true_lengths, true_labels, ease) = (
        _tubes(found),
        _tubes(truth),
    )
    i, j = _pairs(found, truth, classes)
    count = max(len(true_lengths), 1)
    keys, pair, shared = (tube[i] * count + true_tube[j]).unique(True, True, True)
    a, b = keys // count, keys % count
    summed = class_sums(box_overlap(found.boxes[i], truth.boxes[j]), pair, len(keys))
    overlaps = summed / (lengths[a] + true_lengths[b] - shared)
    outcomes, _ = judge((a, b), overlaps, scores, ease == 0, overlap)
    positives = class_sums(ease > 0, true_labels, classes)
    return voc_average_precision(outcomes, scores, labels, positives)


def trecvid_localization(returned: Boxes, truth: Boxes, classes: int) -> dict[str, Tensor]:
    """TRECVID's ``temporal_`` and ``spatial_`` ``precision``, ``recall`` and ``f``, each ``(C,)``.

    The temporal ones count the frames with a box. The spatial ones count the pixels of a frame's
    best pair of boxes, and are means over the frames that have either box, with 0 for a lone one.
    Frames with difficult boxes alone are left out.
    """
    cells, (returned_cell, true_cell) = _cells(returned, truth, classes)
    is_true = class_sums(~truth.difficult, true_cell, len(cells)) > 0
    is_doubtful = (class_sums(truth.difficult, true_cell, len(cells)) > 0) & ~is_true
    is_returned = torch.zeros_like(is_true).index_fill(0, returned_cell, True) & ~is_doubtful
    i, j = equal_pairs(returned_cell, true_cell)
    a, b = returned.boxes[i], truth.boxes[j]
    shares = shared_area(a, b)[:, None] / torch.stack([area(a), area(b)], 1).clamp(min=1e-12)
    best = first_best(_harmonic(*shares.T), returned_cell[i], len(cells))
    pixels = F.pad(shares, (0, 0, 0, 1))[best] * is_true[:, None]

    def total(values: Tensor) -> Tensor:
        return class_sums(values, cells % classes, classes)

    both, positives = total(is_true & is_returned), total(is_true)
    figures = {
        "temporal": (both / total(is_returned).clamp(min=1), both / positives),
        "spatial": tuple(total(pixels).T / total(is_true | is_returned)),
    }
    return {
        f"{kind}_{name}": torch.where(positives > 0, value, torch.nan)
        for kind, pair in figures.items()
        for name, value in zip(("precision", "recall", "f"), (*pair, _harmonic(*pair)), strict=True)
    }


def _harmonic(precision: Tensor, recall: Tensor) -> Tensor:
    return 2 * precision * recall / (precision + recall).clamp(min=1e-12)


def _pairs(found: Boxes, truth: Boxes, classes: int) -> tuple[Tensor, Tensor]:
    return equal_pairs(*(rows.frames * classes + rows.labels for rows in (found, truth)))


def _cells(found: Boxes, truth: Boxes, classes: int) -> tuple[Tensor, list[Tensor]]:
    """The pairs of a frame and a class that have any box, and the one of each found or true box."""
    keys = torch.cat([rows.frames * classes + rows.labels for rows in (found, truth)])
    cells, places = keys.unique(return_inverse=True)
    return cells, list(places.split([len(found), len(truth)]))


def _tubes(rows: Boxes) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each row's tube, counted from 0, and each tube's length, label and mean score."""
    _, tube, lengths = rows.tubes.unique(return_inverse=True, return_counts=True)
    labels = torch.zeros_like(lengths).scatter(0, tube, rows.labels)
    return tube, lengths, labels, class_sums(rows.scores, tube, len(lengths)) / lengths
