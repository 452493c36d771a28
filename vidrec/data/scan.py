"""One pass over a video that gives the networks their inputs and finds the cuts."""

import math
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import av
import numpy as np
import torch
from torch import Tensor

from vidrec.features import Preprocessing
from vidrec.io.reader import Source, frames_at, open_source
from vidrec.io.scale import Scaler
from vidrec.motion import ShotDetector, colour_histograms, histogram_distance
from vidrec.regions import Timeline

_HISTOGRAM_SIZE = 36, 64
_CHUNK = 64  # frames whose histograms are taken at once


@dataclass(frozen=True)
class Sampling:
    """The middle frames of equal stretches: ``rate`` a second, and ``least`` of a short video."""

    rate: float = 2.0
    least: int = 4

    def frames(self, times: np.ndarray, duration: float) -> np.ndarray:
        count = max(self.least, math.ceil(duration * self.rate - 1e-6))
        return np.unique(frames_at(times, (np.arange(count) + 0.5) * duration / count))


def clip_offsets(preprocessing: Preprocessing) -> np.ndarray:
    """The frames of one input, in steps of ``1 / clip_rate`` from its middle one."""
    length = preprocessing.clip_length or 1
    return np.arange(length) - length // 2


class Scan:
    """Iterate for each sample's inputs, one ``(T, 3, H, W)`` clip for each preprocessing.

    Afterwards, ``timeline`` says when the samples were and where the cuts are.
    """

    timeline: Timeline

    def __init__(
        self, path: Path, inputs: Sequence[Preprocessing], sampling: Sampling, threads: int = 0
    ) -> None:
        self.source = open_source(path, threads)
        self.numbers = sampling.frames(self.source.times, self.source.duration)
        self._inputs = inputs

    def __iter__(self) -> Iterator[list[Tensor]]:
        source, times = self.source, self.source.times[self.numbers]
        clips = [
            frames_at(source.times, times[:, None] + clip_offsets(p) / p.clip_rate)
            for p in self._inputs
        ]
        scalers = [Scaler(p.size, source.orientation, p.interpolation) for p in self._inputs]
        wanted = [set(numbers.flatten().tolist()) for numbers in clips]
        ready_at = np.max([numbers[:, -1] for numbers in clips], 0)
        held: list[dict[int, Tensor]] = [{} for _ in clips]
        cuts, sample = _CutFinder(source), 0
        for number, frame in source.skim(set().union(*wanted)):
            cuts.add(number, frame)
            for frames, needed, scale in zip(held, wanted, scalers, strict=True):
                if number in needed:
                    frames[number] = scale(frame)
            while sample < len(times) and ready_at[sample] == number:
                yield [_take(f, numbers[sample]) for f, numbers in zip(held, clips, strict=True)]
                sample += 1
        cut_times = torch.from_numpy(source.times[cuts.finish()])
        self.timeline = Timeline(torch.from_numpy(times), cut_times, source.duration)


def _take(frames: dict[int, Tensor], numbers: np.ndarray) -> Tensor:
    for passed in [number for number in frames if number < numbers[0]]:
        del frames[passed]
    return _stack([frames[number] for number in numbers])


def _stack(frames: list[Tensor]) -> Tensor:
    # NumPy copies on this thread alone, which leaves torch's threads to the network.
    return torch.from_numpy(np.stack([frame.numpy() for frame in frames]))


def find_cuts(path: str | PathLike[str]) -> list[int]:
    """The frames at which a new shot starts. Frame 0 is not among them."""
    source = open_source(Path(path).absolute())
    cuts = _CutFinder(source)
    for number, frame in source.skim([0, len(source.times) - 1], rough=True):
        cuts.add(number, frame)
    return cuts.finish()


class _CutFinder:
    """Finds cuts among the frames that a skim decodes, then places each exactly."""

    def __init__(self, source: Source) -> None:
        self._source, self._detector = source, ShotDetector()
        self._scale = Scaler(_HISTOGRAM_SIZE, source.orientation, "nearest")
        self._numbers = array("q")
        self._chunk: list[Tensor] = []

    def add(self, number: int, frame: av.VideoFrame) -> None:
        if len(self._source.times) == 1:
            return
        if len(self._chunk) == _CHUNK:
            self._detector.update(_stack(self._chunk))
            self._chunk.clear()
        self._numbers.append(number)
        self._chunk.append(self._scale(frame))

    def finish(self) -> list[int]:
        if not self._chunk:
            return []
        self._detector.update(_stack(self._chunk))
        places = self._detector.cuts(torch.from_numpy(np.array(self._numbers))).tolist()
        return [self._exact(self._numbers[place - 1], self._numbers[place]) for place in places]

    def _exact(self, before: int, after: int) -> int:
        if after - before == 1:
            return after
        frames = [self._scale(frame) for _, frame in self._source.read(range(before, after + 1))]
        histograms = colour_histograms(_stack(frames))
        return before + 1 + int(histogram_distance(histograms[1:], histograms[:-1]).argmax())
