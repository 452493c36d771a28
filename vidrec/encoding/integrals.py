"""One integral image for each word, over only the rows and columns where that word occurs.

Words are taken in groups whose images fit a cache. A group's table holds the first row of every
image, then the second of every image that has one, and so on: with the tallest image first, one
addition makes a row of them all, and nothing is padded.

The entries are integers. They overflow and wrap round freely, since a box's four corners cancel
exactly: a tiny box is as precise as if it had been summed alone, and an empty one is exactly 0.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from vidrec.ops.compiling import fused

_TABLE = 3 << 20  # entries of one group on a CPU; a GPU takes 32 times as many
_RUN = 16  # rows that `_running_sums` adds one after another


@dataclass
class Group:
    """The integral images of some words."""

    words: Tensor  # (k,)
    table: Tensor  # (places, channels) integers
    step: Tensor  # (k, channels) the value of 1 in the table
    columns: Tensor  # (edges along x, k); a column and a row add up to a place in the table
    rows: Tensor  # (edges along y, k)

    def corners(self, edges: Tensor) -> Tensor:
        """The places ``(4, N, k)`` of boxes ``(4, N)``, given by `Integrals.edges`."""
        x = self.columns.index_select(0, edges[0::2].flatten()).unflatten(0, (2, -1))
        y = self.rows.index_select(0, edges[1::2].flatten()).unflatten(0, (2, 1, -1))
        return (x + y).flatten(0, 1)


def box_sums(table: Tensor, corners: Tensor, step: Tensor) -> Tensor:
    """``(N, k, channels)``, from a `Group` and its corners."""
    a, b, c, d = (
        table.index_select(0, places.flatten()).view(*places.shape, -1) for places in corners
    )
    return d.sub_(c).sub_(b).add_(a) * step


class Integrals:
    """Plans the images that some boxes need.

    Args:
        points: Where each member lies, ``(M, 2)``.
        words: Whose member it is, ``(M,)``, below ``vocabulary``.
        boxes: ``(N, 4)``, which hold their low edges and not their high ones.

    Attributes:
        edges: The boxes as numbers of edges, ``(4, N)``.
    """

    def __init__(self, points: Tensor, words: Tensor, vocabulary: int, boxes: Tensor) -> None:
        (x, across), (y, down) = (_slots(points[:, axis], boxes[:, axis::2]) for axis in (0, 1))
        self.edges = torch.stack([across[:, 0], down[:, 0], across[:, 1], down[:, 1]])
        columns, rows = int(across.max()) + 1, int(down.max()) + 1
        self._used = ((x > 0) & (x < columns) & (y > 0) & (y < rows)).nonzero()[:, 0]
        self._words, x, y = (each.index_select(0, self._used) for each in (words, x, y))
        self._columns = _ranks(self._words, x, vocabulary, columns)
        self._rows = _ranks(self._words, y, vocabulary, rows)
        self._x = self._columns.take(self._words * columns + x)
        self._y = self._rows.take(self._words * rows + y)

    def groups(self, terms: Callable[[Tensor], Tensor], channels: int) -> Iterator[Group]:
        """``terms`` gives what the members with these numbers add, ``(m, channels)``."""
        heights, order = (self._rows[:, -1] + 1).sort(descending=True, stable=True)
        widths = (self._columns[:, -1] + 1).index_select(0, order)
        turn = order.argsort().index_select(0, self._words)  # of each member's word
        turn, by_turn = turn.sort(stable=True)
        firsts = torch.searchsorted(turn, torch.arange(len(order) + 1, device=turn.device)).tolist()
        sizes = [size for size in torch.stack([heights, widths], 1).tolist() if size[0] > 1]
        budget = _TABLE * (1 if turn.is_cpu else 32) // channels
        for start, end in pairwise(_cuts([h * w for h, w in sizes], budget)):
            members = slice(firsts[start], firsts[end])
            words, owners = order[start:end], turn[members] - start
            yield self._group(words, sizes[start:end], by_turn[members], owners, terms)

    def _group(
        self,
        words: Tensor,
        sizes: list[list[int]],
        members: Tensor,
        owners: Tensor,
        terms: Callable[[Tensor], Tensor],
    ) -> Group:
        lefts = [0, *accumulate(width for _, width in sizes)]
        lengths: list[int] = []  # of the table's rows
        for (height, _), right in zip(sizes[::-1], lefts[:0:-1], strict=True):
            lengths += [right] * (height - len(lengths))
        tops, left = words.new_tensor([0, *accumulate(lengths)]), words.new_tensor(lefts[:-1])
        places = tops.take(self._y.take(members)) + left.take(owners) + self._x.take(members)
        places, order = places.sort()
        owners = owners.take(order)
        values = terms(self._used.take(members.take(order)))
        integers, step = _integers(values, owners, len(words))
        # Along a row, the sum of everything before a place serves: what the row's start inherits
        # from other rows and words is the same all along it, and cancels in every box.
        before = words.new_zeros(sum(lengths)).index_add_(0, places, torch.ones_like(places))
        table = _running_sums(integers).index_select(0, before.cumsum_(0))
        for above, row in pairwise(table.split(lengths)):
            row.add_(above if len(above) == len(row) else above[: len(row)])
        columns = self._columns.index_select(0, words).T + left
        rows = tops.take(self._rows.index_select(0, words).T)
        return Group(words, table, step, columns.contiguous(), rows.contiguous())


def _slots(along: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
    """Numbers for points and edges: a point lies before an edge if its number is not higher.

    Edges with no point between them share a number, and so do points with no edge between them.
    """
    distinct, points = along.double().unique(return_inverse=True)
    before = torch.searchsorted(distinct, edges.contiguous())
    is_edge = points.new_zeros(len(distinct) + 1).index_fill_(0, before.flatten(), 1)
    up_to = is_edge.cumsum(0)
    return up_to.take(points), up_to.take(before) - 1


def _ranks(words: Tensor, slots: Tensor, vocabulary: int, count: int) -> Tensor:
    """For each word and edge, how many of the slots before the edge hold that word."""
    holds = words.new_zeros(vocabulary * count).index_fill_(0, words * count + slots, 1)
    return holds.view(vocabulary, count).cumsum(1)


def _cuts(sizes: list[int], budget: int) -> list[int]:
    cuts, filled = [], budget
    for place, size in enumerate(sizes):
        filled += size
        if filled > budget:
            cuts.append(place)
            filled = size
    return [*cuts, len(sizes)]


def _integers(values: Tensor, owners: Tensor, words: int) -> tuple[Tensor, Tensor]:
    """Values in steps so fine that the largest possible sum of a word just fits."""
    dtype = torch.int64 if values.dtype == torch.float64 else torch.int32
    largest = values.new_zeros(words, values.shape[1]).index_add_(0, owners, values.abs())
    step = largest.clamp(min=1e-20) / (0.9 * torch.iinfo(dtype).max)
    return _in_steps(values, owners, step, dtype), step


@fused
def _in_steps(values: Tensor, owners: Tensor, step: Tensor, dtype: torch.dtype) -> Tensor:
    return (values / step.index_select(0, owners)).round().to(dtype)


def _running_sums(rows: Tensor) -> Tensor:
    """Row ``i`` is the sum of the first ``i``; more rows may follow.

    Torch's own takes a column at a time on a CPU, which is several times slower.
    """
    sums = rows.new_zeros(len(rows) // _RUN + 1, _RUN, rows.shape[1])
    sums.flatten(0, 1)[1 : len(rows) + 1] = rows
    for before, row in pairwise(sums.unbind(1)):
        row.add_(before)
    sums[1:] += sums[:-1, -1:].cumsum(0, dtype=rows.dtype)
    return sums.flatten(0, 1)
