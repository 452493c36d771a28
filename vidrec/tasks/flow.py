"""Optical flow through a video, with or without the camera's part."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import NamedTuple

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn

from vidrec.motion import camera_flow, checked_flow
from vidrec.ops.resize import resized, stacked
from vidrec.tasks.frames import Video, read_ahead, reader_of

_PIXELS, _MOST_PAIRS = 16 * 480 * 854, 16  # at once


class Moved(NamedTuple):
    frame: Tensor  # uint8 (3, H, W)
    flow: Tensor  # (2, H, W): where each of its pixels is in the next frame


class FlowTask(LightningModule):
    """A flow part, and the camera part whose motion is subtracted from it, if any."""

    def __init__(self, flow: nn.Module, camera: Callable[[Tensor], Tensor] | None = None) -> None:
        super().__init__()
        self.flow, self.camera = flow, camera
        self.eval()

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        """``(B, 2, H, W)`` flow between float ``(B, 3, H, W)`` frames."""
        flow = checked_flow(self.flow, first, second)
        if self.camera is None:
            return flow
        return flow - camera_flow(self.camera(flow), (flow.shape[2], flow.shape[3]))

    def stream(self, video: Video) -> Iterator[Moved]:
        """Every frame of a file or a folder of frames but the last, with its flow."""
        return self.stream_frames(reader_of(video))

    @torch.no_grad()
    def stream_frames(self, frames: Iterable[Tensor]) -> Iterator[Moved]:
        """As `stream`, for ``uint8`` ``(3, H, W)`` frames on any device."""
        with closing(read_ahead(frames, self.device)) as ahead:
            held = list(islice(ahead, 3))
            pairs = min(max(_PIXELS // held[0][0].numel(), 2), _MOST_PAIRS) if held else 0
            while len(held) > 1:
                # Look two pairs further and leave none alone: for one, kernels compile again.
                held += islice(ahead, pairs + 3 - len(held))
                count = pairs if len(held) == pairs + 3 else len(held) - 1
                batch = self._batch(held[: count + 1])
                yield from map(Moved, held, self(batch[:-1], batch[1:]))
                held = held[count:]

    @torch.no_grad()
    def sample(self, video: Video, numbers: Sequence[int]) -> Iterator[Tensor]:
        """The flow of these frames alone, each ``(2, H, W)``."""
        reader = reader_of(video)
        for start in range(0, len(numbers), 2):
            batch = self._batch(list(reader[[n + k for k in (0, 1) for n in numbers[start:][:2]]]))
            yield from self(*batch.chunk(2))

    def _batch(self, frames: list[Tensor]) -> Tensor:
        batch = stacked(frames).to(self.device)
        return resized(batch, (batch.shape[2], batch.shape[3]))
