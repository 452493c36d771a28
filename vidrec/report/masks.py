"""Masks and maps drawn as ``uint8`` ``(3, H, W)`` pictures, on the input's device."""

import torch
from torch import Tensor

from vidrec.metrics.geometry import dilate

_TINT, _BOX, _TRUTH = (255, 0, 96), (255, 230, 0), (0, 255, 255)


def draw_mask(
    frame: Tensor,
    mask: Tensor,
    box: tuple[int, int, int, int] | None = None,
    truth: Tensor | None = None,
) -> Tensor:
    """A copy of the frame with a ``bool`` ``(H, W)`` mask tinted red.

    ``box`` (``x1, y1, x2, y2``, ends excluded) is drawn in yellow, and the outline of the mask
    ``truth`` in cyan.
    """
    if mask.shape != frame.shape[1:] or mask.dtype != torch.bool:
        raise ValueError(f"mask must be bool {frame.shape[1:]}, got {mask.dtype} {mask.shape}")
    width = max(1, round(max(mask.shape) / 300))
    picture, shift = frame.contiguous().clone(), mask.view(torch.uint8)
    for channel, tint in zip(picture, _TINT, strict=True):
        channel.bitwise_right_shift_(shift).add_(shift, alpha=tint // 2)  # half of each
    if truth is not None:
        outline = truth & dilate(~truth, width + 1)
        for channel, value in zip(picture, _TRUTH, strict=True):
            channel.masked_fill_(outline, value)
    if box is not None:
        x1, y1, x2, y2 = (max(edge, 0) for edge in box)
        for inner, value in zip(picture[:, y1:y2, x1:x2], _BOX, strict=True):
            for side in (inner[:width], inner[-width:], inner[:, :width], inner[:, -width:]):
                side.fill_(value)
    return picture


def draw_map(values: Tensor, white: float = 1.0) -> Tensor:
    """``(H, W)`` values in grey, from black at 0 up to ``white``. NaN is blue."""
    grey = (values.float() * (255 / white)).clamp(0, 255).round()
    return torch.stack([grey.nan_to_num(unknown) for unknown in (30, 60, 160)]).byte()
