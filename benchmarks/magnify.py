"""Motion magnification of frames in memory, against a tuned streaming OpenCV loop.

Each side gets bytes in its own layout, and gives them back frame by frame or block by block.
"""

import os
from collections.abc import Iterator
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from benchmarks.peers import opencv_magnify
from benchmarks.timing import Options, Row, row, take_turns
from vidrec import VideoReader
from vidrec.data.scenes import moving_scene
from vidrec.eulerian import BandPass, LinearMotion, Magnifier
from vidrec.ops.memory import reuse_freed_memory

_RATE, _BAND, _ALPHA = 30, (0.4, 3.0), 10
_LEVELS = 6  # of the peer's pyramid, below the finest


def run(options: Options) -> Iterator[Row]:
    reuse_freed_memory()
    video = _video(options)
    arrays = video.permute(0, 2, 3, 1).contiguous().numpy()
    video = video.to(options.device)
    size = "x".join(map(str, video.shape[:1:-1]))
    for chroma, mode in ((0.0, "always"), (0.1, "always"), (0.0, "never")):
        method = LinearMotion(chroma=chroma)
        gains = (method.gains(_ALPHA) + [_ALPHA] * _LEVELS)[1 : _LEVELS + 1]
        sides = [partial(_ours, method, video, mode), partial(_peer, arrays, gains, chroma)]
        ours, peer = take_turns(sides, 1 if options.quick else 7)
        yield row(
            f"{len(video)} frames of {size}, chroma {chroma}"
            + ", not compiled" * (mode == "never"),
            "OpenCV loop",
            ours.warm,
            peer.warm,
            chroma > 0 or mode == "never",
            ours_first_s=ours.first,
            peer_first_s=peer.first,
            ours_fps=round(len(video) / ours.warm),
            peer_fps=round(len(video) / peer.warm),
        )


def _video(options: Options) -> Tensor:
    if path := options.input or options.real_data("clips/baby.mp4"):
        return VideoReader(path)[:296].contiguous()
    scene = moving_scene(0, 8, (136, 240) if options.quick else (544, 960))
    frames = torch.stack([scene.render(number).frame for number in range(8)])
    return frames.repeat(4 if options.quick else 37, 1, 1, 1)


def _ours(method: LinearMotion, video: Tensor, mode: str) -> int:
    magnifier = Magnifier(method, BandPass(*_BAND), _ALPHA)
    with patch.dict(os.environ, VIDREC_COMPILE=mode):
        blocks = magnifier.stream([video], torch.arange(len(video)) / _RATE)
        return int(sum(block[-1, 0, 0, 0].long() for block in blocks))  # waits for a GPU


def _peer(arrays: np.ndarray, gains: list[float], chroma: float) -> int:
    frames = opencv_magnify.magnify(arrays, _RATE, _BAND, gains, chroma)
    return sum(int(frame[0, 0, 0]) for frame in frames)
