"""FLAIR (van de Sande, Snoek and Smeulders 2014): encodings of boxes, whatever their area."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from vidrec.encoding.encoders import Encoder, damped
from vidrec.encoding.integrals import Integrals, box_sums
from vidrec.encoding.pyramid import Pyramid
from vidrec.ops.compiling import count, fused
from vidrec.ops.norms import LEAST_NORM
from vidrec.ops.products import dots

_BLOCK = 1 << 21  # entries of boxes' vectors that a CPU holds at a time; a GPU 32 times as many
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
        self._vectors = vectors.detach().to(torch.promote_types(vectors.dtype, torch.float32))
        # In float32, a member at the threshold would come and go, and its root is not small.
        members = encoder.members(vectors.double())
        self._members = members._replace(shares=members.shares.to(self._vectors.dtype))
        self._points = points.index_select(0, members.rows)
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
        with torch.autocast(weight.device.type, enabled=False):
            for words, cell, rows, values, mass in self._blocks(boxes):
                if rows.start == 0:
                    models = weight[:, cell].index_select(2, words).transpose(1, 2).flatten(1)
                products[cell, rows] += dots(values.flatten(1), models)
                masses[cell, rows] += mass
        scores = (products / self._lengths(masses)[..., None]).sum(0)
        return scores if bias is None else scores + bias.to(scores)

    @torch.no_grad()
    def vectors(self, boxes: Tensor) -> Tensor:
        """``(N, dim)``."""
        cells, encoder = len(self._pyramid), self._encoder
        vectors = self._vectors.new_zeros(len(boxes), cells, encoder.words, encoder.channels)
        masses = vectors.new_zeros(cells, len(boxes))
        for words, cell, rows, values, mass in self._blocks(boxes):
            vectors[rows, cell].index_copy_(1, words, values)
            masses[cell, rows] += mass
        vectors /= self._lengths(masses).T[..., None, None]
        return encoder.flattened(vectors).flatten(1)

    def _lengths(self, masses: Tensor) -> Tensor:
        return masses.pow(1 / self._order).clamp(min=LEAST_NORM) * math.sqrt(len(self._pyramid))

    def _blocks(self, boxes: Tensor) -> Iterator[tuple[Tensor, int, slice, Tensor, Tensor]]:
        """For some words, a cell and some boxes: the entries, and their share of the norm."""
        if boxes.ndim != 2 or boxes.shape[1] != 4 or not boxes.isfinite().all():
            raise ValueError(f"boxes must be finite and (N, 4), got {tuple(boxes.shape)}")
        if not len(boxes):
            return
        encoder, members = self._encoder, self._members
        count(len(boxes) * self.dim // _ENTRIES_TO_A_PIXEL)
        cells = self._pyramid.cells(boxes.to(self._points.device))
        integrals = Integrals(self._points, members.words, encoder.words, cells.flatten(0, 1))
        edges = integrals.edges.unflatten(1, cells.shape[:2])
        budget = _BLOCK * (1 if cells.is_cpu else 32)
        for group in integrals.groups(
            lambda places: encoder.terms(self._vectors, members.take(places)), encoder.channels
        ):
            blocks = math.ceil(len(boxes) * group.step.numel() / budget)
            size = math.ceil(len(boxes) / blocks)
            for cell in range(len(cells)):
                for start in range(0, len(boxes), size):
                    rows = slice(start, start + size)
                    corners = group.corners(edges[:, cell, rows])
                    entries = _entries(
                        group.table, corners, group.step, encoder.power, encoder.intra, self._order
                    )
                    yield group.words, cell, rows, *entries


@fused
def _entries(
    table: Tensor, corners: Tensor, step: Tensor, power: float, intra: bool, order: int
) -> tuple[Tensor, Tensor]:
    sums = box_sums(table, corners, step)
    values = damped(sums, power, intra)
    return values, (values.abs() if order == 1 else values.square()).sum(2).sum(1)
