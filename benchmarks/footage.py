"""Generated 720p H.264 at 30 frames a second, kept in the cache between runs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import av
import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec import parts
from vidrec.data.generated import generated_scenes
from vidrec.data.scenes import Scene
from vidrec.io.cache import Cache
from vidrec.io.writer import write_video

FPS = 30
SHOT_FRAMES = 6 * FPS
# x264's defaults but for effort: 250 frames a group, B-frames, at a usual rate for 720p.
_ENCODING = {"preset": "veryfast", "crf": "20", "maxrate": "3M", "bufsize": "6M"}


def film(scenes: Sequence[Scene]) -> Path:
    """The scenes one after another, with sensor noise, so that decoding has real work to do."""

    def frames() -> Iterator[Tensor]:
        grain = 3 * torch.randn(7, 1, 360, 640, generator=torch.Generator().manual_seed(0))
        for scene in scenes:
            large = replace(scene, length=SHOT_FRAMES, fps=FPS, size=(360, 640))
            for number in range(large.length):
                frame = (large.render(number).frame + grain[number % 7]).clamp(0, 255).byte()
                frame = frame[None].contiguous(memory_format=torch.channels_last)
                yield F.interpolate(frame, scale_factor=2, mode="bilinear")[0]

    key = [repr(scenes), _ENCODING, parts.source_digest(Scene)]
    return Cache().file("footage", key, ".mp4", lambda p: write_video(p, frames(), FPS, _ENCODING))


def shots(count: int) -> Path:
    """``count`` shots of six seconds, each on another background than the one before."""
    scenes: list[Scene] = []
    for scene in generated_scenes(10 * count, seed=1):
        if len(scenes) < count and (not scenes or scene.background != scenes[-1].background):
            scenes.append(scene)
    return film(scenes)


def repeat(source: Path, times: int, target: Path) -> Path:
    """The video played ``times`` over, without encoding it again."""
    with av.open(target, "w") as output:
        stream, offset = None, 0
        for _ in range(times):
            with av.open(source) as container:
                original = container.streams.video[0]
                stream = stream or output.add_stream_from_template(original)
                for packet in container.demux(original):
                    if packet.pts is not None and packet.dts is not None:
                        packet.pts, packet.dts = packet.pts + offset, packet.dts + offset
                        packet.stream = stream
                        output.mux(packet)
                offset += original.duration or 0
    return target
