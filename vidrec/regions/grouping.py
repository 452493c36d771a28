"""Hierarchical grouping (Uijlings et al. 2013) of the regions of a picture or of a volume.

The two most similar regions that touch are merged, until one is left. Similarity is a weighted sum
of terms from 0 to 1, where ``whole`` is the size of the grid::

    each cue    the intersection of the two regions' histograms
    size        1 - (size a + size b) / whole
    fill        1 - (the box around both - size a - size b) / whole
    border      1 - the mean strength of an edge map along the border that they share

A merged region's histograms are the means of its parts', weighted by size.
"""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numba import njit
from torch import Tensor

from vidrec.ops.sequential import Array, root, sequential

_STEPS = 1 << 20  # to a unit of edge strength


class Hierarchy(NamedTuple):
    """A tree over ``R`` regions, which are its first nodes. Merge ``m`` makes node ``R + m``."""

    children: Tensor  # int64 (R - 1, 2)
    bounds: Tensor  # int64 (2R - 1, 2, axes): each node's start and excluded end along each axis

    def boxes(self) -> Tensor:
        """``x1, y1, x2, y2`` of each node, along the last two axes."""
        return self.bounds[..., -2:].flip(2).flatten(1)


class RegionGraph:
    """The sizes, bounds and contacts of regions, found once for any number of groupings.

    Regions touch where their pixels share a side.

    Args:
        labels: int64, a grid with any number of axes, that uses every number from 0 to its largest.
    """

    def __init__(self, labels: Tensor) -> None:
        if labels.dtype != torch.int64 or not labels.ndim or not labels.numel():
            raise ValueError(f"labels must be a grid of int64, got {labels.dtype} {labels.shape}")
        if labels.min() < 0 or not (sizes := labels.flatten().bincount()).all():
            raise ValueError("labels must use every number from 0 to their largest")
        self.labels, self.sizes = labels, sizes
        self.bounds = _bounds(labels, len(sizes))  # (R, 2, axes)
        self._sides = _sides(labels)
        a, b = labels.flatten()[self._sides]
        codes, self._pair_of_side, lengths = (a.minimum(b) * len(sizes) + a.maximum(b)).unique(
            return_inverse=True, return_counts=True
        )
        self.pairs = torch.stack([codes // len(sizes), codes % len(sizes)], 1)  # (E, 2), sorted
        self.lengths = lengths  # (E,): how many sides of pixels each pair shares

    def histograms(self, bins: Tensor, count: int) -> Tensor:
        """A cue: ``(K, *grid)`` whole numbers below ``count`` to ``(R, K * count)``, of sum 1."""
        if bins.shape[1:] != self.labels.shape or bins.is_floating_point():
            raise ValueError(
                f"bins must be integer (K, *{tuple(self.labels.shape)}), "
                f"got {bins.dtype} {bins.shape}"
            )
        if int(bins.min()) < 0 or int(bins.max()) >= count:
            raise ValueError(
                f"bins must be from 0 to {count - 1}, got {bins.min()} to {bins.max()}"
            )
        starts = self.labels.flatten() * count
        totals = bins.new_zeros(len(bins), len(self.sizes) * count, dtype=torch.int32)
        ones = totals.new_ones(()).expand(len(starts))
        for total, plane in zip(totals, bins.flatten(1), strict=True):
            total.scatter_add_(0, starts + plane, ones)
        totals = totals.unflatten(1, (-1, count)).transpose(0, 1).flatten(1)
        return totals / (len(bins) * self.sizes[:, None])

    def borders(self, strength: Tensor) -> Tensor:
        """The mean of an edge map, of the grid's shape, on both sides of each pair's border."""
        if strength.shape != self.labels.shape:
            raise ValueError(f"strength must be {self.labels.shape}, got {strength.shape}")
        # Whole numbers add up the same in any order, so a GPU's result is repeatable.
        steps = (strength.flatten()[self._sides].sum(0) * _STEPS).long()
        totals = torch.zeros_like(self.lengths).scatter_add_(0, self._pair_of_side, steps)
        return totals / (2 * _STEPS * self.lengths)

    def group(
        self,
        cues: Sequence[Tensor] = (),
        size: float = 1,
        fill: float = 1,
        borders: Tensor | None = None,
    ) -> Hierarchy:
        """Merge by the sum of similarities. Of equal pairs, that with the lowest nodes goes first.

        Args:
            cues: Histograms ``(R, any)``. Multiplying one by a number weighs it.
            size: The weight of the term that merges small regions first.
            fill: The weight of the term that merges regions that fit into each other.
            borders: ``(E,)``, what `borders` gives, times its weight.
        """
        if any(cue.ndim != 2 or len(cue) != len(self.sizes) for cue in cues):
            shapes = [tuple(cue.shape) for cue in cues]
            raise ValueError(f"cues must be ({len(self.sizes)}, bins), got {shapes}")
        joined = torch.cat([self.sizes.new_empty(len(self.sizes), 0), *cues], 1).detach().float()
        borders = torch.zeros_like(self.lengths) if borders is None else borders.detach()
        if borders.shape != self.lengths.shape:
            raise ValueError(f"borders must be ({len(self.lengths)},), got {borders.shape}")
        contacts = torch.stack([self.lengths, self.lengths * borders], 1).double()
        given = self.pairs, contacts, self.sizes, self.bounds, joined
        tree = _merge(float(size), float(fill), *(x.cpu().numpy() for x in given))
        return Hierarchy(*(torch.from_numpy(x).to(self.labels.device) for x in tree))


def _bounds(labels: Tensor, count: int) -> Tensor:
    bounds, index = labels.new_zeros(2, labels.ndim, count), labels.flatten()
    grids = torch.meshgrid(
        [torch.arange(n, device=labels.device) for n in labels.shape], indexing="ij"
    )
    for start, last, grid in zip(bounds[0], bounds[1], grids, strict=True):
        places = grid.flatten()
        start.scatter_reduce_(0, index, places, "amin", include_self=False)
        last.scatter_reduce_(0, index, places, "amax")
    bounds[1] += 1
    return bounds.permute(2, 0, 1).contiguous()


def _sides(labels: Tensor) -> Tensor:
    """``(2, N)``: the numbers of the pixels that face each other across a border."""
    sides = []
    for axis, length in enumerate(labels.shape):
        differs = torch.zeros(labels.shape, dtype=torch.bool, device=labels.device)
        here, there = labels.narrow(axis, 0, length - 1), labels.narrow(axis, 1, length - 1)
        torch.ne(here, there, out=differs.narrow(axis, 0, length - 1))
        pixels = differs.flatten().nonzero()[:, 0]
        sides.append(torch.stack([pixels, pixels + differs.stride(axis)]))
    return torch.cat(sides, 1)


@sequential
def _merge(
    size: float,
    fill: float,
    pairs: Array,
    contacts: Array,
    leaf_sizes: Array,
    leaf_bounds: Array,
    cues: Array,
) -> tuple[Array, Array]:
    """``contacts`` holds each pair's length and summed strength of border.

    Changes ``cues``: a merged region takes over the row of its first part.
    """
    leaves, whole = len(leaf_sizes), leaf_sizes.sum()
    nodes = 2 * leaves - 1
    sizes = np.concatenate((leaf_sizes, leaf_sizes[1:]))
    bounds = np.concatenate((leaf_bounds, leaf_bounds[1:]))
    parents, rows, seen_by = np.arange(nodes), np.arange(nodes), np.full(nodes, -1)
    children = np.empty((leaves - 1, 2), np.int64)

    # Each node has a linked list of arcs. An arc leads to a node that may since have been merged.
    targets, arc_to = pairs.ravel().copy(), np.empty(nodes, np.int64)
    lengths, strengths = contacts[:, 0].repeat(2), contacts[:, 1].repeat(2)
    first, following = np.full(nodes, -1), np.empty(len(targets), np.int64)
    for arc in range(len(targets)):
        source = targets[arc ^ 1]
        following[arc], first[source] = first[source], arc

    def entry(arc: int, b: int) -> tuple[float, int, int]:
        a = targets[arc]
        box, both = 1, sizes[a] + sizes[b]
        for axis in range(bounds.shape[2]):
            start = min(bounds[a, 0, axis], bounds[b, 0, axis])
            box *= max(bounds[a, 1, axis], bounds[b, 1, axis]) - start
        cost = (size * both + fill * (box - both)) / whole + strengths[arc] / lengths[arc]
        return cost - _intersection(cues, rows[a], rows[b]), a, b

    queue = [entry(arc, targets[arc + 1]) for arc in range(0, len(targets), 2)]
    heapq.heapify(queue)
    for node in range(leaves, nodes):
        _, a, b = heapq.heappop(queue)
        while parents[a] != a or parents[b] != b:
            _, a, b = heapq.heappop(queue)
        children[node - leaves, 0], children[node - leaves, 1] = a, b
        parents[a] = parents[b] = node
        sizes[node], rows[node] = sizes[a] + sizes[b], rows[a]
        for axis in range(bounds.shape[2]):
            bounds[node, 0, axis] = min(bounds[a, 0, axis], bounds[b, 0, axis])
            bounds[node, 1, axis] = max(bounds[a, 1, axis], bounds[b, 1, axis])
        kept, added, share = cues[rows[a]], cues[rows[b]], np.float32(sizes[b] / sizes[node])
        for place in range(len(kept)):
            kept[place] += share * (added[place] - kept[place])
        for arc in (first[a], first[b]):
            while arc >= 0:
                after, other = following[arc], root(parents, targets[arc])
                if seen_by[other] == node:
                    lengths[arc_to[other]] += lengths[arc]
                    strengths[arc_to[other]] += strengths[arc]
                elif other != node:
                    seen_by[other], arc_to[other], targets[arc] = node, arc, other
                    following[arc], first[node] = first[node], arc
                arc = after
        arc = first[node]
        while arc >= 0:
            heapq.heappush(queue, entry(arc, node))
            arc = following[arc]
    return children, bounds


@njit(fastmath=True)  # the sum may be taken in any order, and so in vector registers
def _intersection(cues: Array, a: int, b: int) -> float:
    total = np.float32(0)
    for place in range(cues.shape[1]):
        total += min(cues[a, place], cues[b, place])
    return float(total)
