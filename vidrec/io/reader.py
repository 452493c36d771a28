"""The reader that users and jobs call."""

import operator
from collections.abc import Iterator, Sequence
from copy import copy
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from vidrec.io.decoder import VideoFile
from vidrec.io.files import is_picture
from vidrec.io.pictures import PictureFiles
from vidrec.io.scale import Scaler

Source = VideoFile | PictureFiles


def open_source(path: Path, threads: int = 0) -> Source:
    if path.is_dir() or is_picture(path):
        return PictureFiles(path)
    return VideoFile(path, threads)


def frames_at(times: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """The frame on show at each moment; the first or last one outside the video."""
    return (np.searchsorted(times, moments + 1e-9, "right") - 1).clip(0)


class VideoReader:
    """Upright RGB frames of a video, a picture or a folder of frames, read on demand.

    ``reader[i]`` is ``uint8`` ``(3, H, W)``. A slice or a list of numbers gives ``(T, 3, H, W)``.
    Iteration streams. A reader may be pickled, forked, and shared between threads.

    Args:
        path: The file or folder.
        size: ``(height, width)`` to scale the upright frames to.
        threads: Decoder threads; 0 uses every core.

    Attributes:
        times: When each frame appears, in seconds from the first, ``float64`` ``(T,)``.
        duration: When the last frame ends, in seconds.
        pixel_aspect: The width over the height at which a player shows the file's pixels.

    Raises:
        InputError: The file is missing, empty, cut off, damaged, or not a video.
    """

    height: int
    width: int

    def __init__(
        self, path: str | PathLike[str], size: tuple[int, int] | None = None, threads: int = 0
    ) -> None:
        if size is not None and (len(size) != 2 or min(size) < 1):
            raise ValueError(f"size must be a positive (height, width), got {size}")
        self.path = Path(path).absolute()
        self._source = open_source(self.path, threads)
        self.height, self.width = size or self._source.size
        self.times = torch.tensor(self._source.times, dtype=torch.float64, device="cpu")
        self.duration, self.pixel_aspect = self._source.duration, self._source.pixel_aspect

    @property
    def fps(self) -> float:
        """The mean frame rate. Use ``times`` for anything exact."""
        return len(self) / self.duration

    @property
    def edges(self) -> Tensor:
        """``times`` and then ``duration``: what a writer needs to keep this video's timing."""
        return torch.cat([self.times, self.times.new_tensor([self.duration])])

    def __len__(self) -> int:
        return len(self.times)

    def __iter__(self) -> Iterator[Tensor]:
        return self.stream(range(len(self)))

    def __getitem__(self, which: int | slice | Sequence[int] | Tensor) -> Tensor:
        if isinstance(which, slice):
            return self._gather(range(len(self))[which])
        chosen = which.tolist() if hasattr(which, "tolist") else which
        if isinstance(chosen, Sequence):
            return self._gather([self._number(i) for i in chosen])
        (frame,) = self.stream([self._number(chosen)])
        return frame

    def __repr__(self) -> str:
        return f"VideoReader({str(self.path)!r}, {len(self)} frames, {self.width}x{self.height})"

    def scaled(self, size: tuple[int, int]) -> Self:
        """A reader of the same file at ``(height, width)``, without opening it again."""
        reader = copy(self)
        reader.height, reader.width = size
        return reader

    def stream(self, numbers: Sequence[int]) -> Iterator[Tensor]:
        """The frames with these numbers, one at a time. Rising numbers are fastest."""
        scale = Scaler((self.height, self.width), self._source.orientation)
        return (scale(frame) for _, frame in self._source.read(numbers))

    def _number(self, index: int) -> int:
        if isinstance(index, bool):
            raise TypeError("frames are chosen by number, not by a mask")
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"{self.path}: no frame {index}; it has {len(self)} frames")
        return index % len(self)

    def _gather(self, numbers: Sequence[int]) -> Tensor:
        places: dict[int, list[int]] = {}
        for place, number in enumerate(numbers):
            places.setdefault(number, []).append(place)
        shape = len(numbers), self.height, self.width, 3
        frames = torch.empty(shape, dtype=torch.uint8, device="cpu").permute(0, 3, 1, 2)
        for number, frame in zip(sorted(places), self.stream(sorted(places)), strict=True):
            for place in places[number]:
                frames[place] = frame
        return frames
