"""Patches that could be skin, as weights on a grid of cells, and what lies around each."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from vidrec.ops.sampling import coordinates

_RADII = 1.2, 2.5, 6.0  # cells
_LIKENESS = 0.1, 0.35  # of two cells of one patch: in logarithms of hue and of brightness
_GREY = 2 / 255


class Patches(NamedTuple):
    inside: Tensor  # (N, cells)
    around: Tensor  # (N, cells): where a lamp would show as well, and a pulse would not
    close_up: Tensor  # bool (): skin fills the picture, so `around` is skin too


def is_grey(colour: Tensor) -> Tensor:
    """Whether a picture ``(3, h, w)`` in [0, 1] has no colour."""
    return (colour.amax(0) - colour.amin(0)).amax() < _GREY


def skin_likeness(colour: Tensor) -> Tensor:
    """From 0 to 1 for ``(3, …)`` in [0, 1]. It judges hue and not brightness, to suit all skin."""
    red, green, blue = colour
    saturation = (red - green.minimum(blue)) / (red + 0.02)
    yellowness = (green - blue) / (red - green.minimum(blue)).clamp(min=1e-3)
    reddish = _ramp(saturation, 0.03, 0.1) * _ramp(saturation, 0.95, 0.8)
    return reddish * _ramp(yellowness, -0.7, -0.3) * _ramp(yellowness, 1.05, 0.85)


def patches(colour: Tensor, region: Tensor | None = None) -> Patches:
    """Round patches of like colour, of several sizes, all over a picture ``(3, h, w)`` in [0, 1].

    A ``region`` ``(h, w)`` from 0 to 1 is taken to be skin, whatever its colour.
    """
    places, grey = coordinates(colour), is_grey(colour)
    logs = (colour + 0.03).log()
    looks = torch.stack([logs[0] - logs[1], logs[2] - logs[1], logs[1]])
    looks = looks / looks.new_tensor([_LIKENESS[0], *_LIKENESS]).view(3, 1, 1)
    skin = skin_likeness(colour).flatten()
    # Black and burnt-out cells show neither a pulse nor a lamp.
    lit = (_ramp(colour[1], 0.03, 0.1) * _ramp(colour[1], 0.99, 0.95)).flatten()
    allowed = torch.where(grey, 1, skin) if region is None else region.flatten()
    other = lit * (1 - skin) * (1 if region is None else 1 - allowed)
    close_up = other.mean() < 0.05
    # A cell that is even faintly warm may hold some skin, so colder ones speak for the light.
    other = other * (0.02 + _ramp(colour[0] - colour[1:].mean(0), 0.04, 0.01).flatten())
    inside, around = [], []
    for radius in _RADII:
        seeds = ..., slice(None, None, round(radius + 0.4)), slice(None, None, round(radius + 0.4))
        dx, dy = (places[seeds].flatten(1)[..., None] - places.flatten(1)[:, None]) ** 2
        unlike = torch.cdist(looks[seeds].flatten(1).T, looks.flatten(1).T) ** 2
        inside.append(torch.exp(-((dx + dy) / radius**2 + unlike) / 2) * allowed * lit)
        far = 1 - torch.exp(-(dx + dy) / (2 * (radius + 3)) ** 2)
        # A rolling shutter gives each row its own phase of a flicker.
        rows = torch.exp(-dy / (2 * radius**2)) + 0.002
        around.append(rows * torch.where(grey | close_up, far**2 * lit, other))
    sizes = torch.cat(inside).sum(1)
    kept = sizes > (1 if region is None else (sizes.max() / 2).clamp(max=1))
    return Patches(torch.cat(inside)[kept], torch.cat(around)[kept], close_up)


def cell_shares(box: Sequence[float], like: Tensor) -> Tensor:
    """How much of each cell of ``(..., h, w)`` a box covers, given in shares of the sides."""
    corners = coordinates(like)
    cells = like.new_tensor([like.shape[-1], like.shape[-2]])
    low, high = (like.new_tensor(box).view(2, 2) * cells)[..., None, None]
    return (high.minimum(corners + 1) - low.maximum(corners)).clamp(min=0).prod(0)


def _ramp(values: Tensor, zero: float, one: float) -> Tensor:
    return ((values - zero) / (one - zero)).clamp(0, 1)
