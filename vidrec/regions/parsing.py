"""Splitting a drawing into objects, by static cues and by common motion (Ostrovsky et al. 2009)."""

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.motion import Flow, checked_flow
from vidrec.ops.rays import DIRECTIONS, ray_sums
from vidrec.ops.sampling import coordinates
from vidrec.ops.stencils import X, Y, neighbour, rim
from vidrec.regions.components import components

_EDGE = 24  # grey levels between neighbours
_SMALLEST = 30  # pixels
_CANDIDATES, _STEPS_A_PIXEL = 48, 4  # velocities that are tried, and their resolution
_LEAST_EXPLAINED = 0.1  # the share of all edges that a further motion must add


def parse_still(picture: Tensor) -> Tensor:
    """Each uniform region of ``uint8`` ``(3, H, W)`` that edges enclose, as bool ``(K, H, W)``."""
    labels = components(~_edges(picture[None])[0]).long()
    sizes = labels.flatten().bincount()
    sizes[labels.flatten()[rim(labels.shape, labels.device)]] = sizes[0] = 0
    return _grown(labels == (sizes >= _SMALLEST).nonzero()[..., None])


def parse_moving(video: Tensor, flow: Flow) -> Tensor:
    """The shapes whose edges move together, in the first frame, as bool ``(K, H, W)``.

    ``video`` is a few ``uint8`` frames ``(T, 3, H, W)`` of shapes at constant velocities. Flow
    proposes velocities; each takes the edges that it carries onto edges in every later frame, and
    its shape is what they enclose. Shapes may overlap.
    """
    if video.ndim != 4 or len(video) < 2:
        raise ValueError(f"video must be (T, 3, H, W) with T > 1, got {tuple(video.shape)}")
    edges = _edges(video)
    first, shapes = edges[0], edges[:0]
    if not first.any():
        return shapes
    moves = checked_flow(flow, video[:1] / 255, video[1:2] / 255)[0][:, first]
    votes, counts = (moves * _STEPS_A_PIXEL).round().unique(dim=1, return_counts=True)
    velocities = (
        votes.T[counts.argsort(descending=True, stable=True)[:_CANDIDATES]] / _STEPS_A_PIXEL
    )
    places = coordinates(first.float())[:, first]
    follows = torch.ones_like(places[0], dtype=torch.bool)
    for time, later in enumerate(edges[1:], 1):
        x, y = (places + time * velocities[..., None]).round().long().unbind(1)
        follows = follows & later[y.clamp(0, len(first) - 1), x.clamp(0, first.shape[1] - 1)]
    left = torch.ones_like(follows[0])
    while (explained := (follows & left).sum(1)).max() > _LEAST_EXPLAINED * len(left):
        own = follows[explained.argmax()]
        left &= ~own
        shape = _enclosed(first.masked_scatter(first, own))
        if (shape & ~shapes.any(0)).sum() >= max(_SMALLEST, _LEAST_EXPLAINED * int(shape.sum())):
            shapes = torch.cat([shapes, shape[None]])
    return shapes


def _edges(frames: Tensor) -> Tensor:
    values = frames.float()
    steps = [(neighbour(values, s, axis) - values).abs() for s in (1, -1) for axis in (X, Y)]
    return torch.cat(steps, 1).amax(1) > _EDGE


def _enclosed(edges: Tensor) -> Tensor:
    """The largest place from which at least seven of eight rays meet an edge."""
    hits = [sums > 0 for way in DIRECTIONS for sums in ray_sums(edges.int(), way)]
    return components(torch.stack(hits).sum(0) >= 7) == 1


def _grown(masks: Tensor) -> Tensor:
    """Give each region back its half of the edges."""
    return F.max_pool2d(masks[:, None].float(), 3, 1, 1)[:, 0] > 0
