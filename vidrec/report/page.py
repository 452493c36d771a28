"""What a page is made of. The templates escape all text, and the pages hold no script."""

import base64
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from torch import Tensor

from vidrec.io.files import write_text

_MOST_POINTS = 600


@dataclass
class Picture:
    jpeg: bytes
    caption: str = ""
    score: float | None = None
    start: float | None = None
    end: float | None = None
    file: str = ""


@dataclass
class ConceptEntry:
    name: str
    positives: int
    figures: dict[str, float]
    curve: str
    hits: list[Picture]
    false_alarms: list[Picture]
    misses: list[Picture]


@dataclass
class Lane:
    name: str
    score: float
    detected: bool
    curve: str
    segments: list[tuple[float, float]]


@dataclass
class VideoEntry:
    place: int
    name: str
    duration: float | None  # None for a picture
    cuts: list[float]
    lanes: list[Lane]
    pictures: list[Picture]
    segments_not_pictured: int


def polyline(x: Tensor, y: Tensor) -> str:
    """SVG points in a 1000 x 100 box for a curve in the unit square, carried on to both sides.

    A long curve keeps the highest point of each stretch, so that no peak is lost.
    """
    if len(x) > _MOST_POINTS:
        stretch = math.ceil(len(x) / _MOST_POINTS)
        y, kept = torch.nn.functional.max_pool1d(
            y[None], stretch, ceil_mode=True, return_indices=True
        )
        x, y = x[kept[0]], y[0]
    xs, ys = x.tolist(), y.tolist()
    points = zip([0, *xs, 1], [ys[0], *ys, ys[-1]], strict=True)
    return " ".join(f"{1000 * x:.0f},{100 * (1 - y):.0f}" for x, y in points)


def clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:{minutes:02}" if hours else f"{minutes}") + f":{tenths / 10:04.1f}"


def write_page(path: Path, template: str, **content: Any) -> None:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        clock=clock,
        base64=lambda data: base64.b64encode(data).decode(),
        figure=lambda value, places=3: "–" if math.isnan(value) else f"{value:.{places}f}",
    )
    write_text(path, templates.get_template(f"{template}.html").render(content))
