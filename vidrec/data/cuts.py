"""The cuts of a video file, from as few decoded frames as will do."""

from array import array
from collections.abc import Iterator
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vidrec.data.prefetch import prefetch
from vidrec.io.decoder import Numbered
from vidrec.io.files import usable_cores
from vidrec.io.reader import Source, open_source
from vidrec.io.scale import Scaler, stack_frames
from vidrec.motion import ShotDetector

_SIZE = 36, 64
_CHUNK = 512  # frames at once: torch's threads spin after each call, and starve the decoder


def find_cuts(path: str | PathLike[str]) -> list[int]:
    """The frames at which a new shot starts. Frame 0 is not among them."""
    source = open_source(Path(path).absolute())
    cuts = CutFinder(source)

    def shrunk(stretch: Numbered) -> Iterator[list[tuple[int, Tensor]]]:
        shrink = cuts.scaler()
        while frames := [(number, shrink(frame)) for number, frame in islice(stretch, _CHUNK)]:
            yield frames

    for frames in prefetch(map(shrunk, source.rough_stretches()), min(2 * usable_cores(), 32), 2):
        for number, frame in frames:
            cuts.add(number, frame)
    return cuts.finish()


class CutFinder:
    """Finds cuts among the frames that it is given, then decodes the few across each cut."""

    def __init__(self, source: Source) -> None:
        self._source, self._detector = source, ShotDetector()
        self._numbers = array("q")
        self._chunk: list[Tensor] = []

    def scaler(self) -> Scaler:
        """Makes the small frames that `add` takes."""
        return Scaler(_SIZE, self._source.orientation, "nearest")

    def add(self, number: int, frame: Tensor) -> None:
        if len(self._chunk) == _CHUNK:
            self._detector.update(stack_frames(self._chunk))
            self._chunk.clear()
        self._numbers.append(number)
        self._chunk.append(frame)

    def finish(self) -> list[int]:
        if not self._chunk:
            return []
        self._detector.update(stack_frames(self._chunk))
        places = self._detector.cuts(torch.from_numpy(np.array(self._numbers))).tolist()
        cuts = (self._exact(self._numbers[place - 1], self._numbers[place]) for place in places)
        return [cut for cut in cuts if cut is not None]

    def _exact(self, before: int, after: int) -> int | None:
        if after - before == 1:
            return after
        shrink = self.scaler()
        frames = [shrink(frame) for _, frame in self._source.read(range(before, after + 1))]
        place = self._detector.locate(stack_frames(frames))
        return None if place is None else before + place
