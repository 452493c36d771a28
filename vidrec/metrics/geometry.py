"""The neighbourhood and the extent of ``bool`` ``(..., H, W)`` masks."""

import math

import torch
from torch import Tensor


def dilate(masks: Tensor, radius: int) -> Tensor:
    """The pixels within ``radius`` of a mask. The cost grows with the radius, not with its square.

    A disc is a stack of rows. Going from its top to its middle, the mask is widened step by step,
    and each width is shifted up and down.
    """
    values = masks.view(torch.uint8)
    wide, result, reach = values.clone(), torch.zeros_like(values), 0
    for rise in range(radius, -1, -1):
        while reach < math.isqrt(radius**2 - rise**2):
            reach += 1
            _spread(wide, values, reach, -1)
        _spread(result, wide, rise, -2)
    return result.view(torch.bool)


def _spread(target: Tensor, source: Tensor, step: int, axis: int) -> None:
    if (length := source.shape[axis] - step) > 0:
        target.narrow(axis, step, length).bitwise_or_(source.narrow(axis, 0, length))
        target.narrow(axis, 0, length).bitwise_or_(source.narrow(axis, step, length))


def mask_boxes(masks: Tensor) -> Tensor:
    """``x1, y1, x2, y2`` around each mask, ends excluded, ``(..., 4)``. All 0 for an empty one."""
    starts, ends = [], []
    for across in (-2, -1):
        filled = masks.view(torch.uint8).amax(across)
        starts.append(filled.argmax(-1))
        ends.append((filled.shape[-1] - filled.flip(-1).argmax(-1)) * filled.amax(-1))
    return torch.stack(starts + ends, -1)
