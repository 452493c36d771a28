"""The pulse in a video, shot by shot."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from vidrec.errors import BadFileError
from vidrec.eulerian.bands import usual_rate
from vidrec.eulerian.pulse import LEAST_FPS, SHORTEST, PulseMeter, Reading
from vidrec.eulerian.pulse_traces import WORKING_PIXELS
from vidrec.io.reader import VideoReader
from vidrec.ops.resize import fitted_size
from vidrec.tasks.frames import (
    Video,
    check_region,
    reader_of,
    recorded_edges,
    shot_by_shot,
    shots_of,
)


class PulseTask(LightningModule):
    """``region`` is ``x1, y1, x2, y2`` in pixels, and ``fps`` the rate at which it was recorded."""

    def __init__(
        self,
        meter: PulseMeter | None = None,
        region: Sequence[int] | None = None,
        fps: float | None = None,
    ) -> None:
        super().__init__()
        self.meter, self.region, self.fps = meter or PulseMeter(), region, fps
        self.eval()

    def edges(self, reader: VideoReader) -> Tensor:
        """When each frame was recorded, and when the last one ended, in seconds."""
        return recorded_edges(reader, self.fps)

    @torch.no_grad()
    def stream(self, video: Video, shots: Sequence[range] | None = None) -> Iterator[Reading]:
        """The readings of a file or a folder of frames. No window crosses a cut.

        ``shots`` are ranges of frame numbers. By default they are found first.
        """
        reader = reader_of(video)
        edges, meter = self.edges(reader), self._meter_for(reader)
        _check_timing(reader, edges)
        shots = shots_of(reader) if shots is None else shots
        coming = iter(shots)

        def of_shot(frames: Iterator[Tensor]) -> Iterator[Reading]:
            shot = next(coming)
            timed = zip((float(edges[number]) for number in shot), frames, strict=True)
            return meter.stream(timed, float(edges[shot.start]), float(edges[shot.stop]))

        small = reader.scaled(fitted_size((reader.height, reader.width), WORKING_PIXELS))
        yield from shot_by_shot(of_shot, small, shots, self.device)

    def _meter_for(self, reader: VideoReader) -> PulseMeter:
        if self.region is None:
            return self.meter
        (x1, y1, x2, y2), width, height = self.region, reader.width, reader.height
        check_region(self.region, reader)
        return replace(self.meter, region=(x1 / width, y1 / height, x2 / width, y2 / height))


def _check_timing(reader: VideoReader, edges: Tensor) -> None:
    if (seconds := float(edges[-1])) < SHORTEST - 1e-6:
        raise BadFileError(
            reader.path,
            f"it lasts {seconds:.3g} s, and a pulse needs {SHORTEST} s or more; 10 s are better",
        )
    if (rate := usual_rate(edges)) < 0.99 * LEAST_FPS:
        raise BadFileError(
            reader.path,
            f"it has {rate:.3g} frames a second, and a pulse needs {LEAST_FPS:g} or more. If it "
            "was recorded faster, give that rate as model.fps",
        )
