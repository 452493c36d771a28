"""How each cell of a coarse grid changes from one frame to the next."""

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.motion.flow.lucas_kanade import DAMPING, least_squares
from vidrec.ops.colour import grey
from vidrec.ops.resize import fitted_size, resized

# The channels of `Cells.changes`. All are in grey levels but the motion, which is in pixels.
MOTION, RGB, UNEXPLAINED = slice(0, 2), slice(2, 5), 5
CHANNELS = 6

_PIXELS = 70_000  # of the frames that are measured
_CELLS = 480
_LEAST_SIDE = 8
_APERTURE = 0.02  # damping by the cell's own texture, so that a straight edge moves only across


class Cells:
    """A grid of a few hundred cells over frames of ``size``, ``(H, W)``. Feed frames in order."""

    def __init__(self, size: tuple[int, int]) -> None:
        height, width = fitted_size(size, _PIXELS)
        self._side = max(_LEAST_SIDE, round((height * width / _CELLS) ** 0.5))
        self.grid = max(1, round(height / self._side)), max(1, round(width / self._side))
        self._working = self.grid[0] * self._side + 1, self.grid[1] * self._side + 1
        self._scale = size[1] / self._working[1], size[0] / self._working[0]
        self._last: tuple[Tensor, Tensor] | None = None

    def changes(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Measure ``(t, 3, H, W)``, each against the frame before it; the first against itself.

        Returns:
            The changes, ``(t, CHANNELS, h, w)``, and what they are changes of, ``(t, 5, h, w)``:
            the mean square slopes along x and y, in grey levels a pixel, and the mean RGB.
        """
        small = resized(frames, self._working)
        planes, colours = _planes(grey(small)[:, 0], self._side), _colours(small, self._side)
        last = self._last or (planes[0], colours[0])
        self._last = planes[-1], colours[-1]
        moments = torch.stack(
            [_moments(*pair) for pair in zip([last[0], *planes[:-1]], planes, strict=True)]
        )
        motion, slopes, unexplained = _fit(moments.permute(0, 3, 4, 1, 2))
        for axis, scale in enumerate(self._scale):
            motion[:, axis] *= scale
            slopes[:, axis] /= scale**2
        steps = colours.diff(dim=0, prepend=last[1][None])
        return torch.cat([motion, steps, unexplained], 1), torch.cat([slopes, colours], 1)


def _colours(frames: Tensor, side: int) -> Tensor:
    rows = frames[:, :, 1:].unflatten(2, (-1, side)).sum(3)
    return F.avg_pool2d(rows[..., 1:], (1, side)) * (255 / side)


def _planes(luma: Tensor, side: int) -> Tensor:
    """Slopes along x and y, and brightness, each times 2, 2 and 4: ``(t, h, w, 3, side²)``."""
    both, rise = luma[:, 1:] + luma[:, :-1], luma.diff(dim=1)
    planes = both.diff(dim=2), rise[..., 1:] + rise[..., :-1], both[..., 1:] + both[..., :-1]
    cut = [plane.unfold(1, side, side).unfold(2, side, side) for plane in planes]
    cells = torch.stack(cut, 3).flatten(4)
    return cells.sub_(cells.mean(-1, True))


def _moments(a: Tensor, b: Tensor) -> Tensor:
    rows = torch.cat([a + b, b[:, :, 2:] - a[:, :, 2:]], 2)
    return rows @ rows.mT / (16 * rows.shape[-1])


def _fit(moments: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Lucas-Kanade from the covariances ``(t, 4, 4, h, w)`` of slopes, brightness and change."""
    # Leave out what a change of gain would do: flicker is then not taken for motion.
    light = moments[:, 2]
    moments = moments - light[:, :, None] * light[:, None] / (light[:, 2] + DAMPING)[:, None, None]
    xx, xy, yy, pulls = moments[:, 0, 0], moments[:, 0, 1], moments[:, 1, 1], -moments[:, :2, 3]
    damping = DAMPING + _APERTURE * (xx + yy)
    structure = torch.stack([xx + damping, xy, yy + damping], 1)
    motion = least_squares(torch.cat([structure, pulls], 1))
    unexplained = (moments[:, 3, 3] - (motion * pulls).sum(1)).clamp(min=0).sqrt()
    return motion, torch.stack([xx, yy], 1).clamp(min=0), unexplained[:, None]
