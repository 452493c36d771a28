"""Hierarchical grouping (Uijlings et al. 2013) of the regions of a picture or of a volume.

The two most similar regions that touch are merged, until one is left. Similarity is a weighted sum
of terms from 0 to 1, where ``whole`` is the size of the grid::

    each cue    the intersection of the two regions' histograms
    size        1 - (size a + size b) / whole
    fill        1 - (the box around both - size a - size b) / whole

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


class Hierarchy(NamedTuple):
    """A tree over ``R`` regions, which are its first nodes. Merge ``m`` makes node ``R + m``."""

    children: Tensor  # int64 (R - 1, 2)
    bounds: Tensor  # int64 (2R - 1, 2, axes): each node's start and excluded end along each axis


class RegionGraph:
    """The sizes, bounds and contacts of regions, found once for any number of groupings.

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
        self.pairs = _pairs(labels, len(sizes))  # (E, 2): those that share a side, once each

    def histograms(self, bins: Tensor, count: int) -> Tensor:
        """A cue: ``(K, *grid)`` whole numbers below ``count`` to ``(R, K * count)``, of sum 1."""
        if bins.shape[1:] != self.labels.shape or bins.is_floating_point():
            raise ValueError(
                f"bins must be integer (K, *{tuple(self.labels.shape)}), "
                f"got {bins.dtype} {bins.shape}"
            )
        starts = self.labels.flatten() * count
        totals = torch.zeros(len(bins), len(self.sizes) * count, device=bins.device)
        ones = totals.new_ones(()).expand(len(starts))
        for total, plane in zip(totals, bins.flatten(1), strict=True):
            total.scatter_add_(0, starts + plane, ones)
        totals = totals.unflatten(1, (-1, count)).transpose(0, 1).flatten(1)
        return totals / (len(bins) * self.sizes[:, None])

    def group(self, cues: Sequence[Tensor] = (), size: float = 1, fill: float = 1) -> Hierarchy:
        """Merge by the sum of similarities. Of equal pairs, that with the lowest nodes goes first.

        Args:
            cues: Histograms ``(R, any)``. Multiplying one by a number weighs it.
            size: The weight of the term that merges small regions first.
            fill: The weight of the term that merges regions that fit into each other.
        """
        if any(cue.ndim != 2 or len(cue) != len(self.sizes) for cue in cues):
            shapes = [tuple(cue.shape) for cue in cues]
            raise ValueError(f"cues must be ({len(self.sizes)}, bins), got {shapes}")
        joined = torch.cat([self.sizes.new_empty(len(self.sizes), 0), *cues], 1).detach().float()
        arrays = (x.cpu().numpy() for x in (self.pairs, self.sizes, self.bounds, joined))
        tree = _merge(*arrays, float(size), float(fill))
        return Hierarchy(*(torch.from_numpy(x).to(self.labels.device) for x in tree))


def _bounds(labels: Tensor, count: int) -> Tensor:
    starts, ends = [], []
    for axis, length in enumerate(labels.shape):
        rows = labels.movedim(axis, 0).reshape(length, -1)
        is_there = rows.new_zeros(length, count, dtype=torch.bool).scatter_(1, rows, True)
        starts.append(is_there.max(0).indices)
        ends.append(length - is_there.flip(0).max(0).indices)
    return torch.stack([torch.stack(starts, 1), torch.stack(ends, 1)], 1)


def _pairs(labels: Tensor, count: int) -> Tensor:
    codes = []
    for axis, length in enumerate(labels.shape):
        a, b = labels.narrow(axis, 0, length - 1), labels.narrow(axis, 1, length - 1)
        border = (a != b).nonzero(as_tuple=True)
        a, b = a[border], b[border]
        codes.append(a.minimum(b) * count + a.maximum(b))
    found = torch.cat(codes).unique()
    return torch.stack([found // count, found % count], 1)


@sequential
def _merge(
    pairs: Array, leaf_sizes: Array, leaf_bounds: Array, cues: Array, size: float, fill: float
) -> tuple[Array, Array]:
    """Changes ``cues``: a merged region takes over the row of its first part."""
    leaves, whole = len(leaf_sizes), leaf_sizes.sum()
    nodes = 2 * leaves - 1
    sizes = np.concatenate((leaf_sizes, leaf_sizes[1:]))
    bounds = np.concatenate((leaf_bounds, leaf_bounds[1:]))
    parents, rows, seen_by = np.arange(nodes), np.arange(nodes), np.full(nodes, -1)
    children = np.empty((leaves - 1, 2), np.int64)

    def entry(a: int, b: int) -> tuple[float, int, int]:
        box, both = 1, sizes[a] + sizes[b]
        for axis in range(bounds.shape[2]):
            start = min(bounds[a, 0, axis], bounds[b, 0, axis])
            box *= max(bounds[a, 1, axis], bounds[b, 1, axis]) - start
        cost = (size * both + fill * (box - both)) / whole
        return cost - _intersection(cues, rows[a], rows[b]), a, b

    # Each node has a linked list of arcs. An arc leads to a node that may since have been merged.
    targets = pairs.ravel().copy()
    first, following = np.full(nodes, -1), np.empty(len(targets), np.int64)
    for arc in range(len(targets)):
        source = targets[arc ^ 1]
        following[arc], first[source] = first[source], arc
    queue = [entry(pairs[pair, 0], pairs[pair, 1]) for pair in range(len(pairs))]
    heapq.heapify(queue)
    for node in range(leaves, nodes):
        _, a, b = heapq.heappop(queue)
        while parents[a] != a or parents[b] != b:
            _, a, b = heapq.heappop(queue)
        children[node - leaves, 0], children[node - leaves, 1] = a, b
        parents[a] = parents[b] = seen_by[node] = node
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
                if seen_by[other] != node:
                    seen_by[other], targets[arc] = node, other
                    following[arc], first[node] = first[node], arc
                    heapq.heappush(queue, entry(other, node))
                arc = after
    return children, bounds


@njit(fastmath=True)  # the sum may be taken in any order, and so in vector registers
def _intersection(cues: Array, a: int, b: int) -> float:
    total = np.float32(0)
    for place in range(cues.shape[1]):
        total += min(cues[a, place], cues[b, place])
    return float(total)
