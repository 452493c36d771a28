"""Compressed clips with a known pulse, and clips with none. Settings are chosen on one half."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from skimage import data as photographs
from torch import Tensor
from torch.nn import functional as F

from vidrec import VideoReader
from vidrec.io.writer import write_video
from vidrec.ops.resize import fitted_size
from vidrec.ops.sampling import coordinates, warp

HALVES = "tuning", "held out"
_COLOURS = {"green": (0, 1, 0), "equal": (1, 1, 1), "blood": (0.6, 1, 0.55)}
_PIXELS, _FRAMES, _FPS = 80_000, 300, 30
_BABY_FACE = 0.335, 0.475, 0.05, 0.1  # centre and radii as shares: its bedding has skin's colour
Footage = tuple[Iterator[Tensor], float]  # float frames from 0 to 255, and frames a second


class Case(NamedTuple):
    half: str
    kind: str
    name: str
    bpm: float | None
    footage: Callable[[], Footage]
    options: dict[str, str]

    def write(self, path: Path) -> Path:
        frames, fps = self.footage()
        write_video(path, (f.clamp(0, 255).round().byte() for f in frames), fps, self.options)
        return path


def cases(data: Path | None) -> Iterator[Case]:
    """Without the real data sets there is only one."""
    if data is None or not (data / "clips").is_dir():
        pulsing = partial(_pulsing, partial(_still, None, 0, 1.5), None, torch.ones(3), 72, 0)
        yield Case(HALVES[0], "portrait ±1", "equal", 72, pulsing, {})
        return
    for place, half in enumerate(HALVES):
        random = Random(place)
        yield from _with_pulse(data, half, random)
        yield from _without_pulse(data, half, random)


def _with_pulse(data: Path, half: str, random: Random) -> Iterator[Case]:
    grey = data / f"faces/test/contingent/00{HALVES.index(half)}.jpg"
    names = "face.mp4", "baby.mp4", "carphone.mp4", "talking_head.mpg"
    sources = {name: partial(_clip, data / "clips" / name) for name in names}
    sources["portrait"] = partial(_still, None, random.random(), 1.5)
    sources["grey portrait"] = partial(_still, grey, random.random(), 1.5)
    for kind, source in sources.items():
        colours = ["equal"] if kind == "grey portrait" else list(_COLOURS)
        count = 2 * len(colours)
        rates = [
            45 + 135 * (k + random.random()) / count for k in random.sample(range(count), count)
        ]
        for (colour, amplitude), bpm in zip(product(colours, (1, 0.5)), rates, strict=True):
            ellipse = {"baby.mp4": _BABY_FACE, "grey portrait": (0.55, 0.5, 0.22, 0.38)}.get(kind)
            pulse = amplitude * torch.tensor(_COLOURS[colour])
            footage = partial(_pulsing, source, ellipse, pulse, bpm, random.random())
            crf = random.choice(["18", "20", "23"])
            yield Case(
                half, f"{kind} ±{amplitude}", f"{colour} crf {crf}", bpm, footage, {"crf": crf}
            )


def _without_pulse(data: Path, half: str, random: Random) -> Iterator[Case]:
    place = HALVES.index(half)
    grey = data / f"faces/test/contingent/00{2 + place}.jpg"

    def case(kind: str, name: str, footage: Callable[[], Footage], keys: int = 250) -> Case:
        options = {"crf": random.choice(["18", "23", "28"]), "g": str(keys)}
        return Case(half, kind, f"{name} crf {options['crf']}", None, footage, options)

    for picture, keys in zip(
        [None, None, None, grey], [(12, 15), (30, 24), (250, 60), (25, 20)], strict=True
    ):
        still = partial(_still, picture, random.random(), 0)
        yield case("still", f"key every {keys[place]}", still, keys[place])
    for picture, depth, bands in (
        (None, 0.005, 0),
        (None, 0.03, 0),
        (None, 0.01, 2),
        (grey, 0.01, 0),
    ):
        still, hertz = partial(_still, picture, random.random(), 0), random.uniform(0.8, 3)
        yield case("flicker", f"{depth} at {hertz:.2f}", partial(_lit, still, depth, hertz, bands))
    for picture, reach in (None, 0.3), (None, 4), (grey, 1.5):
        hertz = random.uniform(0.8, 3)
        moving = partial(_still, picture, random.random(), reach, hertz)
        yield case("moving", f"{reach} px at {hertz:.2f}", moving)
    yield case("noise", "", partial(_noise, random.random()))
    scenes = [data / "clips" / ("guitar.mp4", "bikes.mp4")[place]]
    folders = sorted(data.glob("davis/JPEGImages/480p/*"))
    scenes += [folder for folder in folders if len(list(folder.iterdir())) >= 75][place::2]
    for path in scenes:
        yield case("scene", path.name, partial(_clip, path))


@lru_cache(1)
def _read(path: Path) -> tuple[Tensor, float]:
    reader = VideoReader(path)
    size = fitted_size((reader.height, reader.width), _PIXELS * (1 + (path.name == "baby.mp4")))
    return reader.scaled(size)[:_FRAMES], 24 if path.is_dir() else reader.fps


def _clip(path: Path) -> Footage:
    frames, fps = _read(path)
    return (frame.float() for frame in frames), fps


def _grain(shape: torch.Size, seed: float, draw: Callable[..., Tensor]) -> Iterator[Tensor]:
    """Fresh noise for each frame costs more than encoding it, so this cuts it from one stock."""
    random, count = Random(seed), shape.numel()
    stock = draw(4 * count, generator=torch.Generator().manual_seed(int(seed * 1e9)))
    while True:
        yield stock[random.randrange(3 * count) :][:count].view(shape)


def _still(path: Path | None, seed: float, reach: float, hertz: float | None = None) -> Footage:
    """A photograph with sensor noise. It wanders by ``reach`` pixels, or swings at ``hertz``."""
    if path is None:
        picture = torch.from_numpy(photographs.astronaut()[:224, 112:336]).permute(2, 0, 1).float()
    else:
        picture = VideoReader(path)[0][:1].float()
    way = torch.randn(1, 2, 14, generator=torch.Generator().manual_seed(int(seed * 1e9)))
    way = F.interpolate(way[:, :, None], (1, _FRAMES), mode="bicubic")[0, :, 0].T
    if hertz is not None:
        way = torch.sin(math.tau * hertz * torch.arange(_FRAMES) / _FPS)[:, None] * way[0].sign()

    def frames() -> Iterator[Tensor]:
        for shift, noise in zip(
            reach * way, _grain(picture.shape, seed, torch.randn), strict=False
        ):
            flow = shift.view(1, 2, 1, 1).expand(1, 2, *picture.shape[1:])
            yield ((warp(picture[None], flow)[0] if reach else picture) + 2 * noise).expand(
                3, -1, -1
            )

    return frames(), _FPS


def _noise(seed: float) -> Footage:
    grain = _grain(torch.Size([3, 96, 128]), seed, torch.randn)
    skin = torch.tensor([200.0, 150, 120]).view(3, 1, 1)
    return (skin + 12 * next(grain) for _ in range(_FRAMES)), _FPS


def _lit(source: Callable[[], Footage], depth: float, hertz: float, bands: float) -> Footage:
    """Flicker, which a rolling shutter spreads into ``bands``."""
    frames, fps = source()

    def lit(number: int, frame: Tensor) -> Tensor:
        turns = hertz * number / fps + torch.linspace(0, bands, frame.shape[1])[:, None]
        return frame * (1 + depth * torch.sin(math.tau * turns))

    return (lit(*pair) for pair in enumerate(frames)), fps


def _skin_mask(frame: np.ndarray) -> np.ndarray:
    """The usual box in YCbCr, for RGB ``(3, H, W)``."""
    red, green, blue = frame
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    return (abs(0.713 * (red - luma) - 25) <= 20) & (abs(0.564 * (blue - luma) + 26) <= 25)


def _pulsing(
    source: Callable[[], Footage],
    ellipse: tuple[float, float, float, float] | None,
    pulse: Tensor,
    bpm: float,
    seed: float,
) -> Footage:
    frames, fps = source()

    def pulsing() -> Iterator[Tensor]:
        for number, frame in enumerate(frames):
            if not number:
                # Without dither, rounding would take half a level away again.
                dither = _grain(frame.shape[1:], seed, torch.rand)
            if ellipse is None:
                skin = torch.from_numpy(_skin_mask(frame.numpy()))
            elif not number:
                (x, y), (_, height, width) = coordinates(frame), frame.shape
                cx, cy, rx, ry = ellipse
                skin = torch.hypot((x / width - cx) / rx, (y / height - cy) / ry) < 1
            beat = math.sin(math.tau * (bpm / 60 * number / fps + seed))
            yield frame + skin * (beat * pulse.view(3, 1, 1) + 0.999 * (next(dither) - 0.5))

    return pulsing(), fps
