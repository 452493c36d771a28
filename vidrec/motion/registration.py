"""The camera's motion from a key frame, to about a hundredth of a pixel.

Each cell of a grid measures its own shift from the brightness itself, and a robust fit joins them
into one Gauss-Newton step, from coarse to fine. Every frame meets the same key, so nothing drifts.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.motion.flow.lucas_kanade import DAMPING
from vidrec.ops.pyramid import BINOMIAL
from vidrec.ops.resize import fitted_size, resized
from vidrec.ops.sampling import coordinates, sample
from vidrec.ops.stencils import X, Y, blurred, derivative

SMALLEST_SIDE = 24
_PIXELS, _SPARSE_FROM = 150_000, 30_000  # of the finest level; of one that is sampled by halves
_CELL, _INSET = 8, 2  # samples along a side; pixels of the border that blurring spoils
_STEPS, _REFITS = 2, 3
_NOISE, _FLOOR = 0.1, 1e-4  # variances: of a cell's grey levels, and the least of its shift
_THINNEST = 20  # how much stronger a cell's texture may be in one direction than across it
_OUTLYING = 3  # times the usual squared error halves a cell's weight
_STIRRING = 0.01  # squared pixels
_ALIKE = 0.8  # the correlation of a cell that is found again
_SETTLED = 0.25  # pixels of the finest level, between such a cell and the fit


class Registered(NamedTuple):
    matrices: Tensor  # float64 (B, 3, 3): from the key's pixels to each frame's
    found: Tensor  # (B,): the share of the key's texture that lies where they say


class _Match(NamedTuple):
    shifts: Tensor  # (B, N, 2), in the level's pixels
    likeness: Tensor  # (B, N): correlation, and 0 for a cell that has left the frame


class KeyFrame:
    """A ``uint8`` ``(3, H, W)`` frame that others are registered to, whatever their exposure.

    Cells count by how well they fix both axes, and less once they have moved on their own. So
    stripes, and a subject that stirs by a tenth of a pixel, are not taken for the camera.

    Args:
        unknowns: 6 for an affine motion, 8 for a homography.
        ignore: bool ``(H, W)``, pixels that count only where nothing else has texture.
    """

    def __init__(self, frame: Tensor, unknowns: int = 8, ignore: Tensor | None = None) -> None:
        if frame.ndim != 3 or min(frame.shape[1:]) < SMALLEST_SIDE:
            expected = f"(3, H, W) with sides of at least {SMALLEST_SIDE}"
            raise ValueError(f"frame must be {expected}, got {tuple(frame.shape)}")
        self.frame, size = frame.clone(), (frame.shape[1], frame.shape[2])
        self._levels = [_Level(grey, size, unknowns, ignore) for grey in _pyramid(frame[None])]

    def register(self, frames: Tensor, start: Tensor) -> Registered:
        """Refine ``start`` ``(B, 3, 3)``, which may be off by a twentieth of the frame."""
        matrices = start.double()
        for level, greys in reversed(list(zip(self._levels, _pyramid(frames), strict=True))):
            for step in range(_STEPS):
                match = level.match(greys, matrices)
                change, errors = level.fit(match, is_near=step > 0)
                matrices = matrices @ change
            level.remember(errors, match.likeness)
        found = level.share((match.likeness > _ALIKE) & (errors < _SETTLED**2))
        return Registered(matrices / matrices[:, 2:, 2:], found)

    def unmoved(self, frames: Tensor, pixels: float) -> Tensor:
        """The share of the key's texture that is within ``pixels`` of its place, ``(B,)``."""
        level = self._levels[0]
        match = level.match(_finest(frames), identities(len(frames), frames.device))
        is_near = match.shifts.norm(dim=2) < pixels * level.scale
        return level.share(is_near & (match.likeness > _ALIKE))

    def votes(self, frames: Tensor, matrices: Tensor, pixels: float) -> tuple[Tensor, Tensor]:
        """The shares of each side, ``(B, 4)``, that have moved as the matrices say, and not at all.

        Cells that cannot tell the two apart by ``pixels`` are in neither.
        """
        level, greys = self._levels[0], _finest(frames)
        moved = level.match(greys, matrices).likeness
        still = level.match(greys, identities(len(frames), frames.device)).likeness
        margin = level.sharpness * min(pixels * level.scale, 0.5) ** 2 + 1e-6

        def wins(one: Tensor, other: Tensor) -> Tensor:
            return ((one > _ALIKE) & (one > other + margin) & (moved != 0)).float() @ level.sides.T

        return wins(moved, still), wins(still, moved)


