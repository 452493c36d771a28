"""Reading pictures between their pixels. Pixel centres lie at whole coordinates."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.ops.compiling import fused

Mode = Literal["nearest", "bilinear", "bicubic"]


def coordinates(like: Tensor) -> Tensor:
    """``(x, y)`` of the pixels of ``(..., H, W)``, as ``(2, H, W)``."""
    y, x = (torch.arange(n, device=like.device, dtype=like.dtype) for n in like.shape[-2:])
    return torch.stack(torch.meshgrid(x, y, indexing="xy"))


def sample(pictures: Tensor, places: Tensor, mode: Mode = "bilinear") -> Tensor:
    """``(B, C, H, W)`` at ``(x, y)`` places ``(B, 2, h, w)``, as ``(B, C, h, w)``.

    Outside the picture its border continues.
    """
    grid = torch.empty_like(places, memory_format=torch.contiguous_format)
    for axis, length in enumerate((pictures.shape[3], pictures.shape[2])):
        grid[:, axis] = places[:, axis] * (2 / length) + (1 / length - 1)
    return _read(pictures, grid, mode)


def warp(pictures: Tensor, flow: Tensor, mode: Mode = "bilinear") -> Tensor:
    """Pull ``(B, C, H, W)`` back along flow ``(B, 2, H, W)``: ``warp(b, flow(a, b))`` is like a."""
    if pictures.ndim != 4 or flow.shape != (len(pictures), 2, *pictures.shape[2:]):
        raise ValueError(
            f"expected pictures (B, C, H, W) and flow (B, 2, H, W), got {tuple(pictures.shape)} "
            f"and {tuple(flow.shape)}"
        )
    return _read(pictures, _grid(flow), mode)


def stays_inside(flow: Tensor) -> Tensor:
    """Which pixels flow ``(B, 2, H, W)`` leaves within the frame, ``(B, H, W)``."""
    x, y = _targets(flow)
    return (x.abs() <= 1) & (y.abs() <= 1)


def _targets(flow: Tensor) -> list[Tensor]:
    """From -1 to 1 between the frame's outer edges."""
    targets = []
    for axis, length in enumerate((flow.shape[3], flow.shape[2])):
        start = torch.arange(length, device=flow.device, dtype=flow.dtype).view(-1, *[1] * axis)
        targets.append((2 * (flow[:, axis] + start) + 1) / length - 1)
    return targets


@fused
def _grid(flow: Tensor) -> Tensor:
    return torch.stack(_targets(flow), 1)


def _read(pictures: Tensor, grid: Tensor, mode: Mode) -> Tensor:
    if not pictures.is_floating_point():
        raise ValueError(f"pictures must be floating point, got {pictures.dtype}: call .float()")
    return F.grid_sample(pictures, grid.permute(0, 2, 3, 1), mode, "border", align_corners=False)
