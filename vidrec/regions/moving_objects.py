"""Cutting out whatever moves on its own, with no labels."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from vidrec.motion import Flow
from vidrec.motion.backdrop import Area, within_bars
from vidrec.motion.repeats import repeats
from vidrec.ops.resize import stacked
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
        masks = [result.mask for result in self.stream(video)]
        return torch.stack(masks) if masks else video[:, 0].bool()

    def stream(self, frames: Iterable[Tensor]) -> Iterator[Segmented]:
        """A result for each ``uint8`` ``(3, H, W)`` frame of one shot, in bounded memory."""
        for area, stretch in within_bars(frames):
            first = next(stretch)
            results = self._within(area, chain([first], stretch))
            # Entered for each result, so that the caller's own code keeps its autocast.
            precise = torch.autocast(first.device.type, enabled=False)(next)
            yield from iter(partial(precise, results, None), None)

    def _within(self, area: Area, frames: Iterator[Tensor]) -> Iterator[Segmented]:
        """Segment the picture of each distinct frame, and give its result to its repeats too."""
        waiting: deque[list[Tensor]] = deque()

        def pictures() -> Iterator[Tensor]:
            for run in repeats(frames):
                waiting.append(run)
                yield run[0][:, *area]

        for mask, *stages in self._windows(pictures(), lambda: sum(map(len, waiting))):
            run = waiting.popleft()
            whole = torch.zeros_like(run[0][0], dtype=torch.bool)
            whole[area] = mask
            yield from (Segmented(frame, whole, *stages) for frame in run)

    @torch.no_grad()
    def _windows(
        self, frames: Iterator[Tensor], held: Callable[[], int]
    ) -> Iterator[tuple[Tensor, ...]]:
        settings, decided = self.settings, 0
        window: list[tuple[Observed, Tensor | None]] = []
        batches = observe(frames, self.flow, settings.pixels, settings.cell)
        for batch, following in pairwise(chain(batches, [None])):
            assert batch is not None
            window.append((batch, self.features(stacked(batch.frames)) if self.features else None))
            is_full = len(window) * BATCH >= settings.window or held() >= 2 * settings.window
            if following is None:
                yield from self._decide(window, slice(decided, None))
            elif is_full and len(window) > 2 * _CONTEXT:
                yield from self._decide(window, slice(decided, -_CONTEXT))
                window, decided = window[-2 * _CONTEXT :], _CONTEXT

    def _decide(
        self, window: list[tuple[Observed, Tensor | None]], wanted: slice
    ) -> Iterator[tuple[Tensor, ...]]:
        maps = [each for _, each in window if each is not None]
        nodes = joined([batch.nodes for batch, _ in window])
        labels = label_superpixels(nodes, torch.cat(maps) if maps else None, self.settings)
        for (batch, _), chosen in zip(window[wanted], labels.split(BATCH)[wanted], strict=True):
            outline = snapped_to_edges if self.settings.refine else enlarged
            masks = outline(batch.superpixels.paint(chosen), stacked(batch.frames))
            yield from zip(masks, batch.flow, batch.boundaries, batch.inside, strict=True)
