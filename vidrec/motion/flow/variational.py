"""Coarse-to-fine variational flow with matching and occlusion handling."""

from functools import partial
from itertools import chain

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from vidrec.motion.flow.base import check_pair
from vidrec.motion.flow.refinement import despeckle, exposed_alike, refine, stiffness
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

    Coarse levels are searched, in both directions. A pixel may jump to a block match or to a
    neighbour's flow; where the directions then disagree, it is taken to be occluded, and filled
    from its own side of the picture's edges. Fine levels only polish that.

    Args:
        finest: The last level to solve: 0 is full size, 1 half. The result is always full size.
        warps: Linearisations at that level. Before the second, the neighbours' flow is tried.
        search_side: Coarser levels whose shorter side is at most this are searched.
        search_warps: Linearisations at each of those.
        fill: How many pixels into an occlusion each level fills.
        smoothness: The weight of the flow's total variation.
    """

    def __init__(
        self,
        finest: NonNegativeInt = 0,
        warps: PositiveInt = 3,
        search_warps: PositiveInt = 4,
        search_side: NonNegativeInt = 400,
        fill: NonNegativeInt = 10,
        smoothness: PositiveFloat = 0.5,
    ) -> None:
        super().__init__()
        self.finest, self.warps, self.search_warps = finest, warps, search_warps
        self.search_side, self.fill = search_side, fill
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
        firsts, seconds = (pyramid(grey(frames), _SMALLEST_SIDE) for frames in (a, b))
        finest = min(self.finest, len(firsts) - 1)
        flow = firsts[-1].new_zeros(2 * len(a), 2, *firsts[-1].shape[2:])
        trust = torch.ones_like(flow[:, :1])
        for level, (first, second) in reversed(list(enumerate(zip(firsts, seconds, strict=True)))):
            size = first.shape[2:]
            is_searched = level > finest and min(size) <= self.search_side
            if not is_searched and len(flow) > directions * len(a):
                flow, trust = flow[::2], trust[::2]
            if flow.shape[2:] != size:
                flow = double(2 * flow, size)
                trust = double(trust, size) if level >= finest and not is_searched else trust
            if is_searched:
                flow, trust = in_pieces(
                    self._search, _CACHE_PIXELS, _interleaved(first, second), flow
                )
            elif level >= finest:
                if directions == 2:
                    first, second = _interleaved(first, second), _interleaved(second, first)
                polish = partial(self._polish, is_last=level == finest)
                flow = in_pieces(polish, _CACHE_PIXELS, first, second, flow, trust)
        return flow

    def _search(self, a: Tensor, flow: Tensor) -> tuple[Tensor, Tensor]:
        b = exposed_alike(a, _partners(a), flow)
        ties, trust = stiffness(a) * self.smoothness, torch.ones_like(a)
        matches = [match_blocks(a, b)] if min(a.shape[2:]) >= _SMALLEST_MATCHED else []
        flow = despeckle(choose(a, b, flow, trust, chain(neighbours_flows(flow, _JUMP), matches)))
        for _ in range(self.search_warps - 1):
            flow = refine(a, b, flow, ties, trust, "bilinear")
        flow, trust = fill_occlusions(a, flow, _partners(flow), self.fill)
        return despeckle(refine(a, b, flow, ties, trust, "bilinear")), trust

    def _polish(self, a: Tensor, b: Tensor, flow: Tensor, trust: Tensor, is_last: bool) -> Tensor:
        b = exposed_alike(a, b, flow)
        ties, warps = stiffness(a) * self.smoothness, self.warps if is_last else max(self.warps, 2)
        for done in range(warps):
            if done == 1:
                flow = despeckle(choose(a, b, flow, trust, neighbours_flows(flow, _JUMP)))
            flow = refine(a, b, flow, ties, trust, "bicubic" if is_last else "bilinear")
        return despeckle(flow)


def _interleaved(a: Tensor, b: Tensor) -> Tensor:
    """A pair's two directions are neighbours in the batch."""
    return torch.stack([a, b], 1).flatten(0, 1)


def _partners(batch: Tensor) -> Tensor:
    return batch.unflatten(0, (-1, 2)).flip(1).flatten(0, 1)


def fast_flow() -> VariationalFlow:
    """The preset of ``flow=fast``."""
    return VariationalFlow(finest=1, warps=1, search_warps=3, search_side=80, fill=4)
