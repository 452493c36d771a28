"""What a localiser found in one file: boxes, and the stretches of time that have them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from vidrec.metrics import Boxes

_ROWS_AT_ONCE = 1 << 14


class FoundBox(NamedTuple):
    """A row of ``boxes.csv``, in the source's pixels."""

    frame: int
    time: float
    tube: int
    label: str
    x1: float
    y1: float
    x2: float
    y2: float
    score: float


class Appearance(NamedTuple):
    """A row of ``segments.csv``."""

    start: float  # seconds
    end: float
    label: str
    score: float  # of its best tube


@dataclass
class Localization:
    path: Path
    boxes: list[FoundBox]  # by frame, and then best first
    segments: list[Appearance]  # by start; none for a picture
    threshold: float  # the score from which a box counts as found


def found_boxes(rows: Boxes, labels: Sequence[str], times: Tensor) -> Iterator[FoundBox]:
    """By frame, and then best first."""
    rows = rows[rows.scores.argsort(descending=True, stable=True)]
    for part in rows.frames.argsort(stable=True).split(_ROWS_AT_ONCE):
        some = rows[part]
        columns = (
            some.frames.tolist(),
            times[some.frames].round(decimals=4).tolist(),
            some.tubes.tolist(),
            [labels[label] for label in some.labels.tolist()],
            *some.boxes.double().round(decimals=1).T.tolist(),
            some.scores.double().round(decimals=6).tolist(),
        )
        yield from map(FoundBox._make, zip(*columns, strict=True))


def appearances(rows: Boxes, labels: Sequence[str], edges: Tensor) -> list[Appearance]:
    """A segment for each tube of `tube_rows`; tubes of one label that share a frame make one."""
    _, lengths = rows.tubes.unique_consecutive(return_counts=True)
    firsts = rows[lengths.cumsum(0) - lengths]
    times = (edges[f].round(decimals=4) for f in (firsts.frames, firsts.frames + lengths))
    columns = firsts.labels, *times, firsts.scores.double().round(decimals=6)
    merged: list[Appearance] = []
    for label, start, end, score in sorted(zip(*map(Tensor.tolist, columns), strict=True)):
        if merged and merged[-1].label == labels[label] and start < merged[-1].end:
            last = merged.pop()
            start, end, score = last.start, max(end, last.end), max(score, last.score)
        merged.append(Appearance(start, end, labels[label], score))
    return sorted(merged)
