"""Pyramidal Lucas-Kanade for given points."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.motion.flow.base import check_pair
from vidrec.motion.flow.lucas_kanade import DAMPING, SMALLEST_SIDE, least_squares
from vidrec.ops.colour import grey
from vidrec.ops.compiling import counted, fused
from vidrec.ops.pyramid import pyramid

_PIXELS = 1_000_000  # of windows at once


class Tracked(NamedTuple):
    points: Tensor  # (B, N, 2): where each is in the second frame
    found: Tensor  # bool (B, N): in both frames, and on enough texture
    texture: Tensor  # (B, N): the smaller eigenvalue of the window's structure, in grey levels²


def track_points(
    a: Tensor, b: Tensor, points: Tensor, window: int = 16, levels: int = 4, iterations: int = 4
) -> Tracked:
    """Follow ``(x, y)`` points ``(B, N, 2)`` from frames ``a`` to ``b``, both ``(B, 3, H, W)``."""
    check_pair(a, b)
    if points.ndim != 3 or (len(points), points.shape[2]) != (len(a), 2):
        raise ValueError(f"points must be ({len(a)}, N, 2), got {tuple(points.shape)}")
    if min(window, levels, iterations) < 1:
        raise ValueError(f"settings must be positive, got {window=}, {levels=}, {iterations=}")
    with counted(a):
        both = pyramid(torch.cat([grey(a), grey(b)]), SMALLEST_SIDE)[:levels]
        points, each = points.to(both[0].dtype), _PIXELS * (1 if a.is_cpu else 32) // window**2 + 1
        frames = torch.arange(len(a), device=a.device).repeat_interleave(points.shape[1])
        padded = [F.pad(level, (window + 2,) * 4, "replicate")[:, 0] for level in both]
        pieces = zip(frames.split(each), points.flatten(0, 1).split(each), strict=True)
        results = [_follow(padded, *piece, window, iterations) for piece in pieces]
    moved, texture = (
        torch.cat(p).unflatten(0, points.shape[:2]) for p in zip(*results, strict=True)
    )
    found = texture > DAMPING
    for axis, length in enumerate((a.shape[3], a.shape[2])):
        for place in (points[..., axis], moved[..., axis]):
            found &= (place >= -0.5) & (place <= length - 0.5)
    return Tracked(moved, found, texture)


def _follow(
    levels: list[Tensor], frames: Tensor, points: Tensor, window: int, iterations: int
) -> tuple[Tensor, Tensor]:
    shift = torch.zeros_like(points)
    for octave, level in reversed(list(enumerate(levels))):
        firsts, seconds = level.chunk(2)
        corners, shift = points / 2**octave + (window + 2) - (window - 1) / 2, 2 * shift
        ix, iy, moments = _template(_windows(firsts, window + 3), frames, corners - 1)
        for _ in range(iterations):
            shift = _step(ix, iy, moments, _windows(seconds, window + 1), frames, corners, shift)
    xx, xy, yy = moments.T[:3]
    return points + shift, (xx + yy) / 2 - torch.hypot((xx - yy) / 2, xy) - DAMPING


def _windows(pictures: Tensor, side: int) -> Tensor:
    """A view of every square of ``(B, H, W)``, by its top left corner."""
    return pictures.unfold(1, side, 1).unfold(2, side, 1)


def _patches(windows: Tensor, frames: Tensor, corners: Tensor) -> Tensor:
    """All pixels of a patch share their bilinear weights, so whole rows can be read."""
    x, y = (corners[:, k].nan_to_num(0).clamp(0, windows.shape[2 - k] - 1) for k in (0, 1))
    whole = windows[frames, y.long(), x.long()]
    rows = whole[:, :-1].lerp(whole[:, 1:], y.frac()[:, None, None])
    return rows[..., :-1].lerp(rows[..., 1:], x.frac()[:, None, None])


@fused
def _template(windows: Tensor, frames: Tensor, corners: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Gradients without their mean, which makes the step blind to a change of brightness."""
    patch = _patches(windows, frames, corners)
    steps = patch[:, 1:-1, 2:] - patch[:, 1:-1, :-2], patch[:, 2:, 1:-1] - patch[:, :-2, 1:-1]
    ix, iy = ((step - step.mean((1, 2), True)) / 2 for step in steps)
    middle = patch[:, 1:-1, 1:-1]
    products = (ix, ix), (ix, iy), (iy, iy), (ix, middle), (iy, middle)
    xx, xy, yy, on_x, on_y = ((p * q).mean((1, 2)) for p, q in products)
    return ix, iy, torch.stack([xx + DAMPING, xy, yy + DAMPING, on_x, on_y], 1)


@fused
def _step(
    ix: Tensor,
    iy: Tensor,
    moments: Tensor,
    windows: Tensor,
    frames: Tensor,
    corners: Tensor,
    shift: Tensor,
) -> Tensor:
    patch = _patches(windows, frames, corners + shift)
    pulls = torch.stack([(gradient * patch).mean((1, 2)) for gradient in (ix, iy)], 1)
    return shift + least_squares(torch.cat([moments[:, :3], moments[:, 3:] - pulls], 1))
