"""Exact binary labelling by a minimum cut. The search is sequential, so it runs on the host."""

import numpy as np
import torch
from numba import njit
from torch import Tensor

from vidrec.ops.sequential import Array, sequential

_RESOLUTION = 1 << 30  # integer capacities: the largest cost, in steps
_ROOT, _ORPHAN = -1, -2  # in place of the arc to a node's parent


class GraphCut:
    """Finds the labels with the highest sum of ``gains`` over the true nodes, less the weights of
    the edges whose ends differ. Of equally good answers, the one with the fewest true nodes.

    Each call starts from the flow of the one before, which makes similar gains quick to solve.

    Args:
        edges: Pairs of nodes, int64 ``(2, E)``.
        weights: ``(E,)``, none negative.
    """

    def __init__(self, nodes: int, edges: Tensor, weights: Tensor) -> None:
        ends, costs = edges.cpu().numpy(), weights.detach().cpu().double().numpy()
        if ends.shape != (2, len(costs)) or (
            ends.size and not 0 <= ends.min() <= ends.max() < nodes
        ):
            raise ValueError(f"edges must be (2, {len(costs)}) of nodes below {nodes}")
        if not (np.isfinite(costs) & (costs >= 0)).all():
            raise ValueError("weights must be finite and not negative")
        self._unit = (costs.max(initial=0) or 1.0) / _RESOLUTION
        self._graph = _arcs(nodes, ends[0], ends[1], np.rint(costs / self._unit).astype(np.int64))
        self._gains, self._supply = np.zeros((2, nodes), np.int64)

    def __call__(self, gains: Tensor) -> Tensor:
        values = gains.detach().cpu().double().numpy() / self._unit
        if values.shape != self._gains.shape:
            raise ValueError(f"gains must be {self._gains.shape} numbers, got {values.shape}")
        if np.isnan(values).any():
            raise ValueError("gains must not be NaN")
        steps = np.rint(values.clip(-(2.0**60), 2.0**60)).astype(np.int64)
        self._supply += steps - self._gains
        self._gains = steps
        return torch.from_numpy(_saturate(*self._graph, self._supply)).to(gains.device)


@sequential
def _arcs(nodes: int, a: Array, b: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
    """Where each node's arcs start, and each arc's head, opposite arc and spare capacity."""
    starts = np.zeros(nodes + 1, np.int32)
    for edge in range(len(a)):
        starts[a[edge] + 1] += 1
        starts[b[edge] + 1] += 1
    for node in range(nodes):
        starts[node + 1] += starts[node]
    free, spare = starts.copy(), np.empty(2 * len(a), np.int64)
    heads, opposite = np.empty(2 * len(a), np.int32), np.empty(2 * len(a), np.int32)
    for edge in range(len(a)):
        there = free[a[edge]]
        free[a[edge]] += 1
        back = free[b[edge]]
        free[b[edge]] += 1
        heads[there], heads[back] = b[edge], a[edge]
        opposite[there], opposite[back] = back, there
        spare[there] = spare[back] = weights[edge]
    return starts, heads, opposite, spare


@sequential
def _saturate(starts: Array, heads: Array, opposite: Array, spare: Array, supply: Array) -> Array:
    """Boykov and Kolmogorov's two trees, one grown from supply and one from demand.

    Where they meet, flow is pushed, and the nodes that it cuts off look for a new parent. Returns
    the nodes that supply still reaches.
    """
    nodes = len(supply)
    side = np.sign(supply).astype(np.int8)
    parent = np.full(nodes, _ROOT, np.int32)
    depth, checked = np.zeros(nodes, np.int32), np.zeros(nodes, np.int64)
    ring, is_queued = np.arange(nodes + 1).astype(np.int32), np.ones(nodes, np.bool_)
    orphans = np.empty(nodes + 1, np.int32)
    first, last, pushes = 0, nodes, 0
    while first != last:
        node, first = ring[first], (first + 1) % len(ring)
        is_queued[node] = False
        arc = starts[node]
        while arc < starts[node + 1] and side[node]:
            other, onward = heads[arc], arc if side[node] > 0 else opposite[arc]
            if spare[onward] and not side[other]:
                side[other], parent[other] = side[node], opposite[arc]
                depth[other], checked[other] = depth[node] + 1, checked[node]
                last = _enqueue(ring, last, is_queued, other)
            if not spare[onward] or side[other] == side[node]:
                arc += 1
                continue
            pushes += 1
            taken, found = 0, _push(onward, heads, opposite, spare, supply, parent, orphans)
            while taken != found:
                orphan, taken = orphans[taken], (taken + 1) % len(orphans)
                least = nodes
                for way in range(starts[orphan], starts[orphan + 1]):
                    inward = opposite[way] if side[orphan] > 0 else way
                    if side[heads[way]] == side[orphan] and spare[inward]:
                        length = _depth(heads[way], heads, parent, depth, checked, pushes)
                        if 0 <= length < least:
                            least, best = length, way
                if least < nodes:
                    parent[orphan], depth[orphan], checked[orphan] = best, least + 1, pushes
                    continue
                for way in range(starts[orphan], starts[orphan + 1]):
                    near = heads[way]
                    if side[near] != side[orphan]:
                        continue
                    if spare[opposite[way] if side[orphan] > 0 else way]:
                        last = _enqueue(ring, last, is_queued, near)
                    if parent[near] >= 0 and heads[parent[near]] == orphan:
                        parent[near] = _ORPHAN
                        orphans[found], found = near, (found + 1) % len(orphans)
                side[orphan] = 0
    return side > 0


@njit(inline="always")
def _enqueue(ring: Array, last: int, is_queued: Array, node: int) -> int:
    if is_queued[node]:
        return last
    ring[last], is_queued[node] = node, True
    return (last + 1) % len(ring)


@sequential
def _push(
    bridge: int,
    heads: Array,
    opposite: Array,
    spare: Array,
    supply: Array,
    parent: Array,
    orphans: Array,
) -> int:
    """Send all that fits from one root over the bridge to the other. Returns the orphans' count."""
    amount, found = spare[bridge], 0
    ends = (heads[opposite[bridge]], 1), (heads[bridge], -1)
    for node, sign in ends:
        while parent[node] != _ROOT:
            amount = min(amount, spare[opposite[parent[node]] if sign > 0 else parent[node]])
            node = heads[parent[node]]
        amount = min(amount, sign * supply[node])
    spare[bridge] -= amount
    spare[opposite[bridge]] += amount
    for node, sign in ends:
        while True:
            up = parent[node]
            if up == _ROOT:
                supply[node] -= sign * amount
                left = supply[node]
            else:
                arc = opposite[up] if sign > 0 else up
                spare[arc] -= amount
                spare[opposite[arc]] += amount
                left = spare[arc]
            if not left:
                parent[node], orphans[found] = _ORPHAN, node
                found += 1
            if up == _ROOT:
                break
            node = heads[up]
    return found


@njit(inline="always")
def _depth(node: int, heads: Array, parent: Array, depth: Array, checked: Array, now: int) -> int:
    """Steps from a node to its root, or -1 if it is cut off. The way is remembered for ``now``."""
    steps, top = 0, node
    while checked[top] != now and parent[top] >= 0:
        steps, top = steps + 1, heads[parent[top]]
    if parent[top] == _ORPHAN:
        return -1
    steps += depth[top] if parent[top] >= 0 else 0
    left = steps
    while node != top:
        depth[node], checked[node] = left, now
        left, node = left - 1, heads[parent[node]]
    return steps
