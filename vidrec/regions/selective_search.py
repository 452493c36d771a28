"""Selective search (Uijlings et al. 2013): boxes that are likely to hold an object."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from vidrec.errors import InputError, unknown
from vidrec.ops.colour import in_space
from vidrec.ops.resize import fitted_size, resized
from vidrec.ops.stencils import X, Y, blurred, derivative, gaussian_taps
from vidrec.regions.graph_segments import PixelGraph
from vidrec.regions.grouping import RegionGraph


class _Preset(NamedTuple):
    spaces: tuple[str, ...]
    scales: tuple[int, ...]
    measures: tuple[str, ...]


_PRESETS = {
    "fast": _Preset(("hsv", "lab"), (50, 100), ("CTSF", "TSF")),
    "quality": _Preset(
        ("hsv", "lab", "rgi", "hue", "intensity"), (50, 100, 150, 300), ("CTSF", "TSF", "F", "S")
    ),
}


class SelectiveSearch:
    def __init__(
        self,
        preset: Literal["fast", "quality"] = "fast",
        limit: int | None = 2000,
        seed: int = 0,
        pixels: int = 120_000,
    ) -> None:
        if preset not in _PRESETS:
            raise unknown("preset", preset, _PRESETS)
        if pixels < 1 or (limit is not None and limit < 1):
            raise InputError(f"limit and pixels must be positive, got {limit} and {pixels}.")
        self.preset, self.limit, self.seed, self.pixels = preset, limit, seed, pixels

    def __call__(self, picture: Tensor) -> Tensor:
        """``(C, H, W)`` or ``(H, W)`` to float32 boxes ``(N, 4)``, the best first."""
        height, width = picture.shape[-2:]
        size = fitted_size((height, width), self.pixels)
        trees = list(self._trees(resized(picture.expand(1, 3, -1, -1), size)[0]))
        random = torch.Generator().manual_seed(self.seed)
        levels = torch.cat([torch.arange(len(t), 0, -1, device="cpu") for t in trees])
        order = (levels * torch.rand(len(levels), generator=random, device="cpu")).argsort()
        boxes = torch.cat(trees).cpu()[order].tolist()
        kept = [b for b in dict.fromkeys(map(tuple, boxes)) if min(b[2] - b[0], b[3] - b[1]) >= 10]
        found = torch.tensor(kept or [[0, 0, size[1], size[0]]], device=picture.device)
        scale = torch.tensor([width / size[1], height / size[0]] * 2, device=picture.device)
        return (found[: self.limit] * scale).round()

    search = __call__

    def _trees(self, picture: Tensor) -> Iterator[Tensor]:
        preset = _PRESETS[self.preset]
        for space in preset.spaces:
            values = in_space(picture, space)
            smooth = blurred(values, gaussian_taps(0.8))
            graph, colour = PixelGraph(255 * smooth), (values * 24.99).byte()
            dx, dy = derivative(smooth, X), derivative(smooth, Y)
            direction = (dy.atan2(dx) * (4 / torch.pi) + 8.5).byte() % 8
            texture = direction * 10 + (dx.hypot(dy).sqrt() * 30).clamp(max=9).byte()
            for scale in preset.scales:
                regions = RegionGraph(graph.segments(scale, scale))
                cues = {"C": regions.histograms(colour, 25), "T": regions.histograms(texture, 80)}
                for terms in preset.measures:
                    chosen = [cue for name, cue in cues.items() if name in terms]
                    tree = regions.group(chosen, "S" in terms, "F" in terms)
                    yield tree.bounds.flip(2).flatten(1)
