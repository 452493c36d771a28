"""The moving objects of a video, shot by shot."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from vidrec.regions import MotionSegmenter, Segmented
from vidrec.tasks.frames import Video, read_ahead, reader_of, shot_by_shot


class SegmentTask(LightningModule):
    def __init__(self, segmenter: MotionSegmenter) -> None:
        super().__init__()
        self.segmenter = segmenter
        self.eval()

    @torch.no_grad()
    def stream(self, video: Video, shots: Sequence[range] | None = None) -> Iterator[Segmented]:
        """Every frame of a file or a folder of frames, with its mask.

        ``shots`` are ranges of frame numbers. By default they are found first.
        """
        yield from shot_by_shot(self.segmenter.stream, reader_of(video), shots, self.device)

    @torch.no_grad()
    def stream_frames(self, frames: Iterable[Tensor]) -> Iterator[Segmented]:
        """As `stream`, for the ``uint8`` ``(3, H, W)`` frames of one shot, on any device."""
        with closing(read_ahead(frames, self.device)) as ahead:
            yield from self.segmenter.stream(ahead)
