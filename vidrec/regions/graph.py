"""Links between superpixels: where they touch, and where flow carries one into another."""

from typing import NamedTuple

import torch
from torch import Tensor

from vidrec.ops.sampling import coordinates, stays_inside
from vidrec.regions.superpixels import Superpixels

_STRIDE = 2  # of the pixels that are followed along the flow


class Links(NamedTuple):
    """Sorted by frame, then by ``source``."""

    frame: Tensor
    source: Tensor
    target: Tensor
    pixels: Tensor  # how many make the link

    def where(self, kept: Tensor) -> "Links":
        places = kept.nonzero()[:, 0]
        return Links(*(column[places] for column in self))


def contacts(superpixels: Superpixels) -> Links:
    """Each pair that shares a border, once."""
    labels = superpixels.labels
    a = torch.cat([labels[:, :, :-1].flatten(1), labels[:, :-1].flatten(1)], 1)
    b = torch.cat([labels[:, :, 1:].flatten(1), labels[:, 1:].flatten(1)], 1)
    return _counted(a.minimum(b), a.maximum(b), a != b, superpixels.count)


def tracks(superpixels: Superpixels, others: Tensor, flow: Tensor, seen: Tensor) -> Links:
    """Along flow into other frames' labels, ``(B, H, W)``, by the pixels that stay ``seen``."""
    height, width = flow.shape[2:]
    some = ..., slice(None, None, _STRIDE), slice(None, None, _STRIDE)
    x, y = (flow[some] + coordinates(flow)[some]).round().long().flatten(2).unbind(1)
    targets = others.flatten(1).gather(1, y.clamp(0, height - 1) * width + x.clamp(0, width - 1))
    counts = (seen & stays_inside(flow))[some].flatten(1)
    links = _counted(superpixels.labels[some].flatten(1), targets, counts, superpixels.count)
    return links._replace(pixels=links.pixels * _STRIDE**2)


def _counted(sources: Tensor, targets: Tensor, counts: Tensor, size: int) -> Links:
    frames = torch.arange(len(sources), device=sources.device)[:, None]
    codes, pixels = ((frames * size + sources) * size + targets)[counts].unique(return_counts=True)
    return Links(codes // size**2, codes // size % size, codes % size, pixels)
