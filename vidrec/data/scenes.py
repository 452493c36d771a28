"""Moving scenes cut from scikit-image's photographs, with exact masks, boxes and flow."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.errors import InputError
from vidrec.metrics.geometry import mask_boxes

# The photograph, and the middle (x, y) and radii (x, y) of the ellipse that is cut from it.
_CUTOUTS = {
    "astronaut": ("astronaut", 225, 150, 115, 145),
    "cat": ("chelsea", 235, 150, 165, 145),
    "coffee": ("coffee", 285, 200, 205, 185),
    "coin": ("coins", 348, 186, 32, 32),
    "clock": ("clock", 210, 150, 65, 55),
    "retina": ("retina", 705, 705, 650, 650),
}
CONCEPTS = ("astronaut", "cat", "coffee")
DISTRACTORS = ("coin", "clock", "retina")
BACKGROUNDS = ("brick", "grass", "gravel", "hubble_deep_field", "immunohistochemistry", "rocket")


@dataclass(frozen=True)
class Thing:
    """A cutout that moves in a straight line. Lengths are shares of the frame's height."""

    name: str
    start: float  # seconds; it shows while start <= t < end
    end: float
    radius: float  # of its longer axis
    origin: tuple[float, float]  # its middle (x, y) at ``start``
    velocity: tuple[float, float]  # a second


class Truth(NamedTuple):
    frame: Tensor  # uint8 (3, H, W)
    masks: Tensor  # bool (things, H, W): the visible pixels of each
    flow: Tensor  # (2, H, W): where each pixel moves by the next frame

    def boxes(self) -> dict[int, tuple[int, int, int, int]]:
        """``x1, y1, x2, y2`` of each visible thing; ``x2`` and ``y2`` are excluded."""
        boxes = enumerate(mask_boxes(self.masks).tolist())
        return {number: tuple(box) for number, box in boxes if any(box)}


@dataclass(frozen=True)
class Scene:
    background: str
    corner: tuple[float, float]  # where the camera starts
    pan: tuple[float, float]  # a second
    things: tuple[Thing, ...]  # later ones cover earlier ones
    length: int  # frames
    fps: float = 12.0
    size: tuple[int, int] = 192, 256

    def render(self, number: int) -> Truth:
        height, width = self.size
        time, pixels = number / self.fps, height / self.fps
        x, y = (torch.arange(width) + 0.5) / height, (torch.arange(height) + 0.5) / height
        photo = _photograph(self.background)
        left, top = (at + speed * time for at, speed in zip(self.corner, self.pan, strict=True))
        aspect = photo.shape[2] / photo.shape[1]
        frame = _sample(photo, 1.2 * (x + left) / aspect - 1, 1.2 * (y + top) - 1)
        flow = (-pixels * torch.tensor(self.pan)).view(2, 1, 1).repeat(1, height, width)
        masks = torch.zeros(len(self.things), height, width, dtype=torch.bool)
        for place, thing in enumerate(self.things):
            if not thing.start <= time < thing.end:
                continue
            cutout = _cutout(thing.name)
            scale = thing.radius / max(cutout.shape[1:])
            middle = np.add(thing.origin, np.multiply(thing.velocity, time - thing.start)).tolist()
            u = (x - middle[0]) / (scale * cutout.shape[2])
            v = (y - middle[1]) / (scale * cutout.shape[1])
            mask = u.square() + v.square()[:, None] <= 1
            frame = torch.where(mask, _sample(cutout, u, v), frame)
            flow = torch.where(mask, pixels * torch.tensor(thing.velocity).view(2, 1, 1), flow)
            masks &= ~mask
            masks[place] = mask
        return Truth(frame.round().byte(), masks, flow)


