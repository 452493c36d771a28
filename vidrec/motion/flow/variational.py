"""Coarse-to-fine variational flow with matching and occlusion handling."""

from functools import partial
from itertools import chain

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from vidrec.motion.flow.base import check_pair
from vidrec.motion.flow.refinement import despeckle, refine, stiffness
from vidrec.motion.flow.search import choose, fill_occlusions, match_blocks, neighbours_flows
from vidrec.ops.batches import in_pieces
from vidrec.ops.colour import grey
from vidrec.ops.compiling import counted
from vidrec.ops.pyramid import double, pyramid

_SMALLEST_SIDE, _SMALLEST_MATCHED = 10, 24
_JUMP = 8  # pixels to the neighbours whose flow is tried
_BATCH_PIXELS = 8_000_000  # small levels need many pairs to outweigh the cost of a call
_CACHE_PIXELS = 320_000  # what a CPU's cache holds through the sweeps


class VariationalFlow(nn.Module):
    """Dense flow that keeps motion edges and finds large displacements.

    Each coarse level is solved in both directions. A pixel may jump to a block match or to a
    neighbour's flow; where the directions then disagree, it is taken to be occluded, and filled
    from its own side of the picture's edges. The finest level is solved forwards only.

    Args:
        finest: The last level to solve: 0 is full size, 1 half. The result is always full size.
        warps: Linearisations at that level.
        coarse_warps: The same at each coarser level.
        sharpen: Also try the neighbours' flow at the finest level.
        match_side: Blocks are matched on coarse levels whose shorter side is at most this.
        fill: How many pixels into an occlusion each level fills.
        smoothness: The weight of the flow's total variation.
    """

    def __init__(
        self,
        finest: NonNegativeInt = 0,
        warps: PositiveInt = 3,
        coarse_warps: PositiveInt = 4,
        sharpen: bool = True,
        match_side: NonNegativeInt = 400,
        fill: NonNegativeInt = 10,
        smoothness: PositiveFloat = 0.5,
    ) -> None:
        super().__init__()
        self.finest, self.warps, self.coarse_warps = finest, warps, coarse_warps
        self.sharpen, self.match_side, self.fill = sharpen, match_side, fill
        self.smoothness = smoothness

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        """Frames ``(B, 3, H, W)``, ``uint8`` or in [0, 1], to flow ``(B, 2, H, W)`` in pixels."""
        check_pair(a, b)
        with counted(a):
            return in_pieces(self._solve, _BATCH_PIXELS, a, b)

    def both_ways(self, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        """``self(a, b)`` and ``self(b, a)``, which share their coarse levels."""
        check_pair(a, b)
        with counted(a):
            flow = in_pieces(partial(self._solve, directions=2), _BATCH_PIXELS, a, b)
        return flow[::2], flow[1::2]

    def _solve(self, a: Tensor, b: Tensor, directions: int = 1) -> Tensor:
        # Each pair's two directions are neighbours in the batch.
        levels = pyramid(torch.stack([grey(a), grey(b)], 1).flatten(0, 1), _SMALLEST_SIDE)
        finest = min(self.finest, len(levels) - 1)
        wanted = slice(None, None, 2 // directions)
        flow = levels[-1].new_zeros(2 * len(a), 2, *levels[-1].shape[2:])
        trust = torch.ones_like(levels[-1])
        for level in range(len(levels) - 1, finest, -1):
            if level < len(levels) - 1:
                flow = double(2 * flow, levels[level].shape[2:])
            flow, trust = in_pieces(self._coarse_level, _CACHE_PIXELS, levels[level], flow)
        flow, trust, frames = flow[wanted], trust[wanted], levels[finest]
        if finest < len(levels) - 1:
            flow, trust = double(2 * flow, frames.shape[2:]), double(trust, frames.shape[2:])
        inputs = frames[wanted].contiguous(), _partners(frames)[wanted].contiguous(), flow, trust
        flow = in_pieces(self._finest_level, _CACHE_PIXELS, *inputs)
        for level in reversed(range(finest)):
            flow = double(2 * flow, levels[level].shape[2:])
        return flow

    def _coarse_level(self, a: Tensor, flow: Tensor) -> tuple[Tensor, Tensor]:
        b, ties, trust = _partners(a), stiffness(a) * self.smoothness, torch.ones_like(a)
        is_matched = _SMALLEST_MATCHED <= min(a.shape[2:]) <= self.match_side
        others = chain(neighbours_flows(flow, _JUMP), [match_blocks(a, b)] if is_matched else [])
        flow = despeckle(choose(a, b, flow, trust, others))
        for left in reversed(range(self.coarse_warps)):
            if left == 0:
                flow, trust = fill_occlusions(a, flow, _partners(flow), self.fill)
            flow = despeckle(refine(a, b, flow, ties, trust, "bilinear"))
        return flow, trust

    def _finest_level(self, a: Tensor, b: Tensor, flow: Tensor, trust: Tensor) -> Tensor:
        ties = stiffness(a) * self.smoothness
        for done in range(self.warps):
            if self.sharpen and done == min(1, self.warps - 1):
                flow = despeckle(choose(a, b, flow, trust, neighbours_flows(flow, _JUMP)))
            flow = despeckle(refine(a, b, flow, ties, trust, "bicubic"))
        return flow


def _partners(batch: Tensor) -> Tensor:
    return batch.unflatten(0, (-1, 2)).flip(1).flatten(0, 1)


def fast_flow() -> VariationalFlow:
    """The preset of ``flow=fast``."""
    return VariationalFlow(finest=1, warps=1, coarse_warps=3, sharpen=False, match_side=100, fill=4)
