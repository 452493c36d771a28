"""torchvision's RAFT, for frames of any size."""

from typing import Literal

from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from vidrec.motion.flow.base import check_pair
from vidrec.ops.batches import in_pieces
from vidrec.ops.pretrained import torchvision_model

_STRIDE, _SMALLEST_SIDE = 8, 128
_CORRELATIONS = 1 << 26  # held at once; they grow with the square of a frame's pixels


class Raft(nn.Module):
    """Teed and Deng's network.

    Args:
        weights: ``default``, one of torchvision's names such as ``C_T_V2``, or a ``.pth`` file.
            None leaves them random.
        updates: Recurrent steps.
    """

    def __init__(
        self,
        name: Literal["raft_large", "raft_small"] = "raft_large",
        weights: str | None = "default",
        updates: PositiveInt = 12,
    ) -> None:
        super().__init__()
        self.model, self.updates = torchvision_model(name, weights, "flow.weights"), updates
        self.eval()

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        """Frames ``(B, 3, H, W)``, ``uint8`` or in [0, 1], to flow ``(B, 2, H, W)`` in pixels."""
        check_pair(a, b)
        pixels = _CORRELATIONS * _STRIDE**4 // (a.shape[2] * a.shape[3])
        return in_pieces(self._solve, min(pixels, 1_000_000), a, b, least=1)

    def _solve(self, a: Tensor, b: Tensor) -> Tensor:
        height, width = a.shape[2:]
        below, right = (max(-n % _STRIDE, _SMALLEST_SIDE - n) for n in (height, width))
        scale = 2.0 if a.is_floating_point() else 2 / 255
        a, b = (
            F.pad(frames.expand(-1, 3, -1, -1) * scale - 1, (0, right, 0, below), "replicate")
            for frames in (a, b)
        )
        return self.model(a, b, self.updates)[-1][..., :height, :width]
