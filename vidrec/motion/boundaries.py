"""Motion boundaries (Papazoglou and Ferrari 2013)."""

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.motion.flow.base import root, squared_length
from vidrec.ops.compiling import fused
from vidrec.ops.stencils import X, Y, derivative, neighbour

_SURE, _POSSIBLE = 0.6, 0.25


@fused
def flow_gradient(flow: Tensor) -> Tensor:
    """The size of the Jacobian of flow ``(B, 2, H, W)``, as ``(B, H, W)``."""
    return root(squared_length(derivative(flow, X)) + squared_length(derivative(flow, Y)))


def motion_boundaries(flow: Tensor, steepness: float | Tensor = 0.7) -> Tensor:
    """How surely each pixel lies between two motions, from 0 to 1; above 0.5 it is a boundary.

    A steep change of flow ``(B, 2, H, W)`` suffices, and a mild one counts if the direction turns
    too. Directions are taken against each frame's median flow, so a pan changes nothing.
    ``steepness`` multiplies the flow's gradient; it may be ``(B, 1, 1)``.
    """
    if flow.ndim != 4 or flow.shape[1] != 2:
        raise ValueError(f"flow must be (B, 2, H, W), got {tuple(flow.shape)}")
    usual = flow[..., ::4, ::4].flatten(2).median(2).values
    return _combine(flow - usual[..., None, None], steepness * flow_gradient(flow))


@fused
def _combine(flow: Tensor, gradient: Tensor) -> Tensor:
    by_size = 1 - torch.exp(-gradient)
    length = root(squared_length(flow))[:, None]
    direction = flow / length.clamp(min=0.05)  # a pixel at rest is at right angles to any other
    agreement = torch.ones_like(by_size)
    for step, axis in ((1, X), (-1, X), (1, Y), (-1, Y)):
        product = direction * neighbour(direction, step, axis)
        agreement = agreement.minimum(product[:, 0] + product[:, 1])
    angle = F.hardtanh(agreement).acos()  # unlike clamp, it stops the infinite gradient at ±1
    by_direction = 1 - torch.exp(-angle.square())
    mild = torch.where(by_size > _POSSIBLE, by_size * by_direction, 0)
    return torch.where(by_size > _SURE, by_size, mild)
