"""Masks as picture files."""

from os import PathLike
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from vidrec.io.files import atomic
from vidrec.io.pictures import open_picture


def read_mask(path: str | PathLike[str], soft: bool = False) -> Tensor:
    """``bool`` ``(H, W)``: whatever is not black, so several objects are one. Alpha is ignored.

    With ``soft``, for masks with smoothed edges, a pixel needs half of the brightest value.
    """
    picture = open_picture(Path(path))
    values = np.asarray(picture)
    if picture.mode in ("P", "PA"):
        if any(picture.getpalette() or ()):  # without colours, the indices are all there is
            values = np.asarray(picture.convert("RGBA"))
    elif len(picture.getbands()) > 2:
        values = np.asarray(picture.convert("RGB"))
    if values.ndim == 3:
        colours = values.transpose(2, 0, 1)[: 1 if values.shape[2] == 2 else 3]
        values = np.ascontiguousarray(colours).max(0)
    return torch.from_numpy(values > (values.max() / 2 if soft else 0))


def write_mask(path: str | PathLike[str], mask: Tensor) -> None:
    """Write a ``bool`` ``(H, W)`` mask as a grey PNG of 0 and 255."""
    if mask.ndim != 2 or mask.dtype != torch.bool:
        raise ValueError(f"{path}: mask must be bool (H, W), got {mask.dtype} {tuple(mask.shape)}")
    with atomic(Path(path)) as partial:
        Image.fromarray(mask.cpu().numpy() * np.uint8(255)).save(partial, "PNG", compress_level=1)
