"""What every flow takes and gives."""

from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.errors import InputError
from vidrec.ops.sampling import stays_inside, warp


class Flow(Protocol):
    """An ``nn.Module`` from RGB in [0, 1], twice ``(B, 3, H, W)``, to ``(B, 2, H, W)`` pixels."""

    def __call__(self, a: Tensor, b: Tensor) -> Tensor: ...


def check_pair(a: Tensor, b: Tensor) -> None:
    if a.ndim != 4 or a.shape[1] not in (1, 3) or a.shape != b.shape or a.dtype != b.dtype:
        raise ValueError(
            f"expected two like batches (B, 3, H, W), got {a.dtype} {tuple(a.shape)} and "
            f"{b.dtype} {tuple(b.shape)}"
        )
    if a.dtype not in (torch.uint8, torch.float32, torch.float64):
        raise ValueError(f"frames must be uint8, float32 or float64, got {a.dtype}")


def checked_flow(flow: Flow, a: Tensor, b: Tensor) -> Tensor:
    """Call a flow that may be a user's own, and refuse a result that breaks the protocol."""
    return _checked(flow(a, b), flow, a)


def _checked(result: object, flow: Flow, a: Tensor) -> Tensor:
    name, expected = type(flow).__name__, (len(a), 2, *a.shape[2:])
    if not isinstance(result, Tensor) or result.shape != expected:
        got = tuple(result.shape) if isinstance(result, Tensor) else f"a {type(result).__name__}"
        raise InputError(f"The flow {name} must return a tensor of shape {expected}, not {got}.")
    result = result.float()
    if not result.sum().isfinite():
        raise InputError(f"The flow {name} returned values that are not finite.")
    return result


def flow_both_ways(flow: Flow, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Forward and backward flow, through the flow's own ``both_ways`` if it has one."""
    results = flow.both_ways(a, b) if hasattr(flow, "both_ways") else (flow(a, b), flow(b, a))
    if not isinstance(results, tuple | list) or len(results) != 2:
        raise InputError(f"both_ways of the flow {type(flow).__name__} must return two tensors.")
    return _checked(results[0], flow, a), _checked(results[1], flow, a)


def resize_flow(flow: Tensor, size: tuple[int, int]) -> Tensor:
    """Flow ``(B, 2, h, w)`` for the same frames scaled to ``size``; its vectors scale too."""
    resized = F.interpolate(flow, size, mode="bilinear", antialias=size[0] < flow.shape[2])
    u, v = resized.unbind(1)
    return torch.stack([u * (size[1] / flow.shape[3]), v * (size[0] / flow.shape[2])], 1)


def occlusions(
    forward: Tensor, backward: Tensor, relative: float = 0.01, absolute: float = 0.5
) -> Tensor:
    """The pixels that leave the frame, or that the backward flow does not bring home.

    With ``w`` the forward flow and ``w'`` the backward flow at its target, that is where
    ``|w + w'|² > relative (|w|² + |w'|²) + absolute`` (Sundaram et al. 2010). Bool ``(B, H, W)``.
    """
    return disagrees(forward, warp(backward, forward), relative, absolute) | ~stays_inside(forward)


def disagrees(forward: Tensor, returning: Tensor, relative: float, absolute: float) -> Tensor:
    lengths = squared_length(forward) + squared_length(returning)
    return squared_length(forward + returning) > relative * lengths + absolute


def root(squares: Tensor) -> Tensor:
    """A square root whose gradient at 0 is 0, where that of ``sqrt`` makes NaN."""
    return squares.relu().sqrt()


def squared_length(vectors: Tensor) -> Tensor:
    return vectors[:, 0].square() + vectors[:, 1].square()
