"""A file's true boxes as tensors, and in which frames they are the whole truth."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from vidrec.data.samples import Box, Sample
from vidrec.errors import BadFileError
from vidrec.metrics import Boxes

# Tools that count from 1, or let the pointer slip, put a box just past the edge. That is clipped.
_SLACK_PIXELS, _SLACK_SHARE = 2, 0.02


class Annotation(NamedTuple):
    truth: Boxes
    known: Tensor  # bool (T, C): whether the class is nowhere in the frame but in its boxes


def boxed_labels(samples: Iterable[Sample]) -> list[str]:
    return sorted({box.label for s in samples for box in s.boxes if not box.difficult})


def annotate(
    sample: Sample, labels: Sequence[str], times: Tensor, size: tuple[int, int]
) -> Annotation:
    """The truth about ``labels`` in a file whose frames have these ``times`` and ``size``.

    A label is known where it has a box, and where it is absent: in a file that is not tagged with
    it, outside its spans, and in frames that are said to be empty.
    """
    _check(sample, len(times), size)
    column = {label: place for place, label in enumerate(labels)}
    boxes = sorted((box for box in sample.boxes if box.label in column), key=lambda b: b.frame)
    corners = torch.tensor([box[2:6] for box in boxes], dtype=torch.float32).view(-1, 4)
    truth = Boxes.unlinked(
        torch.tensor([box.frame for box in boxes], dtype=torch.int64),
        torch.tensor([column[box.label] for box in boxes], dtype=torch.int64),
        corners.clamp(min=0).minimum(torch.tensor(size[::-1] * 2)),
        torch.tensor([not box.difficult for box in boxes], dtype=torch.float32),
    )
    known = torch.ones(len(times), len(labels), dtype=torch.bool)
    timed = {span.label for span in sample.spans}
    untimed = (sample.labels | sample.ignored) - timed
    known[:, [place for label, place in column.items() if label in untimed]] = False
    for label, start, end in sample.spans:
        if label in column:
            known[(times >= start) & (times < end), column[label]] = False
    known[sorted(sample.empty_frames)] = True
    known[truth.frames, truth.labels] = True
    return Annotation(truth, known)


def _check(sample: Sample, length: int, size: tuple[int, int]) -> None:
    last = max([*sample.empty_frames, *(box.frame for box in sample.boxes)], default=0)
    if last >= length:
        reason = f"frame {last} is annotated, but frames count from 0 and its last is {length - 1}"
        raise BadFileError(sample.path, reason)
    for box in sample.boxes:
        if _is_outside(box, size):
            raise BadFileError(
                sample.path,
                f"the box {','.join(f'{edge:g}' for edge in box[2:6])} of {box.label} in frame "
                f"{box.frame} lies outside its {size[1]}×{size[0]} upright pixels",
            )


def _is_outside(box: Box, size: tuple[int, int]) -> bool:
    return any(
        max(-low, high - side) > max(_SLACK_PIXELS, _SLACK_SHARE * side) or low >= side or high <= 0
        for low, high, side in ((box.x1, box.x2, size[1]), (box.y1, box.y2, size[0]))
    )
