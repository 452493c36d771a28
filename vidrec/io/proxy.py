"""Proxies: small copies of videos that are quick to read at random, for fine-tuning."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from vidrec.errors import InputError
from vidrec.io.reader import VideoReader, frames_at, open_source
from vidrec.io.scale import Scaler
from vidrec.io.writer import write_video

# Short closed groups without B-frames: seeks are cheap, and decord reads them correctly.
_ENCODING = {"preset": "ultrafast", "crf": "21", "g": "4", "bf": "0", "threads": "1"}


Choose = Callable[[int], Sequence[int]]  # from a proxy's length to the numbers of frames


def make_proxy(
    source_path: Path, size: tuple[int, int], interpolation: str, rate: float, path: Path
) -> None:
    """Write a copy of a video at ``size`` and a constant ``rate``, whatever the source's are."""
    source = open_source(source_path, threads=1)
    moments = (np.arange(max(1, round(source.duration * rate))) + 0.5) / rate
    shown = frames_at(source.times, moments)
    repeats = np.bincount(shown, minlength=len(source.times))
    scale = Scaler(size, source.orientation, interpolation)
    frames = (
        copy
        for number, frame in source.skim(np.unique(shown).tolist())
        if repeats[number]
        for copy in [scale(frame)] * repeats[number]
    )
    write_video(path, frames, rate, _ENCODING, rgb=True)


class ProxyReader(Protocol):
    def __call__(self, path: Path, choose: Choose) -> Tensor:
        """The chosen frames, ``uint8`` ``(T, 3, H, W)``."""


class DecordReader:
    def __init__(self) -> None:
        if find_spec("decord") is None:
            raise InputError("decord is not installed on this platform: add reader=pyav.")

    def __call__(self, path: Path, choose: Choose) -> Tensor:
        import decord  # late, because importing it before CUDA starts can crash

        # Opened for each call: an idle decord reader decodes ahead without bound.
        reader = decord.VideoReader(str(path), num_threads=1)
        frames = reader.get_batch(list(choose(len(reader))))
        return torch.from_numpy(frames.asnumpy()).permute(0, 3, 1, 2)


class PyAVReader:
    def __call__(self, path: Path, choose: Choose) -> Tensor:
        reader = VideoReader(path, threads=1)
        return reader[choose(len(reader))]