def random_scene(
    concepts: tuple[str, ...],
    seed: int | tuple[int, ...],
    seconds: float = 6.0,
    fps: float = 12.0,
    size: tuple[int, int] = (192, 256),
) -> Scene:
    """One unbroken shot in which a distractor and each concept show for a part of the time."""
    random = np.random.default_rng(seed)
    length = round(seconds * fps)

    def thing(name: str) -> Thing:
        frames = max(1, round(random.uniform(0.25, 0.55) * length))
        first = int(random.integers(length - frames + 1))
        radius = random.uniform(0.2, 0.28)
        ends = random.uniform(radius, [size[1] / size[0] - radius, 1 - radius], (2, 2))
        velocity = (ends[1] - ends[0]) * fps / frames
        origin, speed = tuple(ends[0].tolist()), tuple(velocity.tolist())
        return Thing(name, first / fps, (first + frames) / fps, radius, origin, speed)

    things = tuple(thing(name) for name in (str(random.choice(DISTRACTORS)), *concepts))
    corner, pan = random.uniform(0, 0.4, 2).tolist(), random.uniform(-0.08, 0.08, 2).tolist()
    background = str(random.choice(BACKGROUNDS))
    return Scene(background, tuple(corner), tuple(pan), things, length, fps, size)


def moving_scene(
    seed: int | tuple[int, ...], length: int = 24, size: tuple[int, int] = (192, 256)
) -> Scene:
    """One shot in which a thing crosses the view, always in sight and against the camera's pan."""
    random, fps = np.random.default_rng(seed), 12.0
    seconds, radius = length / fps, random.uniform(0.17, 0.23)
    middle = np.array([size[1] / size[0], 1]) / 2
    angle = random.uniform(-0.7, 0.7) + np.pi * random.integers(2)
    way = np.array([np.cos(angle), np.sin(angle)]) * (middle - radius - 0.1)  # from the middle
    origin, velocity = tuple((middle - way).tolist()), tuple((2 * way / seconds).tolist())
    thing = Thing(str(random.choice(CONCEPTS)), 0, np.inf, radius, origin, velocity)
    corner, pan = random.uniform(0, 0.4, 2).tolist(), random.uniform(-0.08, 0.08, 2)
    pan = np.copysign(pan, way).tolist()  # the background then moves the other way
    background = str(random.choice(BACKGROUNDS))
    return Scene(background, tuple(corner), tuple(pan), (thing,), length, fps, size)


def fast_scene(seed: int, size: tuple[int, int] = (240, 320)) -> Scene:
    """Two frames in which three things each jump by up to 13% of the height along each axis."""
    random = np.random.default_rng(seed)

    def pair(low: tuple[float, float], high: tuple[float, float]) -> tuple[float, float]:
        return tuple(random.uniform(low, high).tolist())

    names = random.choice(CONCEPTS + DISTRACTORS, 3).tolist()
    things = tuple(
        Thing(name, 0, np.inf, radius, pair((0.3, 0.3), (1, 0.7)), pair((-0.13,) * 2, (0.13,) * 2))
        for name, radius in zip(names, (0.25, 0.15, 0.08), strict=True)
    )
    background, pan = BACKGROUNDS[seed % len(BACKGROUNDS)], pair((-0.04,) * 2, (0.04,) * 2)
    return Scene(background, (0.3, 0.3), pan, things, 2, 1.0, size)


def _sample(picture: Tensor, x: Tensor, y: Tensor) -> Tensor:
    grid = torch.stack(torch.meshgrid(x, y, indexing="xy"), -1)[None]
    return F.grid_sample(picture[None], grid, padding_mode="reflection", align_corners=False)[0]


@cache
def _photograph(name: str) -> Tensor:
    try:
        from skimage import data
    except ImportError:
        raise InputError("Generated data needs scikit-image: pip install scikit-image") from None
    pixels = torch.from_numpy(np.atleast_3d(getattr(data, name)()).astype(np.float32))
    return pixels.permute(2, 0, 1).expand(3, -1, -1).contiguous()


@cache
def _cutout(name: str) -> Tensor:
    photo, x, y, radius_x, radius_y = _CUTOUTS[name]
    piece = _photograph(photo)[:, y - radius_y : y + radius_y, x - radius_x : x + radius_x]
    shrink = min(1.0, 80 / max(radius_x, radius_y))  # or sampling it would alias
    return F.interpolate(piece[None], scale_factor=shrink, mode="bilinear", antialias=True)[0]
