"""How far optical flow is from the truth."""

import torch
from torch import Tensor

_UNKNOWN_ABOVE = 1e9  # Middlebury's mark


def end_point_errors(flow: Tensor, truth: Tensor) -> Tensor:
    """The distance at each pixel, ``(..., H, W)``, of two ``(..., 2, H, W)`` flows.

    NaN where the truth is unknown: NaN, or above 1e9.
    """
    return _distances(flow, truth)[0]


def end_point_error(flow: Tensor, truth: Tensor) -> Tensor:
    """The mean of `end_point_errors` over the known pixels, ``(...)``. NaN if there are none."""
    errors, known = _distances(flow, truth)
    # Not `nanmean`, which would also forgive a NaN in the estimate.
    return torch.where(known, errors, 0).sum((-2, -1)) / known.sum((-2, -1))


def _distances(flow: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    if flow.shape != truth.shape or flow.shape[-3:-2] != (2,):
        shapes = tuple(flow.shape), tuple(truth.shape)
        raise ValueError(f"flow and truth must both be (..., 2, H, W), got {shapes}")
    known = truth.abs() <= _UNKNOWN_ABOVE
    offsets = flow - torch.where(known, truth, 0)
    offsets = offsets.where(offsets != 0, 0)  # stops the NaN gradient of a zero distance
    errors = torch.hypot(*offsets.unbind(-3))
    known = known.all(-3)
    return torch.where(known, errors, torch.nan), known
