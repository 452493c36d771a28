"""A picture, or a folder of frames, as a source of frames."""

from collections.abc import Collection, Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from vidrec.errors import BadFileError
from vidrec.io.decoder import Numbered
from vidrec.io.files import members
from vidrec.io.scale import Orientation

FRAME_FOLDER_RATE = 25.0  # frames a second: pictures carry no times


class PictureFiles:
    orientation, pixel_aspect = Orientation(), Fraction(1)

    def __init__(self, path: Path) -> None:
        self._files = members(path)
        if not self._files:
            raise BadFileError(path, "the folder holds no pictures")
        self._first = read_picture(self._files[0])
        self.size = self._first.shape[0], self._first.shape[1]
        self.times = np.arange(len(self._files)) / FRAME_FOLDER_RATE
        self.duration = len(self._files) / FRAME_FOLDER_RATE

    def read(self, numbers: Collection[int]) -> Numbered:
        for number in numbers:
            pixels = read_picture(self._files[number]) if number else self._first
            if pixels.shape != self._first.shape:
                raise BadFileError(
                    self._files[number].parent,
                    f"read as the frames of one video, but {self._files[number].name} and "
                    f"{self._files[0].name} differ in size; frames=false (data.frames=false in "
                    "training) reads them as separate pictures",
                )
            yield number, av.VideoFrame.from_ndarray(pixels, format="rgb24")

    def skim(self, wanted: Collection[int]) -> Numbered:
        return self.read(range(len(self._files)))

    def rough_stretches(self) -> Iterator[Numbered]:
        yield self.skim(())


def open_picture(path: Path) -> Image.Image:
    """The upright picture, in the mode that it is stored in."""
    try:
        with Image.open(path) as stored:
            return ImageOps.exif_transpose(stored)
    except UnidentifiedImageError:
        reason = "the file is empty" if path.stat().st_size == 0 else "not a readable picture"
        raise BadFileError(path, reason) from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise BadFileError(path, getattr(error, "strerror", None) or str(error)) from None


def read_picture(path: Path) -> np.ndarray:
    """Upright ``uint8`` RGB, ``(H, W, 3)``, with transparent parts on white."""
    picture = open_picture(path)
    if picture.mode.startswith("I") or picture.mode == "F":  # Pillow would clip these at 255
        values = np.asarray(picture, np.float32)
        white = 65535 if picture.mode != "F" else max(values.max(), 1)
        picture = Image.fromarray((values * 255 / white).round().clip(0, 255).astype(np.uint8))
    if picture.has_transparency_data:
        paper = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(paper, picture.convert("RGBA"))
    return np.asarray(picture.convert("RGB"))
