"""Selective search (Uijlings et al. 2013): boxes that are likely to hold an object.

A picture is segmented in several colour spaces and at several scales. Each segmentation is grouped
by several measures of similarity, and every region that forms on the way gives a box.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from vidrec.errors import InputError, unknown
from vidrec.ops.colour import in_space
from vidrec.ops.precision import unmixed
from vidrec.ops.resize import fitted_size, resized
from vidrec.ops.stencils import X, Y, blurred, derivative, gaussian_taps
from vidrec.regions.graph_segments import PixelGraph
from vidrec.regions.grouping import RegionGraph
from vidrec.regions.ranking import ranked

_BLUR = gaussian_taps(0.6)
_COLOUR_BINS, _TEXTURE_BINS = 25, 20
_SMALLEST_SIDE = 10  # working pixels; in a small picture, an eighth of its side


class _Measure(NamedTuple):
    """The weight of each term of similarity."""

    colour: float = 0
    texture: float = 0
    size: float = 0
    fill: float = 0
    border: float = 0


class _Preset(NamedTuple):
    pixels: int
    spaces: tuple[str, ...]
    scales: tuple[int, ...]  # each is also the fewest pixels in a segment
    measures: tuple[_Measure, ...]


_MEASURES = (
    _Measure(colour=1, texture=1, size=6, fill=6, border=2),
    _Measure(colour=1, texture=1, size=3, fill=3),
    _Measure(size=2, fill=2, border=1),
    _Measure(fill=1),
    _Measure(colour=1, texture=1, size=1, fill=1, border=2),
    _Measure(texture=1, size=1, fill=1),
    _Measure(size=1),
)
_PRESETS = {
    "fast": _Preset(70_000, ("hsv", "lab", "rgi", "intensity"), (50, 100), _MEASURES[:4]),
    "quality": _Preset(
        190_000, ("hsv", "lab", "rgi", "hue", "intensity"), (50, 100, 150, 300), _MEASURES
    ),
}


class SelectiveSearch:
    """Proposes boxes for one picture at a time. Several threads may share an instance.

    Args:
        preset: ``fast``, or ``quality`` for tighter boxes at several times the cost.
        limit: The most boxes to return; None for all.
        seed: Of the random part of the ranking.
        pixels: Larger pictures are searched at about this size. None for the preset's: 70,000 or
            190,000. More finds smaller objects.
    """

    def __init__(
        self,
        preset: str = "fast",
        limit: int | None = 2000,
        seed: int = 0,
        pixels: int | None = None,
    ) -> None:
        if preset not in _PRESETS:
            raise unknown("preset of selective search", preset, _PRESETS)
        for name, value in (("limit", limit), ("pixels", pixels)):
            if value is not None and value < 1:
                raise InputError(f"proposals.{name} must be at least 1, got {value}.")
        self._preset = _PRESETS[preset]
        self.limit, self.seed, self.pixels = limit, seed, pixels or self._preset.pixels

    def __call__(self, picture: Tensor) -> Tensor:
        """Search an RGB or grey picture, ``(C, H, W)`` or ``(H, W)``, ``uint8`` or in [0, 1].

        Returns:
            At least one box, float32 ``(N, 4)`` on the picture's device: ``x1, y1, x2, y2`` in its
            whole pixels, ends excluded. All differ, and the best come first.
        """
        small = _working_copy(picture, self.pixels)
        height, width = small.shape[1:]
        with unmixed(small.device):
            trees = [tree for space in self._preset.spaces for tree in self._trees(small, space)]
        smallest = min(_SMALLEST_SIDE, width // 8), min(_SMALLEST_SIDE, height // 8)
        boxes = ranked(trees, smallest, self.seed)[: self.limit].double()
        stretch = boxes.new_tensor([picture.shape[X] / width, picture.shape[Y] / height] * 2)
        return (boxes * stretch).round().float()

    def _trees(self, picture: Tensor, space: str) -> Iterator[Tensor]:
        values = in_space(picture, space)
        smooth = blurred(values, _BLUR)
        dx, dy = derivative(smooth, X), derivative(smooth, Y)
        colours, slopes, edges = _binned(values, _COLOUR_BINS), _slopes(dx, dy), _edges(dx, dy)
        graph = PixelGraph(255 * smooth)
        for scale in self._preset.scales:
            regions = RegionGraph(graph.segments(scale, smallest=scale))
            colour = regions.histograms(colours, _COLOUR_BINS)
            texture = regions.histograms(slopes, _TEXTURE_BINS)
            borders = regions.borders(edges)
            for m in self._preset.measures:
                cues = [w * cue for w, cue in ((m.colour, colour), (m.texture, texture)) if w]
                yield regions.group(cues, m.size, m.fill, m.border * borders).boxes()


def _working_copy(picture: Tensor, pixels: int) -> Tensor:
    """Float RGB ``(3, h, w)``."""
    is_picture = picture.ndim >= 2 and picture.shape[:-2] in ((), (1,), (3,)) and picture.numel()
    if not is_picture or not (picture.is_floating_point() or picture.dtype == torch.uint8):
        raise ValueError(
            "picture must be uint8 or float (3, H, W), (1, H, W) or (H, W), "
            f"got {picture.dtype} {tuple(picture.shape)}"
        )
    size = fitted_size(picture.shape[-2:], pixels)
    small = resized(picture.detach().expand(1, 3, -1, -1), size)[0]
    low, high = small.aminmax()
    if not (low > -0.5 and high < 1.5):  # room for a filter's overshoot, not for another range
        raise ValueError(f"a float picture must be in [0, 1], got {low:.3g} to {high:.3g}")
    return small.clamp(0, 1)


def _binned(values: Tensor, bins: int) -> Tensor:
    return (values * bins).clamp_(0, bins - 1).byte()


def _slopes(dx: Tensor, dy: Tensor) -> Tensor:
    """Each channel's derivatives along four lines; with their signs, the paper's eight ways."""
    slopes = torch.cat([dx, dy, dx + dy, dx - dy])
    # The floor keeps a flat channel's rounding errors from becoming texture.
    steepest = slopes.abs().amax((Y, X), keepdim=True).clamp(min=1e-3)
    return _binned(slopes.div_(2 * steepest).add_(0.5), _TEXTURE_BINS)


def _edges(dx: Tensor, dy: Tensor) -> Tensor:
    """Contrast from 0 to 1, relative to the picture's."""
    length = (dx.square() + dy.square()).sum(0).sqrt()
    return length / (length + 2 * length.mean() + 1e-6)
