"""Graph segmentation (Felzenszwalb and Huttenlocher 2004) of pictures and of volumes.

Edges join neighbouring pixels and weigh their difference. Lightest first, an edge of weight ``w``
merges its two regions if each has ``w <= heaviest edge inside + scale / size``. A second pass, in
the same order, merges the regions that are still too small. Both passes run on the host.
"""

import itertools
import math

import numpy as np
import torch
from numba import njit
from torch import Tensor

from vidrec.ops.sequential import Array, root, sequential

_INFINITY = 0x7F800000  # as the bits of a float32


class PixelGraph:
    """The edges of a grid, sorted once, so that it can be segmented at several scales.

    Args:
        values: Float ``(C, *grid)``, such as ``(C, H, W)`` or ``(C, T, H, W)``, already blurred.
        reach: Along how many axes at once an edge may step. A picture has 4 neighbours for 1 and 8
            for 2; a volume has 6, 18, and 26 for 3.
    """

    def __init__(self, values: Tensor, reach: int = 2) -> None:
        if values.ndim < 2 or not values.is_floating_point() or not values.numel():
            raise ValueError(
                f"values must be float (C, *grid) and not empty, got {values.dtype} {values.shape}"
            )
        if reach < 1:
            raise ValueError(f"reach must be positive, got {reach}")
        self._grid, self._device = values.shape[1:], values.device
        steps = _steps(len(self._grid), reach)
        if len(steps) * self._grid.numel() >= 1 << 32:
            raise ValueError(f"a grid of {tuple(self._grid)} has too many edges; use a smaller one")
        values = values.detach().float()
        if not values.abs().amax().isfinite():
            raise ValueError("values must be finite")
        weights = _weights(values, steps).cpu().numpy()
        strides = [math.prod(self._grid[axis + 1 :]) for axis in range(len(self._grid))]
        keys = _keys(weights.view(np.uint32))
        keys.sort()
        a, b, bits = _edges(keys, np.array(steps) @ strides, self._grid.numel())
        self._edges = a, b, bits.view(np.float32)

    def segments(self, scale: float, smallest: int = 1) -> Tensor:
        """Labels, int64 of the grid's shape, counted from 0 in the order of their first pixels.

        Args:
            scale: The paper's ``k``, in the units of the values. More gives larger regions.
            smallest: No region has fewer pixels, unless the whole grid has.
        """
        if not scale >= 0:
            raise ValueError(f"scale must not be negative, got {scale}")
        labels = _segment(*self._edges, self._grid.numel(), float(scale), int(smallest))
        return torch.from_numpy(labels).view(self._grid).to(self._device)


def _steps(axes: int, reach: int) -> list[tuple[int, ...]]:
    """One of each two opposite steps."""
    steps = itertools.product((-1, 0, 1), repeat=axes)
    return [step for step in steps if step > (0,) * axes and sum(map(abs, step)) <= reach]


def _weights(values: Tensor, steps: list[tuple[int, ...]]) -> Tensor:
    """``(steps, pixels)``, infinite where a step leaves the grid."""
    part = {-1: slice(None, -1), 0: slice(None), 1: slice(1, None)}
    squares = values.new_full((len(steps), *values.shape[1:]), math.inf)
    for plane, step in zip(squares, steps, strict=True):
        here, there = (tuple(part[sign * s] for s in step) for sign in (-1, 1))
        plane[here] = (values[:, *here] - values[:, *there]).square_().sum(0)
    return squares.sqrt_().flatten(1)


@sequential
def _keys(bits: Array) -> Array:
    """Positive floats sort as their bits do. The edge's number below them makes a sort stable."""
    flat, keys, count = bits.ravel(), np.empty(bits.size, np.int64), 0
    for edge in range(len(flat)):
        keys[count] = np.int64(flat[edge]) << 32 | edge
        count += flat[edge] != _INFINITY
    return keys[:count]


@sequential
def _edges(keys: Array, offsets: Array, pixels: int) -> tuple[Array, Array, Array]:
    """Each key's two pixels, and the bits of its weight."""
    a, b, bits = np.empty((3, len(keys)), np.uint32)
    for place, key in enumerate(keys):
        step, pixel = divmod(key & 0xFFFFFFFF, pixels)
        a[place], b[place], bits[place] = pixel, pixel + offsets[step], key >> 32
    return a, b, bits


@sequential
def _segment(a: Array, b: Array, weights: Array, pixels: int, scale: float, smallest: int) -> Array:
    parents, sizes = np.arange(pixels).astype(np.uint32), np.ones(pixels, np.uint32)
    limits = np.full(pixels, scale, np.float32)
    refused, count = np.empty(len(a), np.uint32), 0
    for edge in range(len(a)):
        one, other = root(parents, a[edge]), root(parents, b[edge])
        if one == other:
            continue
        if weights[edge] <= min(limits[one], limits[other]):
            top = _unite(parents, sizes, one, other)
            limits[top] = weights[edge] + scale / sizes[top]
        else:
            refused[count], count = edge, count + 1
    for edge in refused[:count]:
        one, other = root(parents, a[edge]), root(parents, b[edge])
        if one != other and min(sizes[one], sizes[other]) < smallest:
            _unite(parents, sizes, one, other)
    labels, count = np.full(pixels, -1, np.int64), 0
    for pixel in range(pixels):
        top = root(parents, np.uint32(pixel))
        if labels[top] < 0:
            labels[top], count = count, count + 1
        labels[pixel] = labels[top]
    return labels


@njit(inline="always")
def _unite(parents: Array, sizes: Array, one: int, other: int) -> int:
    top, under = (one, other) if sizes[one] >= sizes[other] else (other, one)
    parents[under] = top
    sizes[top] += sizes[under]
    return top