class _Level:
    """The key's cells at one scale."""

    def __init__(
        self, grey: Tensor, size: tuple[int, int], unknowns: int, ignore: Tensor | None
    ) -> None:
        height, width = grey.shape[2:]
        self.scale, self._unknowns = width / size[1], unknowns
        self._stride = 2 if height * width >= _SPARSE_FROM else 1
        self._to_level = scaling(size, (height, width), grey.device)
        # Coordinates within ±1 keep the equations well conditioned.
        self._unit, middle = max(height, width) / 2, ((width - 1) / 2, (height - 1) / 2)
        rows = [[1, 0, -middle[0]], [0, 1, -middle[1]], [0, 0, self._unit]]
        self._to_unit = self._to_level.new_tensor(rows) / self._unit @ self._to_level
        places = self._cells(coordinates(grey))
        self._places = F.pad(places.flatten(1), (0, 0, 0, 1), value=1)
        self._last = places.new_tensor([width - 1, height - 1])[:, None]
        x, y = (places.mean(2) - self._last / 2) / self._unit
        one, zero = torch.ones_like(x), torch.zeros_like(x)
        for_x = torch.stack([x, y, one, zero, zero, zero, -x * x, -x * y], 1)
        for_y = torch.stack([zero, zero, zero, x, y, one, -x * y, -y * y], 1)
        self._rows = torch.stack([for_x, for_y], 1)[..., :unknowns].double()
        self._describe(
            self._cells(torch.cat([grey, derivative(grey, X), derivative(grey, Y)])[:, 0])
        )
        outwards = torch.stack([x / x.max(), -x / x.max(), y / y.max(), -y / y.max()])
        on_side = (outwards > 0.75).float()
        self.sides = on_side / on_side.sum(1, keepdim=True).clamp(min=1)
        self._favour = 1 + 3 * on_side.amax(0)  # the subject is usually in the middle
        if ignore is not None:
            covered = F.adaptive_max_pool2d(ignore[None].float(), (height, width))
            self._favour = self._favour * (1 - 0.999 * self._cells(covered)[0].amax(1))
        self._unrest = torch.zeros_like(x)

    def _cells(self, planes: Tensor) -> Tensor:
        """``(C, h, w)`` as ``(C, N, samples)``, from a grid in the middle of the level."""
        side = _CELL * self._stride
        for axis in (1, 2):
            margin = _INSET + (planes.shape[axis] - 2 * _INSET) % side // 2
            planes = planes.narrow(axis, margin, planes.shape[axis] - margin - _INSET)
        cells = planes.unfold(1, side, side).unfold(2, side, side)
        self._grid = cells.shape[1:3]
        return cells[..., :: self._stride, :: self._stride].flatten(3).flatten(1, 2)

    def _describe(self, cells: Tensor) -> None:
        values, *gradients = cells - cells.mean(2, keepdim=True)
        self._contrast = values.norm(dim=1) + 1e-3
        shape = values / self._contrast[:, None]
        # Without their parts along the cell's mean and shape, they are blind to exposure.
        gx, gy = (g - shape * (g * shape).sum(1, keepdim=True) for g in gradients)
        xx, xy, yy = ((p * q).sum(1, keepdim=True) for p, q in ((gx, gx), (gx, gy), (gy, gy)))
        self.sharpness = (xx + yy)[:, 0] / (4 * self._contrast.square())
        weakest = ((xx + yy) / 2 - torch.hypot((xx - yy) / 2, xy)).clamp(min=0)
        self._variance = _FLOOR + _NOISE / (weakest[:, 0] + DAMPING)
        self._is_clear = (xx + yy)[:, 0] > _NOISE / _FLOOR / 10
        # Along an edge or a stripe, what looks like texture is noise.
        self._roundness = 1 / (1 + ((xx + yy) / (weakest + DAMPING) / _THINNEST)[:, 0].square())
        xx, yy = (v + DAMPING + 1e-3 * (xx + yy) for v in (xx, yy))
        solved = torch.stack([yy * gx - xy * gy, xx * gy - xy * gx]) / (xx * yy - xy * xy)
        self._probes = torch.cat([solved, shape[None]]).permute(1, 2, 0).contiguous()

    def match(self, greys: Tensor, matrices: Tensor) -> _Match:
        inverse = torch.linalg.inv_ex(self._to_level).inverse
        moved = (self._to_level @ matrices @ inverse).float() @ self._places
        places = (moved[:, :2] / moved[:, 2:].clamp(min=1e-3)).unflatten(2, (-1, _CELL**2))
        is_inside = ((places.amin(3) >= 1) & (places.amax(3) <= self._last - 1)).all(1)
        values = sample(greys, places)[:, 0]
        values = values - values.mean(2, keepdim=True)
        sums = torch.einsum("bns,nsk->bnk", values, self._probes)
        sums = sums / (values.norm(dim=2, keepdim=True) + 1e-3)
        return _Match(-sums[..., :2] * self._contrast[:, None], sums[..., 2] * is_inside)

    def fit(self, match: _Match, is_near: bool) -> tuple[Tensor, Tensor]:
        """The change that the shifts ask for, and each cell's squared distance from it."""
        shifts, rows = match.shifts.double().flatten(1), self._rows.flatten(0, 1)
        trust = self._favour * self._roundness * match.likeness.clamp(min=0) ** 4
        # A cell that matches badly gives a shift that is as bad.
        variance = self._variance + self._unrest + 0.1 * (1 - match.likeness).square()
        errors = match.shifts.square().sum(2) * is_near
        ridge = 1e-6 * torch.eye(self._unknowns, device=rows.device)  # holds what nothing fixes
        for _ in range(_REFITS):
            weights = F.normalize(trust / (variance + errors), 1)
            misfit = self._unrest + errors
            usual = (weights * misfit).sum(1, keepdim=True) + _FLOOR
            weights = weights / (1 + (misfit / (_OUTLYING * usual)).square())
            weighted = rows.T * weights.repeat_interleave(2, 1)[:, None]
            solution = torch.linalg.solve_ex(weighted @ rows + ridge, weighted @ shifts[..., None])
            entries = solution.result[..., 0]
            errors = (shifts - entries @ rows.T).unflatten(1, (-1, 2)).square().sum(2).float()
        change = F.pad(entries / self._unit, (0, 9 - self._unknowns)).unflatten(1, (3, 3))
        change = change + identities(1, rows.device)
        return torch.linalg.inv_ex(self._to_unit).inverse @ change @ self._to_unit, errors

    def remember(self, errors: Tensor, likeness: Tensor) -> None:
        """A cell that moves on its own must not count at the moments when it passes its place."""
        seen = (errors.clamp(max=1) * (likeness != 0)).mean(0)
        # The cells around it hold its outline, which moves too little to stand out.
        clear = seen.clamp(max=_STIRRING) * self._is_clear
        seen = seen.maximum(F.max_pool2d(clear.view(1, *self._grid), 3, 1, 1).flatten() / 4)
        self._unrest = self._unrest.lerp(seen, min(len(errors) / 32, 1))

    def share(self, chosen: Tensor) -> Tensor:
        weights = self._favour / (self._variance + 0.01)
        return chosen.float() @ weights / weights.sum()


def identities(count: int, device: torch.device) -> Tensor:
    return torch.eye(3, device=device, dtype=torch.float64).expand(count, 3, 3)


def scaling(size: tuple[int, int], scaled: tuple[int, int], device: torch.device) -> Tensor:
    """The matrix from a picture's pixels to those of a copy at another size."""
    x, y = scaled[1] / size[1], scaled[0] / size[0]
    rows = [[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]]
    return torch.tensor(rows, device=device, dtype=torch.float64)


def _finest(frames: Tensor) -> Tensor:
    height, width = fitted_size(frames.shape[2:], _PIXELS)
    small = resized(frames, (max(height, SMALLEST_SIDE), max(width, SMALLEST_SIDE)))
    # Not `grey` and `halve`: a still camera should not wait for their kernels to compile.
    return blurred(small.sum(1, keepdim=True) * (255 / 3), BINOMIAL)


def _pyramid(frames: Tensor) -> list[Tensor]:
    levels = [_finest(frames)]
    while min(size := [n // 2 for n in levels[-1].shape[2:]]) >= SMALLEST_SIDE:
        levels.append(blurred(F.interpolate(levels[-1], size, mode="bilinear")))
    return levels
