"""Writing H.264 video."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from torch import Tensor

from vidrec.io.files import atomic

# For results, which must not take longer to encode than to compute.
QUICK = {"preset": "superfast"}
_SMPTE_170M, _LIMITED_RANGE = 6, 1  # FFmpeg's codes for what its RGB conversion produces
_TICKS = 120_000  # a second: whole for 24, 25, 30, 50 and 60 frames a second, and the NTSC rates


def write_video(
    path: Path,
    frames: Iterable[Tensor],
    timing: float | Tensor,
    options: Mapping[str, str] | None = None,
    rgb: bool = False,
) -> None:
    """Write all ``frames`` through a `video_writer`."""
    with video_writer(path, timing, options, rgb) as write:
        for frame in frames:
            write(frame)


@contextmanager
def video_writer(
    path: Path,
    timing: float | Tensor,
    options: Mapping[str, str] | None = None,
    rgb: bool = False,
    pixel_aspect: Fraction = Fraction(1),
) -> Iterator[Callable[[Tensor], None]]:
    """A function that takes ``uint8`` ``(3, H, W)`` frames. The file appears only when complete.

    An odd height or width grows by one, repeating the last row or column, as 4:2:0 colour needs.

    Args:
        timing: Frames a second. Or, in seconds, when each frame appears and when the last one
            ends, ``(T + 1,)``.
        options: For the x264 encoder.
        rgb: Store RGB in place of 4:2:0. Few players show it, but every decoder turns it into the
            same pixels.
        pixel_aspect: A pixel's width over its height, on a screen.
    """
    with atomic(path) as partial, av.open(f"file:{partial}", "w") as container:
        encoder = _Encoder(path, container, timing, options or {}, rgb)
        if pixel_aspect != 1:
            encoder.stream.codec_context.sample_aspect_ratio = pixel_aspect
        yield encoder.add
        encoder.finish()


class _Encoder:
    def __init__(
        self,
        path: Path,
        container: OutputContainer,
        timing: float | Tensor,
        options: Mapping[str, str],
        rgb: bool,
    ) -> None:
        self._path, self._container = path, container
        self._count, self._size = 0, (0, 0)
        self._ticks: np.ndarray | None = None
        if isinstance(timing, Tensor):
            steps = np.diff((timing.double().cpu().numpy() * _TICKS).round()).clip(1)
            self._ticks = np.cumsum([0, *steps]).astype(np.int64)
            timing = max(len(steps) * _TICKS / self._ticks[-1], 1e-3)
            options = {**options, "bf": "0"}  # with B-frames, MP4 misplaces the end
        rate = Fraction(timing).limit_denominator(1001)
        name = "libx264rgb" if rgb else "libx264"
        stream = container.add_stream(name, rate, {"crf": "18", **options})
        assert isinstance(stream, av.VideoStream)
        self.stream, codec = stream, stream.codec_context
        codec.pix_fmt = "rgb24" if rgb else "yuv420p"
        if not rgb:
            codec.colorspace, codec.color_range = _SMPTE_170M, _LIMITED_RANGE
        if self._ticks is not None:
            codec.time_base = stream.time_base = Fraction(1, _TICKS)

    def add(self, frame: Tensor) -> None:
        _, height, width = frame.shape
        if not self._count:
            codec, self._size = self.stream.codec_context, (height, width)
            codec.height, codec.width = height + height % 2, width + width % 2
        if (height, width) != self._size:
            raise ValueError(f"{self._path}: sizes {self._size} and {height, width} in one video")
        pixels = frame.permute(1, 2, 0).cpu().numpy()
        if not pixels.flags.c_contiguous:  # three times as fast as one transposing copy
            pixels = np.stack(list(pixels.transpose(2, 0, 1)), -1)
        if height % 2 or width % 2:
            pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
        picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
        if self._ticks is not None:
            if self._count + 1 == len(self._ticks):
                raise ValueError(f"{self._path}: more frames than the {self._count} with a time")
            picture.pts, picture.time_base = int(self._ticks[self._count]), Fraction(1, _TICKS)
        self._count += 1
        self._encode(picture)

    def finish(self) -> None:
        if not self._count:
            raise ValueError(f"{self._path}: no frames to write")
        self._encode(None)

    def _encode(self, picture: av.VideoFrame | None) -> None:
        for packet in self.stream.encode(picture):
            if self._ticks is not None and packet.pts is not None:
                end = self._ticks[self._ticks.searchsorted(packet.pts, "right")]
                packet.duration = int(end) - packet.pts
            self._container.mux(packet)
