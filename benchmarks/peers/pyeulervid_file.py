"""pyeulervid's motion magnification from file to file, through vidrec's encoder.

python -m benchmarks.peers.pyeulervid_file INPUT OUTPUT stream|whole DEVICE LOW HIGH ALPHA
"""

import sys
from pathlib import Path

import torch
from loguru import logger
from pyevm import MotionMagnifier
from pyevm.io.video import VideoReader

from vidrec.io.background import in_background
from vidrec.io.writer import QUICK, video_writer


def main(source: str, target: str, mode: str, device: str, *settings: str) -> None:
    logger.remove()
    low, high, alpha = map(float, settings)
    reader = VideoReader(source, torch.device(device))
    magnifier = MotionMagnifier(alpha, low, high, device=torch.device(device))
    fps = reader.metadata["fps"]
    if mode == "stream":  # as its command line does
        frames = magnifier.process_stream(reader.stream(), fps)
    else:
        frames = magnifier.process(*reader.read())
    with video_writer(Path(target), fps, {**QUICK, "bf": "0"}) as write, in_background() as later:
        for frame in frames:
            later(write, (255 * frame).byte().cpu())


if __name__ == "__main__":
    main(*sys.argv[1:])
