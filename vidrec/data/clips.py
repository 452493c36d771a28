"""A few frames, or a whole shot, with true flow or true masks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import or_
from pathlib import Path

import torch
from torch import Tensor

from vidrec.errors import BadFileError, some
from vidrec.io.files import members
from vidrec.io.flo import read_flo
from vidrec.io.masks import read_mask
from vidrec.io.pictures import read_picture


@dataclass(frozen=True)
class Clip:
    """One sequence of a data set. All its pictures and annotations must be of one size."""

    name: str
    folder: Path
    frames: list[Path]
    truth: list[list[Path]]  # a mask of each object in each frame, or a .flo file for each pair
    soft_masks: bool = False

    def check(self) -> tuple[int, int]:
        """The height and width, once every frame is known to be there and the truth to fit."""
        if not self.frames:
            raise BadFileError(self.folder, "no frames are there")
        if missing := [path for path in self.files() if not path.is_file()]:
            raise BadFileError(self.folder, f"missing: {some(missing, 3)}")
        for _ in self.read_truth():
            pass
        return self._size()

    def files(self) -> list[Path]:
        return [*self.frames, *(path for paths in self.truth for path in paths)]

    def read_frames(self) -> Iterator[Tensor]:
        size = self._size()
        for path in self.frames:
            yield _sized(torch.from_numpy(read_picture(path).copy()).permute(2, 0, 1), size, path)

    def read_truth(self) -> Iterator[Tensor]:
        """The flow of each pair, or one mask a frame, in which all objects are merged."""
        size = self._size()
        for paths in self.truth:
            yield reduce(or_, (_sized(self._annotation(path), size, path) for path in paths))

    def _annotation(self, path: Path) -> Tensor:
        if path.suffix != ".flo":
            return read_mask(path, self.soft_masks)
        if (flow := read_flo(path)).isnan().all():
            raise BadFileError(path, "every vector is unknown")
        return flow

    def _size(self) -> tuple[int, int]:
        return read_picture(self.frames[0]).shape[:2]


def pictures_in(folder: Path) -> list[Path]:
    """In natural order. None if the folder is missing, which `Clip.check` then reports."""
    return members(folder) if folder.is_dir() else []


def _sized(values: Tensor, size: tuple[int, int], path: Path) -> Tensor:
    height, width = values.shape[-2:]
    if (height, width) != size:
        raise BadFileError(path, f"{width}x{height}, but the first frame is {size[1]}x{size[0]}")
    return values
