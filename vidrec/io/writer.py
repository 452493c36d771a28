"""Writing H.264 video."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
from torch import Tensor

from vidrec.io.files import atomic

_SMPTE_170M, _LIMITED_RANGE = 6, 1  # FFmpeg's codes for what its RGB conversion produces


def write_video(
    path: Path,
    frames: Iterable[Tensor],
    fps: float,
    options: Mapping[str, str] | None = None,
    rgb: bool = False,
) -> None:
    """Write ``uint8`` ``(3, H, W)`` frames, one at a time. The file appears only when complete.

    An odd height or width grows by one, repeating the last row or column, as 4:2:0 colour needs.
    ``options`` go to the x264 encoder. ``rgb`` stores RGB in place of 4:2:0, which few players
    show, but which every decoder turns into the same pixels.
    """
    frames = iter(frames)
    first = next(frames, None)
    if first is None:
        raise ValueError(f"{path}: no frames to write")
    _, height, width = first.shape
    with atomic(path) as partial, av.open(f"file:{partial}", "w") as container:
        rate = Fraction(fps).limit_denominator(1001)
        encoder = "libx264rgb" if rgb else "libx264"
        stream = container.add_stream(encoder, rate, {"crf": "18", **(options or {})})
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.height, codec.width = height + height % 2, width + width % 2
        codec.pix_fmt = "rgb24" if rgb else "yuv420p"
        if not rgb:
            codec.colorspace, codec.color_range = _SMPTE_170M, _LIMITED_RANGE
        for frame in chain([first], frames):
            if frame.shape != first.shape:
                raise ValueError(f"{path}: frames of {first.shape} and {frame.shape} in one video")
            pixels = frame.permute(1, 2, 0).cpu().numpy()
            if height % 2 or width % 2:
                pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
            picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            container.mux(stream.encode(picture))
        container.mux(stream.encode(None))
