"""Which boxes of an annotated picture to learn from."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import box_iou, nms

from vidrec.features import Local

FIRST_NEGATIVES = 0.2, 0.5  # overlaps with an object
_NEGATIVE = 0.4  # a box that overlaps a class's objects less is wrong for that class
_ALIKE = 0.7  # negatives that overlap each other more teach the same
_NEAR = 0.5  # overlap from which regression learns
_FIRST_FOR_EACH, _NEAR_FOR_EACH = 3, 6  # object
_HARD_FOR_EACH = 12  # picture
_MARGIN = -1.0


class Example(NamedTuple):
    features: Local
    size: Sequence[int]  # height, width
    proposals: Tensor  # (N, 4)
    boxes: Tensor  # (G, 4)
    labels: Tensor  # (G,)
    difficult: Tensor  # (G,) bool: neither to be found nor to be rejected
    unknown: Tensor  # (C,) bool: classes that may show without a box

    def to(self, like: Tensor) -> "Example":
        """On that tensor's device, with boxes of its dtype."""
        boxes = (each.to(like) for each in (self.proposals, self.boxes))
        flags = (each.to(like.device) for each in (self.labels, self.difficult, self.unknown))
        return Example(self.features, self.size, *boxes, *flags)

    def objects(self) -> tuple[Tensor, Tensor]:
        """The boxes to be found, and their labels."""
        clear = ~self.difficult & (self.boxes[:, 2:] > self.boxes[:, :2]).all(1)
        return self.boxes[clear], self.labels[clear]

    def targets(self, boxes: Tensor, below: float = _NEGATIVE) -> Tensor:
        """``(M, C)``: 0 where a box is wrong for a class, and -1 where it may be right."""
        overlaps = box_iou(boxes, self.boxes).nan_to_num()
        nearest = boxes.new_zeros(len(boxes), len(self.unknown))
        nearest.scatter_reduce_(1, self.labels.expand_as(overlaps), overlaps, "amax")
        return -((nearest >= below) | self.unknown).to(torch.int8)

    def positives(self) -> tuple[Tensor, Tensor]:
        """The objects' boxes and their targets."""
        boxes, labels = self.objects()
        return boxes, self.targets(boxes).scatter_(1, labels[:, None], 1)

    def first_negatives(self, random: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """Proposals that hold part of an object: their boxes, targets, and that object's label."""
        boxes, _, labels = self._around(*FIRST_NEGATIVES, _FIRST_FOR_EACH, random)
        distinct = nms(boxes, torch.arange(len(boxes), device=boxes.device).to(boxes), _ALIKE)
        boxes = boxes[distinct]
        return boxes, self.targets(boxes, FIRST_NEGATIVES[1]), labels[distinct]

    def near_misses(self, random: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """Proposals for regression: their boxes, their objects' boxes, and the labels."""
        return self._around(_NEAR, 2, _NEAR_FOR_EACH, random)

    def hard_negatives(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """Of the proposals' scores ``(N, C)``: each class's best wrong box, within the margin."""
        if not len(scores):
            return self.proposals, self.targets(self.proposals)
        worst, places = scores.masked_fill(self.targets(self.proposals) < 0, -torch.inf).max(0)
        worst, places = worst[worst > _MARGIN], places[worst > _MARGIN]
        boxes = self.proposals[places]
        boxes = boxes[nms(boxes, worst, _ALIKE)[:_HARD_FOR_EACH]]
        return boxes, self.targets(boxes)

    def _around(
        self, low: float, high: float, count: int, random: torch.Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        """For each object, some proposals that overlap it most, and by ``low`` to ``high``."""
        objects, labels = self.objects()
        if not len(objects):
            return objects, objects, labels
        overlaps = box_iou(objects, self.proposals)
        fits = (overlaps >= low) & (overlaps < high) & (overlaps == overlaps.amax(0))
        draws = torch.rand(fits.shape, generator=random, device="cpu").to(fits.device)
        drawn, places = ((1 + draws) * fits).topk(min(count, len(self.proposals)))
        owners, ranks = drawn.nonzero().T
        return self.proposals[places[owners, ranks]], objects[owners], labels[owners]
