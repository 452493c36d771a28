"""Linking the boxes of sampled frames into tubes. It is sequential, so it runs on the host."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from vidrec.metrics import Boxes, box_overlap

# Some box scores a little on every frame, and would carry a tube on after its object has left.
_CONTRAST = 8


class Cell(NamedTuple):
    """A sampled frame, and the frames that it stands for."""

    frame: int
    span: range
    shot: int


@dataclass
class Tube:
    label: int
    total: float = 0.0  # of its boxes' scores
    last: int = 0  # the place of its last cell
    cells: list[Cell] = field(default_factory=list)
    boxes: list[list[float]] = field(default_factory=list)

    @property
    def score(self) -> float:
        return self.total / len(self.boxes)

    @property
    def span(self) -> range:
        return range(self.cells[0].span.start, self.cells[-1].span.stop)


def sample_cells(frames: Sequence[int], shots: Sequence[range]) -> list[Cell]:
    """Cells that cover every shot, from rising ``frames``. A shot with none gets its middle one."""
    cells = []
    for place, shot in enumerate(shots):
        inside = frames[bisect_left(frames, shot.start) : bisect_left(frames, shot.stop)]
        inside = inside or [shot[len(shot) // 2]]
        edges = [shot.start, *((a + b + 1) // 2 for a, b in pairwise(inside)), shot.stop]
        spans = zip(inside, pairwise(edges), strict=True)
        cells += [Cell(frame, range(*ends), place) for frame, ends in spans]
    return cells


def link_tubes(
    samples: Iterable[tuple[Cell, Boxes]], overlap: float = 0.2, gap: int = 1
) -> Iterator[Tube]:
    """Each tube as soon as it has ended. Every box is in exactly one, and none crosses a cut.

    A box may continue a tube of its label whose last box it overlaps by ``overlap``, at most
    ``gap`` samples later than the next, if their scores are alike. Scores must be positive.
    """
    running: list[Tube] = []
    for place, (cell, found) in enumerate(samples):
        goes_on = [t.cells[-1].shot == cell.shot and place - t.last <= gap + 1 for t in running]
        yield from (tube for tube, on in zip(running, goes_on, strict=True) if not on)
        running = [tube for tube, on in zip(running, goes_on, strict=True) if on]
        labels, boxes, scores = found.labels.cpu(), found.boxes.cpu(), found.scores.cpu()
        owners = _assign(running, labels, boxes, scores, overlap)
        rows = zip(labels.tolist(), boxes.tolist(), scores.tolist(), strict=True)
        for row, (label, box, score) in enumerate(rows):
            if row not in owners:
                running.append(Tube(label))
            tube = running[owners.get(row, -1)]
            tube.total, tube.last = tube.total + score, place
            tube.cells.append(cell)
            tube.boxes.append(box)
    yield from running


def _assign(
    tubes: Sequence[Tube], labels: Tensor, boxes: Tensor, scores: Tensor, overlap: float
) -> dict[int, int]:
    """The tube that each box continues. Strong boxes go to strong tubes."""
    if not tubes or not len(boxes):
        return {}
    overlaps = box_overlap(boxes[:, None], boxes.new_tensor([t.boxes[-1] for t in tubes])).numpy()
    new, old = scores.double().numpy()[:, None], np.array([tube.score for tube in tubes])
    allowed = (labels.numpy()[:, None] == [tube.label for tube in tubes]) & (overlaps >= overlap)
    allowed &= (new <= _CONTRAST * old) & (old <= _CONTRAST * new)
    pairs = linear_sum_assignment(allowed * (overlaps + 1e-3) * new * old, maximize=True)
    return {int(row): int(tube) for row, tube in zip(*pairs, strict=True) if allowed[row, tube]}


def tube_rows(tubes: Iterable[Tube]) -> Boxes:
    """A row for each frame of each tube, with the tube's score. Tubes are numbered by their start.

    Boxes move evenly between samples, and stand still before the first and after the last.
    """
    parts = []
    for number, tube in enumerate(sorted(tubes, key=lambda t: (t.span.start, -t.score))):
        frames, sampled = np.array(tube.span), [cell.frame for cell in tube.cells]
        edges = [np.interp(frames, sampled, edge) for edge in zip(*tube.boxes, strict=True)]
        ones = torch.ones(len(frames), dtype=torch.int64, device="cpu")
        boxes = torch.from_numpy(np.stack(edges, 1)).float()
        columns = ones * tube.label, boxes, ones * tube.score, ones * number
        parts.append(Boxes(torch.from_numpy(frames), *columns))
    return Boxes.joined(parts)


def true_tubes(truth: Boxes, known: Tensor) -> Boxes:
    """Join true boxes of one label from each annotated frame to the next, by their overlap.

    A frame in which the label is ``known``, ``(T, C)``, and has no box ends its tubes.
    """
    tubes: list[Tube] = []
    for label in truth.labels.unique().tolist():
        own = truth[truth.labels == label]
        own = own[own.frames.argsort(stable=True)]
        frames, counts = own.frames.unique(return_counts=True)
        absences = known[:, label].index_fill(0, frames, False).cumsum(0)[frames].tolist()
        ends = pairwise([0, *counts.cumsum(0).tolist()])
        samples = (
            (Cell(frame, range(frame, frame + 1), stretch), own[slice(*rows)])
            for frame, stretch, rows in zip(frames.tolist(), absences, ends, strict=True)
        )
        tubes += link_tubes(samples, overlap=0, gap=0)
    rows = tube_rows(tubes)
    return rows[known[rows.frames, rows.labels]]
