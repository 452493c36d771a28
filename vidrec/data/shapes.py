"""Two overlapping shapes, as shown to the newly sighted by Ostrovsky et al. 2009."""

from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

_SIZE, _LENGTH = (128, 160), 6
_DIRECTIONS = [(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)]
_TINTS = (1.0, 0.55, 0.4), (0.45, 0.7, 1.0)


class Shapes(NamedTuple):
    video: Tensor  # uint8 (T, 3, H, W)
    masks: Tensor  # bool (2, H, W): each whole shape in the first frame


def overlapping_shapes(
    style: Literal["outlined", "translucent"], together: bool = False, seed: int = 0
) -> Shapes:
    """A disc and a square on white, which move in opposite directions, or ``together``."""
    random = np.random.default_rng(seed)
    angle, radii = random.uniform(0, 2 * np.pi), random.uniform(26, 32, 2)
    apart = 17 * np.array([np.cos(angle), np.sin(angle)])
    velocity = 2 * np.array(_DIRECTIONS[random.integers(len(_DIRECTIONS))])
    time = torch.arange(_LENGTH).view(-1, 1, 1)
    video, masks = torch.ones(_LENGTH, 3, *_SIZE), []
    for sign, radius, tint in zip((1, -1), radii, _TINTS, strict=True):
        (x, y), (u, v) = sign * apart, velocity * (1 if together else sign)
        across = torch.arange(_SIZE[1]) - _SIZE[1] / 2 - x - u * time
        down = torch.arange(_SIZE[0])[:, None] - _SIZE[0] / 2 - y - v * time
        beyond = (across.hypot(down) if sign > 0 else across.abs().maximum(down.abs())) - radius
        if style == "outlined":
            video *= beyond[:, None].abs() > 0.75
        else:
            video *= torch.where(beyond[:, None] <= 0, torch.tensor(tint).view(3, 1, 1), 1)
        masks.append(beyond[0] <= 0)
    return Shapes((255 * video).byte(), torch.stack(masks))
