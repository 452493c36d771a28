"""Random crops and colour changes on the device, the same for all frames of a clip."""

import torch
from kornia.enhance import (
    adjust_brightness_accumulative,
    adjust_contrast_with_mean_subtraction,
    adjust_saturation_with_gray_subtraction,
)
from kornia.geometry.transform import remap
from torch import Tensor

DRAWS = 8  # random numbers for each clip


def augment(
    clips: Tensor,
    draws: Tensor,
    size: tuple[int, int],
    smallest_crop: float = 0.75,
    colour: float = 0.2,
    mirror: bool = False,
) -> Tensor:
    """Crop, scale and recolour clips.

    The caller brings the random numbers, so a clip's augmentation does not depend on the batch or
    the process that it is in.

    Args:
        clips: ``(B, T, 3, H, W)`` in [0, 1].
        draws: ``(B, DRAWS)``, uniform in [0, 1).
        size: ``(height, width)`` of the result.
        smallest_crop: The least share of each side that is kept.
        colour: Brightness, contrast and saturation change by up to this share.
        mirror: Whether half of the clips are flipped left to right.
    """
    if clips.ndim != 5 or draws.shape != (len(clips), DRAWS):
        raise ValueError(
            f"need clips (B, T, 3, H, W) and draws (B, {DRAWS}), got {clips.shape}, {draws.shape}"
        )
    share_y, share_x, shift_y, shift_x, flip, *gains = draws.to(clips.dtype).unbind(1)

    def coordinates(source: int, target: int, share: Tensor, shift: Tensor) -> Tensor:
        kept = source * (1 - (1 - smallest_crop) * share[:, None])
        steps = (torch.arange(target, device=clips.device, dtype=clips.dtype) + 0.5) / target
        return (source - kept) * shift[:, None] + kept * steps - 0.5

    y = coordinates(clips.shape[3], size[0], share_y, shift_y)
    x = coordinates(clips.shape[4], size[1], share_x, shift_x)
    if mirror:
        x = torch.where(flip[:, None] < 0.5, x.flip(1), x)
    x, y = torch.broadcast_tensors(x[:, None], y[:, :, None])
    cropped = remap(clips.flatten(1, 2), x, y, padding_mode="border", align_corners=True)

    # As one tall picture, the frames of a clip share the mean that contrast turns about.
    tall = cropped.unflatten(1, (-1, 3)).transpose(1, 2).flatten(2, 3)
    brightness, contrast, saturation = (1 + colour * (2 * gain - 1) for gain in gains)
    tall = adjust_brightness_accumulative(tall, brightness)
    tall = adjust_contrast_with_mean_subtraction(tall, contrast)
    tall = adjust_saturation_with_gray_subtraction(tall, saturation)
    return tall.unflatten(2, (-1, size[0])).transpose(1, 2)
