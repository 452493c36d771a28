"""Found boxes against the truth of many files: every metric that the data allows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from vidrec.data.annotations import Annotation
from vidrec.localize.linking import true_tubes
from vidrec.metrics import (
    Boxes,
    box_average_precision,
    class_corloc,
    trecvid_localization,
    tube_average_precision,
)

_MEANS = {"ap": "map", "video_ap": "video_map"}


@dataclass
class BoxScores:
    """``found`` and ``truth`` count frames through all files; ``starts`` has each one's first."""

    labels: Sequence[str]
    found: Boxes
    truth: Boxes
    starts: Tensor
    by_class: dict[str, Tensor]  # NaN where a class cannot be measured

    @property
    def positives(self) -> Tensor:
        return self.truth.labels[~self.truth.difficult].bincount(minlength=len(self.labels))

    def metrics(self) -> dict[str, float]:
        means = {_MEANS.get(name, name): each.nanmean() for name, each in self.by_class.items()}
        return {name: round(float(mean), 6) for name, mean in means.items() if not mean.isnan()}

    def table(self) -> tuple[list[str], list[list[object]]]:
        columns = [
            ["" if value.isnan() else round(float(value), 4) for value in each]
            for each in self.by_class.values()
        ]
        rows = zip(self.labels, self.positives.tolist(), *columns, strict=True)
        return ["label", "boxes", *self.by_class], [list(row) for row in rows]


def score_boxes(
    labels: Sequence[str],
    files: Sequence[tuple[Boxes, Annotation]],
    threshold: float,
    eleven_points: bool = False,
) -> BoxScores:
    """Boxes of a label count only in the frames where it is known, and tubes are cut to those."""
    lengths = torch.tensor([len(annotation.known) for _, annotation in files], dtype=torch.int64)
    starts, classes = lengths.cumsum(0) - lengths, len(labels)
    found = _in_a_row([rows[a.known[rows.frames, rows.labels]] for rows, a in files], starts)
    truth = _in_a_row([true_tubes(*a) if len(a.known) > 1 else a.truth for _, a in files], starts)
    by_class = {"ap": box_average_precision(found, truth, classes, eleven_points)}
    if (is_video := (lengths > 1).repeat_interleave(lengths)).any():
        in_videos = found[is_video[found.frames]], truth[is_video[truth.frames]]
        by_class["video_ap"] = tube_average_precision(*in_videos, classes)
    by_class["corloc"] = class_corloc(found, truth, classes)
    by_class |= trecvid_localization(found[found.scores >= threshold], truth, classes)
    return BoxScores(labels, found, truth, starts, by_class)


def _in_a_row(files: Sequence[Boxes], starts: Tensor) -> Boxes:
    parts, tubes = [], 0
    for rows, start in zip(files, starts.tolist(), strict=True):
        if len(rows):
            parts.append(replace(rows, frames=rows.frames + start, tubes=rows.tubes + tubes))
            tubes += int(rows.tubes.max()) + 1
    return Boxes.joined(parts)
