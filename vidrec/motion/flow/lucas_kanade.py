"""Pyramidal Lucas-Kanade, for every pixel and for given points."""

from typing import NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from vidrec.motion.flow.base import check_pair
from vidrec.motion.flow.refinement import despeckle
from vidrec.ops.batches import in_pieces
from vidrec.ops.colour import grey
from vidrec.ops.compiling import counted, fused
from vidrec.ops.pyramid import double, halve, pyramid
from vidrec.ops.sampling import coordinates, sample, stays_inside, warp
from vidrec.ops.stencils import X, Y, derivative

_SMALLEST_SIDE = 12
_DAMPING = 0.1  # squared grey levels: a flat window keeps the flow that it has
_PIXELS = 1_000_000


class LucasKanade(nn.Module):
    """Dense flow that is constant within a Gaussian window.

    Args:
        window: Octaves of blur: a deviation of about 3 pixels for 2, and 6.5 for 3.
        iterations: At each level.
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
        for first, second in _coarse_to_fine(a, b):
            size = first.shape[2:]
            flow = first.new_zeros(len(a), 2, *size) if flow is None else double(2 * flow, size)
            for _ in range(self.iterations):
                moments = [_dense_moments(first, warp(second, flow), flow)]
                for _ in range(self.window):
                    moments.append(halve(moments[-1]))
                flow = despeckle(_least_squares(moments.pop()))
                for finer in reversed(moments):
                    flow = double(flow, finer.shape[2:])
        assert flow is not None
        return flow


class Tracked(NamedTuple):
    points: Tensor  # (B, N, 2): where each is in the second frame
    found: Tensor  # bool (B, N): in both frames, and on enough texture
    texture: Tensor  # (B, N): the smaller eigenvalue of the window's structure, in grey levels²


def track_points(
    a: Tensor, b: Tensor, points: Tensor, window: int = 21, levels: int = 4, iterations: int = 8
) -> Tracked:
    """Follow ``(x, y)`` points ``(B, N, 2)`` from frames ``a`` to ``b``, both ``(B, 3, H, W)``."""
    check_pair(a, b)
    if points.ndim != 3 or (len(points), points.shape[2]) != (len(a), 2):
        raise ValueError(f"points must be ({len(a)}, N, 2), got {tuple(points.shape)}")
    if min(window, levels, iterations) < 1:
        raise ValueError(f"settings must be positive, got {window=}, {levels=}, {iterations=}")
    with counted(a):
        pairs = _coarse_to_fine(a, b)[-levels:]
        points = points.to(pairs[0][0].dtype)
        offsets = (
            coordinates(points.new_empty(window, window)).flatten(1)[:, None] - (window - 1) / 2
        )
        each = max(1, _PIXELS * (1 if a.is_cpu else 32) // max(1, len(a) * window**2))
        stacks = [(torch.cat([p, derivative(p, X), derivative(p, Y)], 1), q) for p, q in pairs]
        results = [_follow(stacks, some, offsets, iterations) for some in points.split(each, 1)]
    moved, texture = (torch.cat(parts, 1) for parts in zip(*results, strict=True))
    found = texture > _DAMPING
    for axis, length in enumerate((a.shape[3], a.shape[2])):
        for place in (points[..., axis], moved[..., axis]):
            found &= (place >= -0.5) & (place <= length - 0.5)
    return Tracked(moved, found, texture)


def _follow(
    levels: list[tuple[Tensor, Tensor]], points: Tensor, offsets: Tensor, iterations: int
) -> tuple[Tensor, Tensor]:
    shift = torch.zeros_like(points.mT[..., None])  # (B, 2, N, 1)
    for octave, (first, second) in zip(reversed(range(len(levels))), levels, strict=True):
        places, shift = points.mT[..., None] / 2**octave + offsets, 2 * shift
        patch, ix, iy = sample(first, places).split(1, 1)
        structure = torch.cat([(p * q).mean(3, True) for p, q in ((ix, ix), (ix, iy), (iy, iy))], 1)
        xx, xy, yy = structure.split(1, 1)
        damped = torch.cat([xx + _DAMPING, xy, yy + _DAMPING], 1)
        for _ in range(iterations):
            change = patch - sample(second, places + shift)
            pulls = [(gradient * change).mean(3, True) for gradient in (ix, iy)]
            shift = shift + _least_squares(torch.cat([damped, *pulls], 1))
    texture = (xx + yy) / 2 - torch.hypot((xx - yy) / 2, xy)
    return points + shift[..., 0].mT, texture[:, 0, :, 0]


def _coarse_to_fine(a: Tensor, b: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Band-pass levels, in which a change of exposure leaves little trace."""
    firsts, seconds = (
        [p - double(halve(p), p.shape[2:]) for p in pyramid(grey(frames), _SMALLEST_SIDE)]
        for frames in (a, b)
    )
    return list(zip(firsts, seconds, strict=True))[::-1]


@fused
def _dense_moments(a: Tensor, warped: Tensor, flow: Tensor) -> Tensor:
    """Each pixel's constraint on the whole flow, not on its change, so that windows can mix."""
    (u, v), mean, seen = flow.unbind(1), (a + warped)[:, 0] / 2, stays_inside(flow)
    ix, iy = (torch.where(seen, derivative(mean, axis), 0) for axis in (X, Y))
    along = ix * u + iy * v - (warped - a)[:, 0]
    structure = ix * ix + _DAMPING, ix * iy, iy * iy + _DAMPING
    return torch.stack([*structure, ix * along + _DAMPING * u, iy * along + _DAMPING * v], 1)


def _least_squares(moments: Tensor) -> Tensor:
    xx, xy, yy, for_u, for_v = moments.unbind(1)
    determinant = (xx * yy - xy * xy).maximum(_DAMPING * (xx + yy - _DAMPING))
    return torch.stack([yy * for_u - xy * for_v, xx * for_v - xy * for_u], 1) / determinant[:, None]
