"""From masks at the working size to the frames' own."""

from torch import Tensor
from torch.nn import functional as F

from vidrec.ops.batches import in_pieces
from vidrec.ops.pyramid import BINOMIAL
from vidrec.ops.stencils import blurred


def enlarged(masks: Tensor, frames: Tensor) -> Tensor:
    """Bool ``(B, h, w)`` to the size of frames ``(B, 3, H, W)``, with a smooth outline."""
    return _soft(masks, frames)[:, 0] > 0.5


def snapped_to_edges(masks: Tensor, frames: Tensor) -> Tensor:
    """As `enlarged`, with the outline drawn to the ``uint8`` frames' edges by a guided filter."""
    from kornia.filters import guided_blur  # slow to import

    height, width = frames.shape[2:]
    step = max(1, round(height / masks.shape[1]))  # the filter is fitted at the working size
    margins = 0, max(-width % step, 3 * step - width), 0, max(-height % step, 3 * step - height)

    def snap(masks: Tensor, frames: Tensor) -> Tensor:
        guide, soft = (F.pad(p, margins, "replicate") for p in (frames / 255, _soft(masks, frames)))
        fitted = guided_blur(guide.contiguous(), soft, 4 * step + 1, 1e-3, subsample=step)
        return fitted[:, 0, :height, :width] > 0.5

    return in_pieces(snap, 2 * masks[0].numel(), masks, frames)


def _soft(masks: Tensor, frames: Tensor) -> Tensor:
    return F.interpolate(
        blurred(masks[:, None].float(), BINOMIAL), frames.shape[2:], mode="bilinear"
    )
