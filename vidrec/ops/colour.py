"""Colour conversions."""

from collections.abc import Callable

import torch
from torch import Tensor

from vidrec.errors import unknown
from vidrec.ops.compiling import fused

LUMA = 0.299, 0.587, 0.114


@fused
def grey(frames: Tensor) -> Tensor:
    """Luma from 0 to 255, ``(B, 1, H, W)``, of RGB or grey frames, ``uint8`` or in [0, 1]."""
    white = 255.0 if frames.is_floating_point() else 1.0
    if frames.shape[1] == 1:
        return frames * white
    red, green, blue = frames.split(1, 1)
    return (LUMA[0] * white * red + LUMA[1] * white * green + LUMA[2] * white * blue).contiguous()


def in_space(frames: Tensor, space: str) -> Tensor:
    """RGB ``(..., 3, H, W)`` in [0, 1] to one of `SPACES`, with each channel in [0, 1]."""
    if space not in SPACES:
        raise unknown("colour space", space, SPACES)
    return SPACES[space](frames)


def _hsv(frames: Tensor) -> Tensor:
    from kornia.color import rgb_to_hsv  # slow to import

    values = rgb_to_hsv(frames)
    values[..., 0, :, :] /= 2 * torch.pi
    return values


def _lab(frames: Tensor) -> Tensor:
    from kornia.color import rgb_to_lab

    light, a, b = rgb_to_lab(frames).unbind(-3)
    return torch.stack([light / 100, (a + 128) / 255, (b + 128) / 255], -3)


def _intensity(frames: Tensor) -> Tensor:
    return frames.mean(-3, keepdim=True)


def _rgi(frames: Tensor) -> Tensor:
    intensity = _intensity(frames)
    # The offset gives black the shares of grey.
    shares = (frames[..., :2, :, :] + 1e-3) / (3 * intensity + 3e-3)
    return torch.cat([shares, intensity], -3)


SPACES: dict[str, Callable[[Tensor], Tensor]] = {
    "hsv": _hsv,
    "lab": _lab,
    "rgi": _rgi,
    "hue": lambda frames: _hsv(frames)[..., :1, :, :],
    "intensity": _intensity,
}
