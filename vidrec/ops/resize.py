"""Scaling frames to a working size."""

import torch
from torch import Tensor
from torch.nn import functional as F


def fitted_size(size: tuple[int, ...], pixels: int) -> tuple[int, int]:
    """``(height, width)`` in the same proportions with about ``pixels``, but never larger."""
    scale = min(1.0, (pixels / (size[0] * size[1])) ** 0.5)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def resized(frames: Tensor, size: tuple[int, int]) -> Tensor:
    """``(B, 3, H, W)``, ``uint8`` or in [0, 1], to float in [0, 1] at a size, without aliasing."""
    white = 1 if frames.is_floating_point() else 255
    if frames.shape[2:] != size:
        # A CPU scales bytes several times faster than floats; a GPU has no kernel for them.
        frames = frames if frames.is_cpu and frames.dtype == torch.uint8 else frames.float()
        frames = F.interpolate(frames, size, mode="bilinear", antialias=True)
    return frames.to(torch.float32, memory_format=torch.contiguous_format) / white


def stacked(frames: list[Tensor]) -> Tensor:
    """Frames ``(3, H, W)`` as a batch with channels last in memory, as readers give them."""
    return torch.stack([frame.permute(1, 2, 0) for frame in frames]).permute(0, 3, 1, 2)
