"""From a decoded frame to an upright RGB tensor. Training and prediction share this resize."""

from dataclasses import dataclass
from typing import Self

import av
import numpy as np
import torch
from av.video.reformatter import Interpolation, VideoReformatter
from torch import Tensor

_FILTERS = {
    "nearest": Interpolation.POINT,
    "bilinear": Interpolation.BILINEAR,
    "bicubic": Interpolation.BICUBIC,
    "lanczos": Interpolation.LANCZOS,
    "area": Interpolation.AREA,
}
# Without these, FFmpeg's fast paths darken the picture by up to three grey levels.
_EXACT = Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


@dataclass(frozen=True)
class Orientation:
    """What makes a stored frame upright: swap the axes, then reverse rows, columns or both."""

    transpose: bool = False
    flips: tuple[int, ...] = ()

    @classmethod
    def of(cls, frame: av.VideoFrame) -> Self:
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        # The matrix sends (x, y) to (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        transpose = abs(b) > abs(a)
        signs = (b, c) if transpose else (d, a)
        return cls(transpose, tuple(axis for axis, sign in enumerate(signs) if sign < 0))

    def turn(self, size: tuple[int, int]) -> tuple[int, int]:
        return (size[1], size[0]) if self.transpose else size


class Scaler:
    """Converts frames to ``uint8`` ``(3, H, W)``, channels last in memory. One for each thread."""

    def __init__(
        self, size: tuple[int, int], orientation: Orientation, interpolation: str = "bicubic"
    ) -> None:
        self._height, self._width = orientation.turn(size)
        self._orientation = orientation
        self._filter = int(_FILTERS[interpolation]) | (0 if interpolation == "nearest" else _EXACT)
        self._reformatter = VideoReformatter()

    def __call__(self, frame: av.VideoFrame) -> Tensor:
        scaled = self._reformatter.reformat(
            frame, self._width, self._height, "rgb24", interpolation=self._filter, threads=1
        )
        pixels = scaled.to_ndarray()
        if self._orientation.transpose:
            pixels = pixels.swapaxes(0, 1)
        if self._orientation.flips:
            pixels = np.flip(pixels, self._orientation.flips)
        # The copy matters: an RGB frame can be the decoder's own reference picture.
        return torch.from_numpy(pixels.copy()).permute(2, 0, 1)


def stack_frames(frames: list[Tensor]) -> Tensor:
    # NumPy copies on this thread alone, which leaves torch's threads to the network.
    return torch.from_numpy(np.stack([frame.numpy() for frame in frames]))
