"""Small JPEG pictures of frames."""

import weakref
from array import array
from io import BytesIO
from tempfile import SpooledTemporaryFile

from PIL import Image
from torch import Tensor


def thumbnail(
    frame: Tensor, shown_size: tuple[int, int] | None = None, longer_side: int = 192
) -> bytes:
    """A ``uint8`` ``(3, H, W)`` frame as a small JPEG, in the proportions of ``shown_size``."""
    height, width = shown_size or frame.shape[1:]
    scale = longer_side / max(height, width)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    picture, buffer = Image.fromarray(frame.permute(1, 2, 0).cpu().numpy()), BytesIO()
    picture.resize(size, Image.Resampling.BILINEAR).save(buffer, "JPEG", quality=80)
    return buffer.getvalue()


class Thumbnails:
    """The thumbnails of one video's samples, spooled to disk until it is known which are shown."""

    def __init__(self, shown_size: tuple[int, int]) -> None:
        self._size, self._ends = shown_size, array("q", [0])
        self._file = SpooledTemporaryFile(1 << 18)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, frame: Tensor) -> None:
        self._file.seek(self._ends[-1])
        self._ends.append(self._ends[-1] + self._file.write(thumbnail(frame, self._size)))

    def __getitem__(self, sample: int) -> bytes:
        self._file.seek(self._ends[sample])
        return self._file.read(self._ends[sample + 1] - self._ends[sample])
