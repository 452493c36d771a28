"""Reducing a stream of frames to superpixels, their links and their evidence of motion."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, islice, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from vidrec.motion import Flow, flow_both_ways, occlusions
from vidrec.ops.colour import grey
from vidrec.ops.resize import fitted_size, resized, stacked
from vidrec.ops.sampling import coordinates
from vidrec.regions.evidence import motion_evidence, steady_speed
from vidrec.regions.graph import Links, contacts, tracks
from vidrec.regions.superpixels import Superpixels, slic

BATCH = 8  # frames
_COMPACTNESS = 0.12
_SMALLEST_CELL = 3  # cells shrink with frames that are below the working size
_LEAST_CONTACT, _LEAST_TRACKED = 2, 8  # pixels that make a link


class Nodes(NamedTuple):
    """The ``N`` superpixels of each of ``T`` frames."""

    size: Tensor  # (T, N), in cells
    colour: Tensor  # (T, N, 3)
    place: Tensor  # (T, N, 2): x and y as shares of the frame
    evidence: Tensor  # (T, N), from 0 to 1
    roughness: Tensor  # (T, N): the flow's mean gradient
    speed: Tensor  # (T,): of the fastest object, in pixels
    touching: Links  # pixels count in cell sides
    backward: Links  # into the frame before; pixels count in cells


class Observed(NamedTuple):
    frames: list[Tensor]  # as they came
    superpixels: Superpixels  # this and the next three are at the working size
    flow: Tensor
    boundaries: Tensor
    inside: Tensor
    nodes: Nodes


class _Previous(NamedTuple):
    """The frame before a batch."""

    grey: Tensor
    labels: Tensor
    onward: Tensor  # its flow into the batch
    back: Tensor  # and the flow back to it


def observe(frames: Iterator[Tensor], flow: Flow, pixels: int, cell: int) -> Iterator[Observed]:
    """Batches of a shot's ``uint8`` frames, described at a working size of about ``pixels``."""
    batches = iter(lambda: list(islice(frames, BATCH)), [])
    previous: _Previous | None = None
    recent: list[Tensor] = []
    for batch, following in pairwise(chain(batches, [[]])):
        # Beyond each end of a shot, the frame next to that end stands in.
        count, recent = len(batch), [*recent[-1:], *batch][-2:]
        originals = stacked([*batch, (following or recent)[0]])
        small = resized(originals, fitted_size(originals.shape[2:], pixels))
        side = max(round(cell * (small[0, 0].numel() / pixels) ** 0.5), min(cell, _SMALLEST_CELL))
        greys, superpixels = grey(small), slic(small[:-1], side, _COMPACTNESS)
        forward, back = flow_both_ways(flow, small[:-1], small[1:])
        previous = previous or _Previous(greys[1:2], superpixels.labels[:1], back[:1], forward[:1])
        now = _Previous(greys[:-1], superpixels.labels, forward, back)
        earlier = _Previous(*(torch.cat([a, b[:-1]]) for a, b in zip(previous, now, strict=True)))
        previous = _Previous(*(each[-1:] for each in now))

        ahead = motion_evidence(now.grey, greys[1:], forward, superpixels)
        behind = motion_evidence(now.grey, earlier.grey, earlier.back, superpixels)
        seen = ~occlusions(earlier.back, earlier.onward, 0.02, 1.0)
        tracked = tracks(superpixels, earlier.labels, earlier.back, seen)
        places = coordinates(small).expand(count, -1, -1, -1)
        means, sizes = superpixels.means(torch.cat([small[:-1], places], 1))
        nodes = Nodes(
            sizes / side**2,
            means[:, :3].mT,
            torch.stack([(means[:, 3 + k] + 0.5) / small.shape[3 - k] for k in (0, 1)], 2),
            (ahead.share + behind.share) / 2,
            ahead.roughness,
            steady_speed(ahead, behind),
            _strong(contacts(superpixels), _LEAST_CONTACT, side),
            _strong(tracked, min(_LEAST_TRACKED, side**2 / 4), side**2),
        )
        yield Observed(batch, superpixels, forward, ahead.boundaries, ahead.inside, nodes)


def joined(batches: Sequence[Nodes]) -> Nodes:
    """Consecutive batches as one window, with no link out of it."""
    starts = list(accumulate((len(nodes.size) for nodes in batches), initial=0))

    def renumbered(each: Sequence[Links]) -> Links:
        moved = (a._replace(frame=a.frame + b) for a, b in zip(each, starts, strict=False))
        return Links(*map(torch.cat, zip(*moved, strict=True)))

    *values, touching, backward = zip(*batches, strict=True)
    size, colour, place, evidence, roughness, speed = map(torch.cat, values)
    links = renumbered(backward)
    within = links.where(links.frame > 0)
    return Nodes(size, colour, place, evidence, roughness, speed, renumbered(touching), within)


def _strong(links: Links, least: float, unit: int) -> Links:
    kept = links.where(links.pixels >= least)
    return kept._replace(pixels=kept.pixels / unit)
