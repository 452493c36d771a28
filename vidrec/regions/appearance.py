"""What object and background look like at each moment, learned from a window's own labels."""

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.ops.sampling import sample
from vidrec.ops.stencils import rim
from vidrec.regions.evidence import relative_to_peak
from vidrec.regions.mixtures import fit_mixtures, log_density
from vidrec.regions.observation import Nodes

_STRETCH, _MEMORY = 8, 20.0  # frames that share a model; the deviation of those that it learns from
_COMPONENTS = 5, 8
_SUREST_COLOUR = 3.0
_AXES, _LINK_AXES, _RIDGE = 128, 32, 1e-3
_RIM_PATCHES, _RIM_NEAREST = 512, 30


def colour_log_odds(nodes: Nodes, foreground: Tensor, background: Tensor) -> Tensor:
    """Of object against background, ``(T, N)``, from mixtures fitted under these weights."""
    nearness, model = _stretches(nodes.size)
    densities = []
    for weights, components in zip((foreground, background), _COMPONENTS, strict=True):
        weighted = (nearness[..., None] * (weights * nodes.size)).flatten(1)
        mixtures = fit_mixtures(nodes.colour.flatten(0, 1), weighted, components)
        densities.append(log_density(mixtures[model], nodes.colour))
    return (densities[0] - densities[1]).clamp(-_SUREST_COLOUR, _SUREST_COLOUR)


class FeatureModel:
    """The same questions, asked of a backbone's unit vectors ``(T, C, h, w)``."""

    def __init__(self, maps: Tensor, nodes: Nodes) -> None:
        self._grid, self._size = maps.shape[2:], nodes.size
        x, y = (nodes.place[..., axis] * self._grid[1 - axis] for axis in (0, 1))
        self._places = torch.stack([x, y], 1)[..., None] - 0.5
        self._patch = y.long() * self._grid[1] + x.long()
        self._vectors = maps.flatten(2).mT
        centred = self._vectors - self._vectors.mean((0, 1))
        some = _evenly(centred.flatten(0, 1), 30_000)
        axes = torch.linalg.eigh(some.T @ some).eigenvectors[:, -_AXES:]
        self._reduced = F.pad(centred @ axes, (1, 0), value=1.0)
        self._nearness, self._model = _stretches(nodes.size)
        gram = torch.einsum("mt,tij->mij", self._nearness, self._reduced.mT @ self._reduced)
        ridge = _RIDGE * centred.shape[1] * torch.eye(gram.shape[1], device=maps.device)
        self._inverse = torch.linalg.inv_ex(gram + ridge).inverse

    def unlike_rim(self) -> Tensor:
        """``(T, N)``. Water, smoke and shadow move too, but look like the frame's rim."""
        edge = self._vectors[:, rim(self._grid, self._vectors.device)]
        bank = _evenly(edge.flatten(0, 1), _RIM_PATCHES)
        nearest = (self._vectors @ bank.T).topk(min(_RIM_NEAREST, len(bank)), 2, sorted=False)
        return self._at_nodes(1 - nearest.values.mean(2, True))[..., 0].clamp(min=0)

    def likeness(self, labels: Tensor) -> Tensor:
        """Soft labels ``(T, N)`` as a ridge regression on the vectors gives them back."""
        empty = labels.new_zeros(self._reduced.shape[:2])
        area = empty.scatter_add(1, self._patch, self._size).clamp(min=1e-3)
        targets = empty.scatter_add(1, self._patch, labels * self._size) / area
        moments = self._nearness @ (targets[:, None] @ self._reduced)[:, 0]
        weights = (self._inverse @ moments[..., None])[self._model]
        return relative_to_peak(self._at_nodes(self._reduced @ weights)[..., 0], 0.1)

    def descriptors(self) -> Tensor:
        """Each superpixel's leading principal components, ``(T, N, D)``."""
        return self._at_nodes(self._reduced[..., 1:][..., -_LINK_AXES:])

    def _at_nodes(self, values: Tensor) -> Tensor:
        return sample(values.mT.unflatten(2, self._grid), self._places)[..., 0].mT


def _stretches(like: Tensor) -> tuple[Tensor, Tensor]:
    """How much each model learns from each frame, ``(M, T)``, and which model serves each frame."""
    frames = torch.arange(len(like), device=like.device)
    middles = frames[::_STRETCH, None] + (_STRETCH - 1) / 2
    return (((frames - middles) / _MEMORY).square() / -2).softmax(1), frames // _STRETCH


def _evenly(rows: Tensor, most: int) -> Tensor:
    """Steps of the golden ratio, which cannot fall into step with the frames."""
    if len(rows) <= most:
        return rows
    steps = torch.arange(most, device=rows.device, dtype=torch.float64) * (5**0.5 - 1) / 2
    return rows.index_select(0, (steps.frac() * len(rows)).long())
