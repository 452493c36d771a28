"""Cutting out whatever moves on its own, with no labels."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from vidrec.motion import Flow
from vidrec.regions.labelling import SegmenterSettings, label_superpixels
from vidrec.regions.observation import BATCH, Observed, joined, observe
from vidrec.regions.outline import enlarged, snapped_to_edges

_CONTEXT = 2  # batches that a window sees on either side of those it decides


class Segmented(NamedTuple):
    frame: Tensor  # uint8 (3, H, W)
    mask: Tensor  # bool (H, W)
    flow: Tensor  # (2, h, w): backward for the last frame. This and the rest are at working size
    boundaries: Tensor  # (h, w), from 0 to 1
    inside: Tensor  # bool (h, w)


class MotionSegmenter(nn.Module):
    """Fast object segmentation (Papazoglou and Ferrari 2013), in overlapping windows.

    Args:
        features: From ``uint8`` frames to maps of unit vectors, such as `DenseFeatures`.
    """

    def __init__(
        self,
        flow: Flow,
        settings: SegmenterSettings | None = None,
        features: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        super().__init__()
        self.flow, self.features = flow, features
        self.settings = settings or SegmenterSettings(refine=features is not None)

    def forward(self, video: Tensor) -> Tensor:
        """One shot, ``uint8`` ``(T, 3, H, W)``, to masks, bool ``(T, H, W)``."""
        return torch.stack([result.mask for result in self.stream(video)])

    @torch.no_grad()
    def stream(self, frames: Iterable[Tensor]) -> Iterator[Segmented]:
        """A result for each ``uint8`` ``(3, H, W)`` frame of one shot, in bounded memory."""
        settings, decided = self.settings, 0
        window: list[tuple[Observed, Tensor | None]] = []
        batches = observe(map(_checked, frames), self.flow, settings.pixels, settings.cell)
        for batch, following in pairwise(chain(batches, [None])):
            assert batch is not None
            window.append((batch, self.features(batch.frames) if self.features else None))
            if following is None:
                yield from self._decide(window, slice(decided, None))
            elif len(window) * BATCH >= settings.window:
                yield from self._decide(window, slice(decided, -_CONTEXT))
                window, decided = window[-2 * _CONTEXT :], _CONTEXT

    def _decide(
        self, window: list[tuple[Observed, Tensor | None]], wanted: slice
    ) -> Iterator[Segmented]:
        maps = [each for _, each in window if each is not None]
        nodes = joined([batch.nodes for batch, _ in window])
        labels = label_superpixels(nodes, torch.cat(maps) if maps else None, self.settings)
        for (batch, _), chosen in zip(window[wanted], labels.split(BATCH)[wanted], strict=True):
            outline = snapped_to_edges if self.settings.refine else enlarged
            masks = outline(batch.superpixels.paint(chosen), batch.frames)
            yield from map(
                Segmented, batch.frames, masks, batch.flow, batch.boundaries, batch.inside
            )


def _checked(frame: Tensor) -> Tensor:
    if frame.dtype != torch.uint8 or frame.ndim != 3 or len(frame) != 3:
        raise ValueError(f"a frame must be uint8 (3, H, W), got {frame.dtype} {tuple(frame.shape)}")
    return frame
