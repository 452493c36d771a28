"""A video without the camera's shake, shot by shot."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn

from vidrec.motion import Stabiliser
from vidrec.tasks.frames import Video, reader_of, shot_by_shot


class Steadied(NamedTuple):
    frame: Tensor  # uint8 (3, H, W), as it was read
    steady: Tensor


class StabilizeTask(LightningModule):
    """``smoothing`` is in seconds, and None locks the view. ``zoom`` hides the moving border."""

    def __init__(
        self, flow: nn.Module, camera: Any, smoothing: float | None = 0.5, zoom: float = 1.05
    ) -> None:
        super().__init__()
        self.flow, self.camera, self.smoothing, self.zoom = flow, camera, smoothing, zoom
        self.eval()

    @torch.no_grad()
    def stream(self, video: Video, shots: Sequence[range] | None = None) -> Iterator[Steadied]:
        """Every frame of a file or a folder of frames, beside its steady copy.

        ``shots`` are ranges of frame numbers. By default they are found first.
        """
        reader = reader_of(video)
        smoothing = None if self.smoothing is None else self.smoothing * reader.fps
        stabiliser = Stabiliser(self.flow, self.camera, smoothing=smoothing, zoom=self.zoom)
        waiting: deque[Tensor] = deque()

        def noted(frame: Tensor) -> Tensor:
            waiting.append(frame)
            return frame

        for steady in shot_by_shot(
            lambda frames: stabiliser.stream(map(noted, frames)), reader, shots, self.device
        ):
            yield Steadied(waiting.popleft(), steady)
