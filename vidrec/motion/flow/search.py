"""The jumps that descent cannot make: to a distant match, to a neighbour's flow, into occlusions.

Pictures are grey, from 0 to 255, ``(B, 1, H, W)``.
"""

from collections.abc import Iterable, Iterator
from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.motion.flow.base import disagrees
from vidrec.motion.flow.refinement import edge_steps
from vidrec.ops.batches import in_pieces
from vidrec.ops.compiling import fused
from vidrec.ops.pyramid import BINOMIAL
from vidrec.ops.sampling import stays_inside, warp
from vidrec.ops.stencils import X, Y, blurred, derivative, neighbour

_CELL, _REACH = 4, 16  # pixels: each cell is matched from -16 to 15 on both axes
_FAR = 0.05  # cost of a pixel of displacement, which settles ties in favour of rest
_MATCH_PIXELS = 60_000  # at once: each holds 64 costs
_WORST_COST = 15.0
_CLEARLY, _MARGIN = 0.9, 0.05  # a rival must cost this share of the present flow, less the margin
_FILL_STEP = 2.0  # what a step costs on flat ground, in grey levels


def match_blocks(a: Tensor, b: Tensor) -> Tensor:
    """Flow in whole pixels, by exhaustive search for overlapping 12 x 12 blocks."""
    return in_pieces(_match_blocks, _MATCH_PIXELS, a.detach(), b.detach())


def _match_blocks(a: Tensor, b: Tensor) -> Tensor:
    height, width = a.shape[2:]
    cells = 0, -width % _CELL, 0, -height % _CELL
    a = F.pad(_detail(a), cells, "replicate")
    b = F.pad(_detail(b), [n + _REACH for n in cells], "replicate")
    rows, columns = a.shape[2] // _CELL, a.shape[3] // _CELL
    windows = b[:, 0].unfold(1, 2 * _REACH + _CELL, _CELL).unfold(2, 2 * _REACH + _CELL, _CELL)
    blocks = a.view(-1, rows, _CELL, columns, _CELL).transpose(2, 3)
    blocks, windows = blocks.contiguous(), windows.contiguous()
    distance = (torch.arange(2 * _REACH, device=a.device, dtype=a.dtype) - _REACH).abs()
    far = _FAR * (distance[:, None] + distance).flatten()
    best = _best_shift(_cell_costs(blocks, windows), far)
    flow = torch.stack([best % (2 * _REACH), best // (2 * _REACH)], 1).to(a.dtype) - _REACH
    return F.interpolate(flow, scale_factor=_CELL)[..., :height, :width].contiguous()


@fused
def _detail(pictures: Tensor) -> Tensor:
    return pictures - blurred(pictures, BINOMIAL)


@fused
def _cell_costs(blocks: Tensor, windows: Tensor) -> Tensor:
    side = 2 * _REACH
    terms = (
        (windows[..., i : i + side, j : j + side] - blocks[..., i, j, None, None]).abs_()
        for i in range(_CELL)
        for j in range(_CELL)
    )
    return reduce(Tensor.add_, terms).flatten(3)


@fused
def _best_shift(cost: Tensor, far: Tensor) -> Tensor:
    for axis in (1, 2):
        last, cells = cost.shape[axis] - 1, torch.arange(cost.shape[axis], device=cost.device)
        before, after = (cost.index_select(axis, (cells + s).clamp(0, last)) for s in (-1, 1))
        cost = (before + after) * 0.25 + cost * 0.5
    # The shift's number rides in the low bits: a plain minimum is far quicker than argmin.
    count = cost.shape[3]
    numbers = torch.arange(count, device=cost.device, dtype=torch.int32)
    return (((cost + far) * 64).int() * count + numbers).amin(3) % count


def neighbours_flows(flow: Tensor, distance: int) -> Iterator[Tensor]:
    return (neighbour(flow, step, axis) for step in (distance, -distance) for axis in (X, Y))


def choose(a: Tensor, b: Tensor, flow: Tensor, trust: Tensor, others: Iterable[Tensor]) -> Tensor:
    """Give each trusted pixel the candidate that explains its 3 x 3 patch clearly best."""
    to_beat = _CLEARLY * _mismatch(a, warp(b, flow)) - _MARGIN
    to_beat = torch.where(stays_inside(flow)[:, None] & (trust > 0.5), to_beat, 0)
    for other in others:
        to_beat, flow = _keep_better(to_beat, flow, _mismatch(a, warp(b, other)), other)
    return flow


@fused
def _mismatch(a: Tensor, warped: Tensor) -> Tensor:
    change = warped - a
    brightness = 0.6 * change.abs().clamp(max=3)  # any more, and a change of exposure would mislead
    cost = brightness + derivative(change, X).abs() + derivative(change, Y).abs()
    return blurred(cost.clamp(max=_WORST_COST), (1 / 3,) * 3)


@fused
def _keep_better(
    cost: Tensor, flow: Tensor, new_cost: Tensor, new: Tensor
) -> tuple[Tensor, Tensor]:
    is_better = (new_cost < cost) & stays_inside(new)[:, None]
    return torch.where(is_better, new_cost, cost), torch.where(is_better, new, flow)


def fill_occlusions(a: Tensor, flow: Tensor, backward: Tensor, reach: int) -> tuple[Tensor, Tensor]:
    """Where the two directions disagree, take the flow that is nearest without crossing edges.

    Returns the flow, and the trust in each pixel's data.
    """
    trust, steps = _consistent(a, flow, warp(backward, flow))
    distance = (trust < 0.5).to(a.dtype) * 1e4
    for _ in range(reach):
        distance, flow = _spread(distance, flow, steps)
    return flow, trust


@fused
def _consistent(a: Tensor, flow: Tensor, returning: Tensor) -> tuple[Tensor, Tensor]:
    wrong = (disagrees(flow, returning, 0.005, 0.5) & stays_inside(flow))[:, None].to(a.dtype)
    return torch.where(blurred(wrong) < 0.2, 1, 0.01).to(a.dtype), edge_steps(a) + _FILL_STEP


@fused
def _spread(distance: Tensor, flow: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
    least, nearest = distance, flow
    for axis, step in zip((X, Y), steps.split(1, 1), strict=True):
        for side, cost in ((1, step), (-1, neighbour(step, -1, axis))):
            way = neighbour(distance, side, axis) + cost
            nearest = torch.where(way < least, neighbour(flow, side, axis), nearest)
            least = torch.where(way < least, way, least)
    return least, nearest
