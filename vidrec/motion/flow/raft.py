"""torchvision's RAFT, for frames of any size."""

from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from vidrec.motion.flow.base import check_pair, resize_flow
from vidrec.ops.batches import in_pieces
from vidrec.ops.pretrained import torchvision_model
from vidrec.ops.resize import fitted_size, resized

_STRIDE, _SMALLEST_SIDE = 8, 128
_CORRELATIONS = 1 << 26  # held at once; they grow with the square of a frame's pixels


class Raft(nn.Module):
    """Teed and Deng's network.

    Args:
        weights: ``default``, one of torchvision's names such as ``C_T_V2``, or a ``.pth`` file.
            None leaves them random.
        updates: Recurrent steps.
        pixels: Larger frames are solved at this size, as memory grows with its square: one pair's
            correlations take 4 GB at 1080p.
    """

    def __init__(
        self,
        name: Literal["raft_large", "raft_small"] = "raft_large",
        weights: str | None = "default",
        updates: PositiveInt = 12,
        pixels: PositiveInt = 540 * 960,
    ) -> None:
        super().__init__()
        self.model, self.updates = torchvision_model(name, weights, "flow.weights"), updates
        self.pixels = pixels
        self.eval()

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        """Frames ``(B, 3, H, W)``, ``uint8`` or in [0, 1], to flow ``(B, 2, H, W)`` in pixels."""
        check_pair(a, b)
        whole = a.shape[2], a.shape[3]
        if not len(a):
            return a.new_zeros(0, 2, *whole, dtype=torch.float32)
        size = fitted_size(whole, self.pixels)
        pixels = min(_CORRELATIONS * _STRIDE**4 // (size[0] * size[1]), 1_000_000)
        flow = in_pieces(self._solve, pixels, resized(a, size), resized(b, size), least=1)
        return flow if size == whole else resize_flow(flow, whole)

    def _solve(self, a: Tensor, b: Tensor) -> Tensor:
        height, width = a.shape[2:]
        below, right = (max(-n % _STRIDE, _SMALLEST_SIDE - n) for n in (height, width))
        a, b = (
            F.pad(frames.expand(-1, 3, -1, -1) * 2 - 1, (0, right, 0, below), "replicate")
            for frames in (a, b)
        )
        return self.model(a, b, self.updates)[-1][..., :height, :width]
