"""From masks at the working size to the frames' own."""

from torch import Tensor
from torch.nn import functional as F

from vidrec.ops.pyramid import BINOMIAL
from vidrec.ops.stencils import blurred


def enlarged(masks: Tensor, frames: Tensor) -> Tensor:
    """Bool ``(B, h, w)`` to the size of frames ``(B, 3, H, W)``, with a smooth outline."""
    return _soft(masks, frames)[:, 0] > 0.5


def _soft(masks: Tensor, frames: Tensor) -> Tensor:
    return F.interpolate(
        blurred(masks[:, None].float(), BINOMIAL), frames.shape[2:], mode="bilinear"
    )


snapped_to_edges = enlarged
