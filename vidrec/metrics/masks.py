"""Masks against the truth: DAVIS's J and F, SegTrack's wrong pixels, and CorLoc.

Masks are ``bool`` ``(..., H, W)``, and each measure gives one value a frame, ``(...)``.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.metrics.geometry import dilate
from vidrec.metrics.matching import area, shared_area


def jaccard(masks: Tensor, truth: Tensor) -> Tensor:
    """DAVIS's J: intersection over union, and 1 where both are empty."""
    _check(masks, truth)
    union = _count(masks | truth)
    return torch.where(union > 0, _count(masks & truth) / union, 1)


def boundary_f(masks: Tensor, truth: Tensor, tolerance: float = 0.008) -> Tensor:
    """DAVIS's F: the harmonic mean of the boundary's precision and recall.

    Boundary pixels match within ``tolerance`` of the frame's diagonal, rounded up. It is 1 where
    neither mask has a boundary, and 0 where only one has.
    """
    _check(masks, truth)
    edges = _boundary(torch.stack([masks, truth]))
    near = dilate(edges, math.ceil(tolerance * math.hypot(*masks.shape[-2:])))
    lengths = _count(edges)
    precision, recall = _count(edges & near.flip(0)) / lengths.clamp(min=1)
    harmonic = 2 * precision * recall / (precision + recall).clamp(min=1e-12)
    return torch.where(lengths.sum(0) > 0, harmonic, 1)


def wrong_pixels(masks: Tensor, truth: Tensor) -> Tensor:
    """SegTrack's measure: how many pixels have the wrong label."""
    _check(masks, truth)
    return _count(masks ^ truth)


def davis_mean(values: Tensor) -> Tensor:
    """A sequence's mean of ``(..., T)`` values. DAVIS leaves out the first and the last frame.

    With one or two frames that would leave nothing, so then all count.
    """
    return (values[..., 1:-1] if values.shape[-1] > 2 else values).mean(-1)


def corloc(boxes: Tensor, truth: Tensor, overlap: float = 0.5) -> Tensor:
    """Of the frames that have a true box, the share whose box reaches ``overlap`` with it.

    Both are ``(..., T, 4)``, as ``x1, y1, x2, y2`` with the ends excluded. A box without area
    means none. The result is ``(...)``, and NaN if no frame has a true box.
    """
    if boxes.shape != truth.shape or boxes.ndim < 2 or boxes.shape[-1] != 4:
        shapes = tuple(boxes.shape), tuple(truth.shape)
        raise ValueError(f"boxes and truth must both be (..., T, 4), got {shapes}")
    shared, present = shared_area(boxes, truth), area(truth) > 0
    hits = shared >= overlap * (area(boxes) + area(truth) - shared)
    return (hits & present).sum(-1) / present.sum(-1)


def _boundary(masks: Tensor) -> Tensor:
    """The pixels that differ from their right, lower or lower-right neighbour."""
    values = masks.view(torch.uint8)  # whose operators are vectorised, unlike those of bool
    right = F.pad(values[..., :-1] ^ values[..., 1:], (0, 1))
    below = F.pad(values[..., :-1, :] ^ values[..., 1:, :], (0, 0, 0, 1))
    # Where the lower neighbour is the same, the lower-right one differs if it differs from that.
    return (right | below | F.pad(right[..., 1:, :], (0, 0, 0, 1))).view(torch.bool)


def _count(masks: Tensor) -> Tensor:
    return masks.view(torch.uint8).sum((-2, -1), dtype=torch.int32)


def _check(masks: Tensor, truth: Tensor) -> None:
    if masks.shape != truth.shape or masks.ndim < 2 or {masks.dtype, truth.dtype} != {torch.bool}:
        given = [(mask.dtype, tuple(mask.shape)) for mask in (masks, truth)]
        raise ValueError(f"masks and truth must be bool (..., H, W) of one shape, got {given}")
