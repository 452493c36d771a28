"""Dense SIFT at several scales, in grey and in colour (van de Sande et al. 2010)."""

import math
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from vidrec.features.local import Local
from vidrec.ops.colour import grey
from vidrec.ops.norms import LEAST_NORM, signed_power, unit
from vidrec.ops.orientations import orientation_votes
from vidrec.ops.precision import unmixed
from vidrec.ops.stencils import gaussian_taps

Colour = Literal["grey", "opponent", "c", "t"]
_CELLS, _BINS = 4, 8  # cells along a side; orientations
_WINDOW = 1.5  # deviation of the weights over a patch, in cells
_BLUR = 1 / 6  # in cells
_CLIP = 0.2
_DARKEST = 0.02  # C-SIFT divides by the intensity, which noise swamps below this


class DenseSift(nn.Module):
    """Upright SIFT on a grid: pictures ``(B, 3 or 1, H, W)`` to `Local` descriptors.

    Each channel gives 128 numbers of unit length, by cell row, cell column and orientation, as
    VLFeat's do with its flat window. The scales follow one another, and share their centres. A
    picture smaller than the largest patch, three cells and a pixel, has no descriptors.

    Args:
        colour: ``grey`` and ``opponent`` ignore a gain and an offset of the intensity, ``c`` a
            gain, and ``t`` a gain and an offset of each of R, G and B.
        cells: The side of a cell in pixels, for each scale.
        step: Pixels between centres.
        contrast: A channel whose gradients average less than about this, in shares of white for
            each pixel, gives zeros: normalising it would only inflate noise.
        root: RootSIFT, the square root of the shares.
    """

    def __init__(
        self,
        colour: Colour = "grey",
        cells: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (4, 6, 8),
        step: PositiveInt = 6,
        contrast: NonNegativeFloat = 0.001,
        root: bool = True,
    ) -> None:
        super().__init__()
        if colour not in ("grey", "opponent", "c", "t"):
            raise ValueError(f"colour must be grey, opponent, c or t, got {colour!r}")
        self.colour, self.cells, self.step = colour, tuple(cells), step
        self.contrast, self.root = contrast, root
        self.dim = _CELLS**2 * _BINS * (1 if colour == "grey" else 3)
        settings = {"colour": colour, "step": step, "contrast": contrast, "root": root}
        self.spec = {"part": "sift", "cells": list(cells), **settings}

    def forward(self, pictures: Tensor) -> Local:
        if pictures.ndim != 4 or pictures.shape[1] not in (1, 3):
            raise ValueError(f"pictures must be (B, 3 or 1, H, W), got {tuple(pictures.shape)}")
        span = (_CELLS - 1) * max(self.cells)
        grid = [max(0, (side - 1 - span) // self.step + 1) for side in pictures.shape[2:]]
        with unmixed(pictures.device):
            channels = _channels(pictures, self.colour).contiguous()
            y, x = (torch.arange(n, device=channels.device, dtype=channels.dtype) for n in grid)
            points = torch.cartesian_prod(y, x).flip(1).view(-1, 2) * self.step + (span + 1) / 2
            points = points.repeat(len(self.cells), 1)
            if not len(points) or not len(pictures):
                return Local(channels.new_zeros(len(pictures), len(points), self.dim), points)
            scales = [self._patches(channels, cell, grid) for cell in self.cells]
            histograms = torch.stack(scales, 1).flatten(-3).flatten(2, 4)
            window = channels.new_tensor([_window(cell) for cell in self.cells])
            weights = (window[:, :, None] * window[:, None]).flatten(1)
            histograms = histograms.mul_(weights.repeat_interleave(_BINS, 1)[:, None])
            return Local(self._normalised(histograms).view(len(pictures), -1, self.dim), points)

    def mirrored(self, local: Local, width: int) -> Local:
        """The descriptors of the same patches, were the picture flipped left to right."""
        cells = local.vectors.unflatten(-1, (-1, _CELLS, _BINS))
        vectors = cells.flip(-2, -1).roll(_BINS // 2 + 1, -1).flatten(-3)
        x, y = local.points.unbind(1)
        return Local(vectors, torch.stack([width - x, y], 1))

    def _patches(self, channels: Tensor, cell: int, grid: list[int]) -> Tensor:
        """A view ``(B, rows, columns, channels, 4, 4, 8)`` of the cells' histograms."""
        smooth = _blurred(channels, gaussian_taps(cell * _BLUR))
        # Padded so that the first cell's triangle starts at the first pixel.
        first = (_CELLS - 1) * (max(self.cells) - cell) // 2
        padding = (cell - 1 - first, cell - 1) * 2
        x, y = (
            F.pad(slope, padding, "replicate").permute(0, 2, 3, 1).contiguous()
            for slope in torch.gradient(smooth, dim=(3, 2))
        )
        votes = orientation_votes(x, y, _BINS).flatten(3).permute(0, 3, 1, 2)
        stride = math.gcd(self.step, cell)
        patches = _pooled(votes, cell, stride).permute(0, 2, 3, 1).unflatten(3, (-1, _BINS))
        for axis, count in zip((1, 2), grid, strict=True):
            patches = patches.unfold(axis, (_CELLS - 1) * cell // stride + 1, self.step // stride)
            patches = patches.narrow(axis, 0, count)[..., :: cell // stride]
        return patches.movedim(4, -1)

    def _normalised(self, histograms: Tensor) -> Tensor:
        has_contrast = histograms.sum(-1, keepdim=True) > self.contrast
        length = torch.linalg.vector_norm(histograms, dim=-1, keepdim=True)
        limit = _CLIP * length * has_contrast
        clipped = histograms.minimum(limit) if limit.requires_grad else histograms.clamp_(max=limit)
        if not self.root:
            return unit(clipped)
        total = clipped.sum(-1, keepdim=True).clamp(min=LEAST_NORM)
        if clipped.requires_grad:
            return signed_power(clipped / total, 0.5)
        return clipped.div_(total).sqrt_()


def _channels(pictures: Tensor, colour: Colour) -> Tensor:
    if pictures.dtype in (torch.float16, torch.bfloat16):  # too coarse for gradients and places
        pictures = pictures.float()
    if colour == "grey":
        return grey(pictures) / 255
    pictures = (pictures if pictures.is_floating_point() else pictures / 255).expand(-1, 3, -1, -1)
    if colour == "t":  # a patch's own mean and deviation cancel in its normalised gradients
        return pictures
    red, green, blue = pictures.unbind(1)
    intensity = (red + green + blue) / math.sqrt(3)
    chroma = [(red - green) / math.sqrt(2), (red + green - 2 * blue) / math.sqrt(6)]
    if colour == "c":
        chroma = [channel / intensity.clamp(min=_DARKEST) for channel in chroma]
    return torch.stack([*chroma, intensity], 1)


def _blurred(channels: Tensor, taps: tuple[float, ...]) -> Tensor:
    """By shifts, as a convolution of so few channels is slow, and a GPU may round it to TF32."""
    values = F.pad(channels, (len(taps) // 2,) * 4, "replicate")
    for axis in (2, 3):
        first, *rest = (values.narrow(axis, k, channels.shape[axis]) for k in range(len(taps)))
        values = first * taps[0]
        for shifted, tap in zip(rest, taps[1:], strict=True):
            values.add_(shifted, alpha=tap)
    return values


def _pooled(maps: Tensor, cell: int, stride: int) -> Tensor:
    """Each channel under a triangle, along both axes, without padding."""
    count = maps.shape[1]
    kernel = maps.new_tensor([1 - abs(k) / cell for k in range(1 - cell, cell)]).repeat(
        count, 1, 1, 1
    )
    maps = F.conv2d(maps, kernel.view(count, 1, -1, 1), stride=(stride, 1), groups=count)
    return F.conv2d(maps, kernel, stride=(1, stride), groups=count)


def _window(cell: int) -> list[float]:
    """For each cell along a side: the patch's Gaussian, averaged over it, over the patch's side."""
    middles = [place - (_CELLS - 1) / 2 for place in range(_CELLS)]
    offsets = [k / cell for k in range(1 - cell, cell)]
    return [
        sum(math.exp(-(((middle + offset) / _WINDOW) ** 2) / 2) for offset in offsets)
        / (len(offsets) * ((_CELLS - 1) * cell + 1))
        for middle in middles
    ]
