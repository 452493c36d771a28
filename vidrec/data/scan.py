"""One pass over a video that gives the networks their inputs and finds the cuts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vidrec.data.cuts import CutFinder
from vidrec.errors import BadFileError
from vidrec.features import Preprocessing
from vidrec.io.reader import frames_at, open_source
from vidrec.io.scale import Scaler, stack_frames
from vidrec.regions import Timeline

_LONGEST_DAYS = 30


@dataclass(frozen=True)
class Sampling:
    """The middles of equal stretches: ``rate`` a second, and ``least`` of a short video."""

    rate: float = 2.0
    least: int = 4

    def moments(self, frames: int, duration: float) -> np.ndarray:
        """In seconds. A frame that is held for long is sampled as often as its time deserves."""
        count = max(min(self.least, frames), math.ceil(duration * self.rate - 1e-6))
        return (np.arange(count) + 0.5) * duration / count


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
        if self.source.duration > _LONGEST_DAYS * 86400:
            raise BadFileError(path, f"its timestamps span more than {_LONGEST_DAYS} days")
        self._times = sampling.moments(len(self.source.times), self.source.duration)
        self.numbers = frames_at(self.source.times, self._times)
        self._inputs = inputs

    def __iter__(self) -> Iterator[list[Tensor]]:
        source, times = self.source, self._times
        clips = [
            frames_at(source.times, times[:, None] + clip_offsets(p) / p.clip_rate)
            for p in self._inputs
        ]
        scalers = [Scaler(p.size, source.orientation, p.interpolation) for p in self._inputs]
        wanted = [set(numbers.flatten().tolist()) for numbers in clips]
        ready_at = np.max([numbers[:, -1] for numbers in clips], 0)
        held: list[dict[int, Tensor]] = [{} for _ in clips]
        cuts, sample = CutFinder(source), 0
        shrink = cuts.scaler()
        for number, frame in source.skim(set().union(*wanted)):
            if len(source.times) > 1:
                cuts.add(number, shrink(frame))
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
    return stack_frames([frames[number] for number in numbers])
