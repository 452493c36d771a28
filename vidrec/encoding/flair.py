"""FLAIR (van de Sande, Snoek and Smeulders 2014): encodings of boxes, whatever their area."""

import math
from collections.abc import Iterator
from itertools import product

import torch
from torch import Tensor

from vidrec.encoding.encoders import Encoder, damped
from vidrec.encoding.integrals import Group, Integrals, box_sums
from vidrec.encoding.pyramid import Pyramid
from vidrec.ops.compiling import count, fused
from vidrec.ops.norms import LEAST_NORM
from vidrec.ops.precision import unmixed, widened
from vidrec.ops.products import dots

_BLOCK = 7 << 20  # entries of boxes' vectors that a CPU holds at a time; a GPU 32 times as many
_ENTRIES_TO_A_PIXEL = 400  # for the choice of when to compile


class Flair:
    """The vectors that ``pyramid.encode`` would give for each box alone, or their scores.

    It is not differentiable. Boxes are ``(N, 4)``: ``x1, y1, x2, y2``, which may be fractions,
    empty, or partly outside the picture. A descriptor belongs where its point lies.

    Args:
        vectors: One picture's descriptors ``(M, D)``, as the encoder takes them.
        points: ``(M, 2)``.
    """

    @torch.no_grad()
    def __init__(
        self, encoder: Encoder, vectors: Tensor, points: Tensor, pyramid: Pyramid | None = None
    ) -> None:
        self._encoder, self._pyramid = encoder, pyramid or Pyramid()
        if vectors.ndim != 2 or points.shape != (len(vectors), 2) or self._pyramid.axes != 2:
            shapes = f"{tuple(vectors.shape)} and {tuple(points.shape)}"
            raise ValueError(f"FLAIR takes (M, D), (M, 2) and a flat pyramid, got {shapes}")
        if encoder.norm is None:
            raise ValueError("FLAIR needs an encoder with a norm")
        if not (vectors.sum().isfinite() and points.isfinite().all()):
            raise ValueError("descriptors and points must be finite")
        self._order = int(encoder.norm[1])
        self._rule = encoder.power, encoder.intra, self._order
        self._vectors = widened(vectors.detach())
        # In float32, a member at the threshold would come and go, and its root is not small.
        members = encoder.members(vectors.double())
        self._members = members._replace(shares=members.shares.to(self._vectors.dtype))
        self._points = points
        self.dim = len(self._pyramid) * encoder.dim

    @torch.no_grad()
    def scores(self, boxes: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        """``vectors(boxes) @ weight.T + bias`` for linear models ``(C, dim)``, in little memory."""
        if weight.ndim != 2 or weight.shape[1] != self.dim:
            raise ValueError(f"weight must be (C, {self.dim}), got {tuple(weight.shape)}")
        cells, encoder = len(self._pyramid), self._encoder
        weight = weight.to(self._vectors).unflatten(1, (cells, encoder.blocks, encoder.words, -1))
        products = weight.new_zeros(cells, len(boxes), len(weight))
        masses = weight.new_zeros(cells, len(boxes))
        with unmixed(weight.device):
            for group, cell, rows, corners in self._blocks(boxes):
                if rows.start == 0:
                    models = weight[:, cell].index_select(2, group.words).transpose(1, 2).flatten(2)
                if len(models) == 1:
                    dot, mass = self._one_model(group, corners, models[0])
                else:
                    values, mass = self._values(group, corners)
                    dot = dots(values.flatten(1), models.flatten(1))
                products[cell, rows] += dot
                masses[cell, rows] += mass
        scores = (products / self._lengths(masses)[..., None]).sum(0)
        return scores if bias is None else scores + bias.to(scores)

    @torch.no_grad()
    def vectors(self, boxes: Tensor) -> Tensor:
        """``(N, dim)``."""
        cells, encoder = len(self._pyramid), self._encoder
        vectors = self._vectors.new_zeros(len(boxes), cells, encoder.dim)
        by_word = vectors.unflatten(2, (encoder.blocks, encoder.words, -1)).transpose(2, 3)
        masses = vectors.new_zeros(cells, len(boxes))
        for group, cell, rows, corners in self._blocks(boxes):
            values, mass = self._values(group, corners)
            by_word[rows, cell].index_copy_(1, group.words, values.unflatten(2, by_word.shape[3:]))
            masses[cell, rows] += mass
        return vectors.div_(self._lengths(masses).T[..., None]).flatten(1)

    def _lengths(self, masses: Tensor) -> Tensor:
        return masses.pow(1 / self._order).clamp(min=LEAST_NORM) * math.sqrt(len(self._pyramid))

    def _blocks(self, boxes: Tensor) -> Iterator[tuple[Group, int, slice, Tensor]]:
        """Some words, a cell, some boxes, and the corners of those."""
        if boxes.ndim != 2 or boxes.shape[1] != 4 or not boxes.isfinite().all():
            raise ValueError(f"boxes must be finite and (N, 4), got {tuple(boxes.shape)}")
        if not len(boxes):
            return
        encoder, members = self._encoder, self._members
        count(len(boxes) * self.dim // _ENTRIES_TO_A_PIXEL)
        cells = self._pyramid.cells(boxes.to(self._points.device))
        integrals = Integrals(
            self._points, members.rows, members.words, encoder.words, cells.flatten(0, 1)
        )
        edges = integrals.edges.unflatten(1, cells.shape[:2])
        budget = _BLOCK * (1 if cells.is_cpu else 32)
        masses = members.shares.new_zeros(encoder.words).index_add_(
            0, members.words, members.shares
        )

        def terms(places: Tensor) -> Tensor:
            return encoder.terms(self._vectors, members.take(places))

        for group in integrals.groups(terms, encoder.channels, masses):
            blocks = math.ceil(len(boxes) * len(group.words) * encoder.channels / budget)
            size = math.ceil(len(boxes) / blocks)
            for cell, start in product(range(len(cells)), range(0, len(boxes), size)):
                rows = slice(start, start + size)
                yield group, cell, rows, group.corners(edges[:, cell, rows])

    def _values(self, group: Group, corners: Tensor) -> tuple[Tensor, Tensor]:
        """The entries ``(N, k, channels)`` before the norm, and each box's share of that."""
        shape = corners.shape[1:]
        owners = torch.arange(shape[1], device=corners.device).repeat(shape[0])
        values, masses = _entries(group.table, corners.flatten(1), owners, group.step, *self._rule)
        return values.unflatten(0, shape), masses.view(shape).sum(1)

    def _one_model(self, group: Group, corners: Tensor, model: Tensor) -> tuple[Tensor, Tensor]:
        """Twice as fast: no entry is stored, and word after word, an image stays in the cache."""
        boxes, words = corners.shape[1:]
        owners = torch.arange(words, device=corners.device).view(-1, 1).expand(-1, boxes).flatten()
        places = corners.mT.contiguous().view(4, -1)
        both = _products(group.table, places, owners, group.step, model.contiguous(), *self._rule)
        products, masses = (each.view(words, boxes).sum(0) for each in both)
        return products[:, None], masses


@fused
def _entries(
    table: Tensor,
    corners: Tensor,
    owners: Tensor,
    step: Tensor,
    power: float,
    intra: bool,
    order: int,
) -> tuple[Tensor, Tensor]:
    values = damped(box_sums(table, corners) * step.index_select(0, owners), power, intra)
    return values, (values.abs() if order == 1 else values.square()).sum(1)


@fused
def _products(
    table: Tensor,
    corners: Tensor,
    owners: Tensor,
    step: Tensor,
    model: Tensor,
    power: float,
    intra: bool,
    order: int,
) -> tuple[Tensor, Tensor]:
    values, masses = _entries(table, corners, owners, step, power, intra, order)
    return values.mul_(model.index_select(0, owners)).sum(1), masses
