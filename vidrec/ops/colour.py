"""Colour conversions."""

from torch import Tensor

from vidrec.ops.compiling import fused


@fused
def grey(frames: Tensor) -> Tensor:
    """Luma from 0 to 255, ``(B, 1, H, W)``, of RGB or grey frames, ``uint8`` or in [0, 1]."""
    white = 255.0 if frames.is_floating_point() else 1.0
    if frames.shape[1] == 1:
        return frames * white
    red, green, blue = frames.split(1, 1)
    return (0.299 * white * red + 0.587 * white * green + 0.114 * white * blue).contiguous()
