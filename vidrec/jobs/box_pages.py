"""Choosing which boxes the reports and the overlay show, and drawing them."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice

import torch
from torch import Tensor

from vidrec.io.reader import VideoReader
from vidrec.io.thumbnails import thumbnail
from vidrec.jobs.annotated import Annotated
from vidrec.metrics import Boxes, match_boxes
from vidrec.metrics.matching import area, voc_curves
from vidrec.report import ConceptEntry, Mark, Picture, draw_boxes, polyline
from vidrec.tasks.box_scoring import BoxScores

_SIDE = 340
_PICTURES = 360  # on a page
_OTHERS = 2  # boxes beside the one in question


def boxed_picture(frame: Tensor, marks: Sequence[Mark]) -> bytes:
    return thumbnail(draw_boxes(frame, marks, _SIDE), longer_side=_SIDE)


def found_marks(rows: Boxes, labels: Sequence[str]) -> list[Mark]:
    """Of one frame's boxes: the best of each label, and the others."""
    rows, marks, seen = rows[rows.scores.argsort(descending=True, stable=True)], [], set()
    columns = rows.boxes.tolist(), rows.labels.tolist(), rows.scores.tolist()
    for box, label, score in zip(*columns, strict=True):
        marks.append(
            Mark(box, "other" if label in seen else "best", f"{labels[label]} {score:.2f}")
        )
        seen.add(label)
    return marks


def class_entries(
    scores: BoxScores, files: Sequence[Annotated], threshold: float
) -> list[ConceptEntry]:
    """Each class's curve, and pictures of its hits and mistakes, each from another file."""
    found = scores.found[scores.found.scores.argsort(descending=True, stable=True)]
    truth, positives = scores.truth, scores.positives
    outcomes, match = match_boxes(found, truth, len(scores.labels))
    precision, recall = voc_curves(outcomes, found.scores, found.labels, positives)
    missed = (~truth.difficult).index_fill(
        0, match[(outcomes == 1) & (found.scores >= threshold)], 0
    )
    each = min(3, max(1, _PICTURES // (3 * len(scores.labels))))
    reader = lru_cache(8)(VideoReader)

    def picture(frame: int, label: int, box: Boxes | None) -> Picture:
        place = int(torch.searchsorted(scores.starts, frame, right=True)) - 1
        file, number = files[place], frame - int(scores.starts[place])
        here, true = (
            rows[(rows.frames == frame) & (rows.labels == label)] for rows in (found, truth)
        )
        box = here[:1] if box is None else box
        others = here[~torch.isin(here.tubes, box.tubes)][:_OTHERS]
        marks = [Mark(corners, "true") for corners in true.boxes.tolist()]
        marks += [Mark(corners, "best") for corners in box.boxes.tolist()]
        marks += [Mark(corners, "other") for corners in others.boxes.tolist()]
        jpeg = boxed_picture(reader(file.item.path)[number], marks)
        time = float(file.times[number]) if file.item.length > 1 else None
        caption = "" if len(box) else "no box here"
        return Picture(jpeg, caption, float(box.scores.sum()), time, None, file.item.name)

    def firsts(rows: Boxes) -> Iterable[Boxes]:
        """Of the first tube in each file, the middle row."""
        places = torch.searchsorted(scores.starts, rows.frames, right=True)
        for place in islice(dict.fromkeys(places.tolist()), each):
            tube = rows[rows.tubes == rows.tubes[places == place][0]]
            yield tube[tube.frames.argsort()[len(tube) // 2, None]]

    entries = []
    for label, name in enumerate(scores.labels):
        hits, alarms = (found[(found.labels == label) & (outcomes == kind)] for kind in (1, 0))
        misses = truth[missed & (truth.labels == label)]
        misses = misses[area(misses.boxes).argsort(descending=True, stable=True)]
        entries.append(
            ConceptEntry(
                name,
                int(positives[label]),
                {key: float(values[label]) for key, values in scores.by_class.items()},
                _curve(precision[:, label], recall[:, label]) if positives[label] else "",
                [picture(int(row.frames), label, row) for row in firsts(hits)],
                [picture(int(row.frames), label, row) for row in firsts(alarms)],
                [picture(int(row.frames), label, None) for row in firsts(misses)],
            )
        )
    return entries


def _curve(precision: Tensor, recall: Tensor) -> str:
    """Steps, so that the area under them is the AP. It is 0 beyond the highest recall."""
    recall = torch.cat([recall.new_zeros(1), recall])
    rises = recall.diff() > 0
    edges = torch.stack([recall[:-1][rises], recall[1:][rises]], 1).flatten()
    heights = precision[rises].repeat_interleave(2)
    return polyline(torch.cat([edges, recall[-1:]]), torch.cat([heights, recall[:1]]))
