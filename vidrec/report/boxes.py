"""Boxes drawn on frames."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

Kind = Literal["other", "true", "best"]
_COLOURS: dict[Kind, tuple[int, int, int]] = {  # in the order of drawing
    "other": (255, 120, 220),
    "true": (0, 255, 255),
    "best": (255, 230, 0),
}


class Mark(NamedTuple):
    box: Sequence[float]  # x1, y1, x2, y2 in the frame's pixels, ends excluded
    kind: Kind
    caption: str = ""


def draw_boxes(frame: Tensor, marks: Sequence[Mark], longer_side: int | None = None) -> Tensor:
    """A copy of a ``uint8`` ``(3, H, W)`` frame, on the CPU, scaled to ``longer_side`` if given.

    The best boxes are yellow, true ones cyan, and the others pink and thinner.
    """
    picture = Image.fromarray(frame.permute(1, 2, 0).cpu().numpy())
    scale = (longer_side or max(picture.size)) / max(picture.size)
    width, height = (max(1, round(side * scale)) for side in picture.size)
    picture = picture.resize((width, height), Image.Resampling.BILINEAR)
    pen, thin = ImageDraw.Draw(picture), max(1, round(max(width, height) / 500))
    font = _font(max(11, round(max(width, height) / 45)))
    for kind, colour in _COLOURS.items():
        for mark in reversed([mark for mark in marks if mark.kind == kind]):
            x1, y1, x2, y2 = (round(edge * scale) for edge in mark.box)
            corners = x1, y1, max(x1, x2 - 1), max(y1, y2 - 1)
            pen.rectangle(corners, outline=colour, width=thin * (1 if kind == "other" else 2))
            if caption := " ".join(mark.caption.split()):
                _, _, wide, tall = pen.textbbox((0, 0), caption, font)
                left, top = max(0, min(x1, width - wide - 4)), max(0, y1 - tall - 2)
                pen.rectangle((left, top, left + wide + 3, top + tall + 1), colour)
                pen.text((left + 2, top), caption, (0, 0, 0), font)
    return torch.from_numpy(np.array(picture)).permute(2, 0, 1)


@cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size)
