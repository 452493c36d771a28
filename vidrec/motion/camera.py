"""The camera's motion, fitted robustly to flow, and what is left of flow without it."""

from functools import cache
from typing import Protocol

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from vidrec.motion.flow.base import root, squared_length
from vidrec.ops.sampling import coordinates

_POINTS, _HYPOTHESES, _REFITS = 1000, 96, 4
_LEAST_POINTS, _LEAST_INLIERS = 50, 25
_TUKEY = 4.685 * 1.4826  # times the median residual


class Camera(Protocol):
    """From flow ``(B, 2, H, W)`` to matrices ``(B, 3, 3)`` that carry ``(x, y, 1)`` along it.

    ``ignore``, bool ``(B, H, W)``, marks pixels such as people that must not count.
    """

    def __call__(self, flow: Tensor, ignore: Tensor | None = None) -> Tensor: ...


class StillCamera(nn.Module):
    def forward(self, flow: Tensor, ignore: Tensor | None = None) -> Tensor:
        return torch.eye(3, device=flow.device, dtype=flow.dtype).repeat(len(flow), 1, 1)


class HomographyCamera(nn.Module):
    """RANSAC over a grid of points, then least squares with Tukey's weights.

    A frame with no more than 50 usable points or 25 inliers gets the identity.

    Args:
        tolerance: Pixels within which flow agrees with a candidate.
    """

    unknowns = 8

    def __init__(self, tolerance: PositiveFloat = 1.0) -> None:
        super().__init__()
        self.tolerance = tolerance

    def forward(self, flow: Tensor, ignore: Tensor | None = None) -> Tensor:
        if flow.ndim != 4 or flow.shape[1] != 2:
            raise ValueError(f"flow must be (B, 2, H, W), got {tuple(flow.shape)}")
        if ignore is not None and (ignore.dtype, ignore.shape) != (torch.bool, flow[:, 0].shape):
            expected = tuple(flow[:, 0].shape)
            raise ValueError(f"ignore must be bool {expected}, got {ignore.dtype} {ignore.shape}")
        height, width = flow.shape[2:]
        step = max(1, round((height * width / _POINTS) ** 0.5))
        grid = (
            ...,
            slice(min(step, height) // 2, None, step),
            slice(min(step, width) // 2, None, step),
        )
        # Coordinates within ±1 keep the equations well conditioned.
        unit, middle = max(height, width) / 2, ((width - 1) / 2, (height - 1) / 2)
        to_pixels = flow.new_tensor(
            [[unit, 0, middle[0]], [0, unit, middle[1]], [0, 0, 1]], dtype=torch.float64
        )
        start = (coordinates(flow)[grid].flatten(1).double() - to_pixels[:2, 2:]) / unit
        moves = flow[grid].flatten(2).double() / unit
        usable = (moves.abs() < 1e3).all(1)
        if ignore is not None:
            usable &= ~ignore[grid].flatten(1)
        end = start + torch.where(usable[:, None], moves, 0)
        matrices = self._fit(start, end, usable, self.tolerance / unit)
        matrices = to_pixels @ matrices @ torch.linalg.inv_ex(to_pixels).inverse
        return (matrices / matrices[:, 2:, 2:]).to(flow.dtype)

    def _fit(self, start: Tensor, end: Tensor, usable: Tensor, tolerance: float) -> Tensor:
        rows = _equations(start, end)[..., : self.unknowns]  # (B, N, 2, unknowns)
        moves, frames = (end - start).mT[..., None], torch.arange(len(end), device=end.device)
        usable_first = (~usable).argsort(dim=1, stable=True)
        draws = _draws()[:, : self.unknowns // 2].to(end.device) * usable.sum(1)[:, None, None]
        drawn = frames[:, None, None], usable_first[frames[:, None, None], draws.long()]
        candidates = _solve(rows[drawn].flatten(2, 3), moves[drawn].flatten(2, 3))
        errors = _residuals(candidates.float(), start.float(), end[:, None].float())
        best = (errors.clamp(max=tolerance).square() * usable[:, None]).sum(2).argmin(1)
        matrices = candidates[frames, best]
        for _ in range(_REFITS):
            errors = _residuals(matrices, start, end)
            inliers = usable & (errors < tolerance)
            usual = errors.where(inliers, torch.nan).nanmedian(1, True).values.nan_to_num(0)
            limit = (_TUKEY * usual).clamp(tolerance / 4, 2 * tolerance)
            roots = (_tukey_root(errors, limit) * usable)[..., None, None]
            matrices = _solve((rows * roots).flatten(1, 2), (moves * roots).flatten(1, 2))
        is_known = (usable.sum(1) > _LEAST_POINTS) & (inliers.sum(1) > _LEAST_INLIERS)
        return matrices.where(is_known[:, None, None], torch.eye(3, device=end.device))


class AffineCamera(HomographyCamera):
    unknowns = 6


def camera_flow(matrices: Tensor, size: tuple[int, int]) -> Tensor:
    """The flow ``(B, 2, H, W)`` that a still scene would show. Subtract it to compensate."""
    places = coordinates(matrices.new_empty(()).expand(size)).flatten(1)
    return (_project(matrices, places) - places).unflatten(2, size)


def independent_motion(compensated: Tensor, floor: float = 0.5) -> Tensor:
    """Evidence from 0 to 1, ``(B, H, W)``, that a pixel moves on its own (Jain et al. 2014).

    It is one minus Tukey's weight of compensated flow, and is 1 no sooner than at ``floor`` pixels.
    """
    speed = root(squared_length(compensated))
    limit = (_TUKEY * speed.flatten(1).median(1).values).clamp(min=floor)
    return 1 - _tukey_root(speed, limit[:, None, None]).square()


def _tukey_root(residuals: Tensor, limit: Tensor) -> Tensor:
    return (1 - (residuals / limit).square()).clamp(min=0)


def _equations(start: Tensor, end: Tensor) -> Tensor:
    """Two linear equations a point, in a homography's first eight entries minus the identity's."""
    (x, y), (to_x, to_y) = start.expand_as(end).unbind(1), end.unbind(1)
    one, zero = torch.ones_like(x), torch.zeros_like(x)
    for_x = torch.stack([x, y, one, zero, zero, zero, -x * to_x, -y * to_x], -1)
    for_y = torch.stack([zero, zero, zero, x, y, one, -x * to_y, -y * to_y], -1)
    return torch.stack([for_x, for_y], 2)


def _solve(rows: Tensor, moves: Tensor) -> Tensor:
    unknowns = rows.shape[-1]
    ridge = 1e-10 * torch.eye(unknowns, device=rows.device, dtype=rows.dtype)  # collinear draws
    entries = torch.linalg.solve_ex(rows.mT @ rows + ridge, rows.mT @ moves).result[..., 0]
    change = nn.functional.pad(entries, (0, 9 - unknowns)).unflatten(-1, (3, 3))
    return change + torch.eye(3, device=rows.device)


def _project(matrices: Tensor, places: Tensor) -> Tensor:
    # Not a matrix product, which autocast and TF32 would round by whole pixels.
    by_x, by_y, shift = matrices.split(1, -1)
    moved = shift.addcmul(by_x, places[0]).addcmul_(by_y, places[1])
    return moved[..., :2, :] / moved[..., 2:, :].clamp(min=1e-3)


def _residuals(matrices: Tensor, start: Tensor, end: Tensor) -> Tensor:
    x, y = (_project(matrices, start) - end).unbind(-2)
    return (x * x + y * y + 1e-30).sqrt()


@cache
def _draws() -> Tensor:
    """The same for every frame, so that a frame's result does not depend on its batch."""
    with torch.inference_mode(False):
        seeded = torch.Generator("cpu").manual_seed(0)
        return torch.rand(_HYPOTHESES, 4, generator=seeded, device="cpu", dtype=torch.float64)
