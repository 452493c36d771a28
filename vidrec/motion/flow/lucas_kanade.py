"""Pyramidal Lucas-Kanade for every pixel."""

from itertools import pairwise

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from vidrec.motion.flow.base import check_pair
from vidrec.motion.flow.refinement import despeckle
from vidrec.ops.batches import in_pieces
from vidrec.ops.colour import grey
from vidrec.ops.compiling import counted, fused
from vidrec.ops.pyramid import double, halve, pyramid
from vidrec.ops.sampling import stays_inside, warp
from vidrec.ops.stencils import X, Y, derivative

SMALLEST_SIDE = 12
DAMPING = 0.1  # squared grey levels: a flat window keeps the flow that it has
_PIXELS = 1_000_000


class LucasKanade(nn.Module):
    """Dense flow that is constant within a Gaussian window.

    Args:
        window: Octaves of blur: a deviation of about 3 pixels for 2, and 6.5 for 3.
        iterations: At each level but the finest, which needs only one.
    """

    def __init__(self, window: PositiveInt = 2, iterations: PositiveInt = 4) -> None:
        super().__init__()
        self.window, self.iterations = window, iterations

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        """Frames ``(B, 3, H, W)``, ``uint8`` or in [0, 1], to flow ``(B, 2, H, W)`` in pixels."""
        check_pair(a, b)
        with counted(a):
            return in_pieces(self._solve, _PIXELS, a, b)

    def _solve(self, a: Tensor, b: Tensor) -> Tensor:
        flow: Tensor | None = None
        levels = list(zip(_band_pass_levels(a), _band_pass_levels(b), strict=True))
        for level, (first, second) in enumerate(levels):
            size = first.shape[2:]
            flow = first.new_zeros(len(a), 2, *size) if flow is None else double(2 * flow, size)
            for _ in range(1 if level == len(levels) - 1 > 0 else self.iterations):
                moments = [_dense_moments(first, warp(second, flow), flow)]
                for _ in range(self.window):
                    moments.append(halve(moments[-1]))
                flow = despeckle(least_squares(moments.pop()))
                for finer in reversed(moments):
                    flow = double(flow, finer.shape[2:])
        assert flow is not None
        return flow


def _band_pass_levels(frames: Tensor) -> list[Tensor]:
    """From coarse to fine. A change of exposure leaves little trace in them."""
    levels = pyramid(grey(frames), SMALLEST_SIDE)
    levels.append(halve(levels[-1]))
    return [fine - double(coarse, fine.shape[2:]) for fine, coarse in pairwise(levels)][::-1]


@fused
def _dense_moments(a: Tensor, warped: Tensor, flow: Tensor) -> Tensor:
    """Each pixel's constraint on the whole flow, not on its change, so that windows can mix."""
    (u, v), mean, seen = flow.unbind(1), (a + warped)[:, 0] / 2, stays_inside(flow)
    ix, iy = (torch.where(seen, derivative(mean, axis), 0) for axis in (X, Y))
    along = ix * u + iy * v - (warped - a)[:, 0]
    structure = ix * ix + DAMPING, ix * iy, iy * iy + DAMPING
    return torch.stack([*structure, ix * along + DAMPING * u, iy * along + DAMPING * v], 1)


def least_squares(moments: Tensor) -> Tensor:
    """Solve each damped 2 x 2 system, given as ``xx, xy, yy`` and two constants along axis 1."""
    xx, xy, yy, for_u, for_v = moments.unbind(1)
    determinant = (xx * yy - xy * xy).maximum(DAMPING * (xx + yy - DAMPING))
    return torch.stack([yy * for_u - xy * for_v, xx * for_v - xy * for_u], 1) / determinant[:, None]
