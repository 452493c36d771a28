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
from torch.nn import functional as F

from vidrec.ops.compiling import fused

_TABLE = 4 << 20  # entries of one group on a CPU; a GPU takes 32 times as many
_HEAVY = 1000  # descriptors of a word, as a sky gives, beside which 32 bits would blur a faint one
_RUN = 16  # rows that `_accumulate` adds one after another


@dataclass
class Group:
    """The integral images of some words."""

    words: Tensor  # (k,)
    table: Tensor  # (places, channels) integers
    step: Tensor  # (k, channels) the value of 1 in the table
    columns: Tensor  # (edges along x, k); a column and a row add up to a place in the table
    rows: Tensor  # (edges along y, k)

    def corners(self, edges: Tensor) -> Tensor:
        """The places ``(4, N, k)`` of each word in boxes ``(4, N)`` from `Integrals.edges`."""
        x = self.columns.index_select(0, edges[0::2].flatten()).unflatten(0, (2, -1))
        y = self.rows.index_select(0, edges[1::2].flatten()).unflatten(0, (2, 1, -1))
        return (x + y).flatten(0, 1)


def box_sums(table: Tensor, corners: Tensor) -> Tensor:
    """``(M, channels)``, in steps, from a `Group`'s table and corners ``(4, M)``."""
    a, b, c, d = (table.index_select(0, places) for places in corners)
    return d.sub_(c).sub_(b).add_(a)


class Integrals:
    """Plans the images that some boxes need.

    Args:
        points: ``(P, 2)``.
        at: Each member's point, ``(M,)``.
        words: Each member's word, below ``vocabulary``.
        boxes: ``(N, 4)``, which hold their low edges and not their high ones.

    Attributes:
        edges: The boxes as numbers of edges, ``(4, N)``.
    """

    def __init__(
        self, points: Tensor, at: Tensor, words: Tensor, vocabulary: int, boxes: Tensor
    ) -> None:
        (x, across), (y, down) = (_slots(points[:, axis], boxes[:, axis::2]) for axis in (0, 1))
        self.edges = torch.stack([across[:, 0], down[:, 0], across[:, 1], down[:, 1]])
        columns, rows = int(across.max()) + 1, int(down.max()) + 1
        self._used = ((x > 0) & (x < columns) & (y > 0) & (y < rows)).take(at).nonzero()[:, 0]
        self._words, at = words.take(self._used), at.take(self._used)
        x, y = x.take(at), y.take(at)
        self._columns = _ranks(self._words, x, vocabulary, columns)
        self._rows = _ranks(self._words, y, vocabulary, rows)
        self._x = self._columns.take(self._words * columns + x)
        self._y = self._rows.take(self._words * rows + y)

    def groups(
        self, terms: Callable[[Tensor], Tensor], channels: int, masses: Tensor
    ) -> Iterator[Group]:
        """``terms`` gives what the members with these numbers add, ``(m, channels)``.

        ``masses`` says how many descriptors each word has.
        """
        heights, order = (self._rows[:, -1] + 1).sort(descending=True, stable=True)
        widths = (self._columns[:, -1] + 1).index_select(0, order)
        turn = order.argsort().index_select(0, self._words)  # of each member's word
        turn, by_turn = turn.sort(stable=True)
        firsts = torch.searchsorted(turn, torch.arange(len(order) + 1, device=turn.device)).tolist()
        sizes = [size for size in torch.stack([heights, widths], 1).tolist() if size[0] > 1]
        heavy = (masses.take(order) > _HEAVY).tolist()
        budget = _TABLE * (1 if turn.is_cpu else 32) // channels
        for start, end in pairwise(_cuts([h * w for h, w in sizes], budget)):
            members = slice(firsts[start], firsts[end])
            words, owners = order[start:end], turn[members] - start
            is_heavy = any(heavy[start:end])
            yield self._group(words, sizes[start:end], by_turn[members], owners, terms, is_heavy)

    def _group(
        self,
        words: Tensor,
        sizes: list[list[int]],
        members: Tensor,
        owners: Tensor,
        terms: Callable[[Tensor], Tensor],
        is_heavy: bool,
    ) -> Group:
        lefts = [0, *accumulate(width for _, width in sizes)]
        lengths: list[int] = []  # of the table's rows
        for (height, _), right in zip(sizes[::-1], lefts[:0:-1], strict=True):
            lengths += [right] * (height - len(lengths))
        tops, left = words.new_tensor([0, *accumulate(lengths)]), words.new_tensor(lefts[:-1])
        places = tops.take(self._y.take(members)) + left.take(owners) + self._x.take(members)
        # The first row and the last few are fillers, whose values cancel or are never read.
        order = F.pad(places.argsort(), (1, -(len(places) + 1) % _RUN))
        owners = owners.take(order)
        values = terms(self._used.take(members.take(order)))
        integers, step = _integers(values, owners, len(words), is_heavy)
        # Along a row, the sum of everything before a place serves: what the row's start inherits
        # from other rows and words is the same all along it, and cancels in every box.
        before = words.new_zeros(sum(lengths)).index_add_(0, places, torch.ones_like(places))
        table = _accumulate(integers).index_select(0, before.cumsum_(0))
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


def _integers(values: Tensor, owners: Tensor, words: int, is_heavy: bool) -> tuple[Tensor, Tensor]:
    """Values in steps so fine that the largest possible sum of each channel just fits."""
    dtype = torch.int64 if is_heavy or values.dtype == torch.float64 else torch.int32
    largest = values.new_zeros(words, values.shape[1]).index_add_(0, owners, values.abs())
    step = largest.clamp_(min=1e-15).div_(0.9 * torch.iinfo(dtype).max)
    return _in_steps(values, owners, step, dtype), step


@fused
def _in_steps(values: Tensor, owners: Tensor, step: Tensor, dtype: torch.dtype) -> Tensor:
    return (values / step.index_select(0, owners)).round_().to(dtype)


def _accumulate(rows: Tensor) -> Tensor:
    """Cumulative sums in place, of a multiple of `_RUN` rows.

    Torch's own takes a column at a time on a CPU, which is several times slower.
    """
    runs = rows.view(-1, _RUN, rows.shape[1])
    runs[1:, 0] += runs[:-1].sum(1, dtype=rows.dtype).cumsum_(0)
    for before, row in pairwise(runs.unbind(1)):
        row.add_(before)
    return rows
