"""Middlebury's ``.flo`` files: a tag, the width, the height, then ``(x, y)`` for each pixel."""

import struct
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vidrec.errors import BadFileError
from vidrec.io.files import atomic

_TAG, _HEADER = b"PIEH", struct.Struct("<4sii")
_UNKNOWN_ABOVE, _UNKNOWN = 1e9, 1e10


def flo_bytes(height: int, width: int) -> int:
    return _HEADER.size + 8 * height * width


def read_flo(path: str | PathLike[str]) -> Tensor:
    """Flow in pixels, ``float32`` ``(2, H, W)``. Both parts of an unknown vector are NaN."""
    path = Path(path)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise BadFileError(path, error.strerror or "cannot be read") from None
    if len(data) < _HEADER.size or not data.startswith(_TAG):
        raise BadFileError(path, "not a .flo file" if data else "the file is empty")
    _, width, height = _HEADER.unpack_from(data)
    if min(width, height) < 1:
        raise BadFileError(path, f"damaged: its header gives a size of {width}x{height}")
    if len(data) != (size := flo_bytes(height, width)):
        fault = "cut off" if len(data) < size else "damaged"
        raise BadFileError(path, f"{fault}: {len(data)} bytes, where {width}x{height} takes {size}")
    flow = np.frombuffer(data, "<f4", offset=_HEADER.size).reshape(height, width, 2)
    flow = flow.transpose(2, 0, 1).astype(np.float32, order="C")
    flow[:, ~(np.abs(flow) <= _UNKNOWN_ABOVE).all(0)] = np.nan
    return torch.from_numpy(flow)


def write_flo(path: str | PathLike[str], flow: Tensor) -> None:
    """Write ``(2, H, W)`` flow. NaN and infinity are stored as unknown."""
    if flow.ndim != 3 or len(flow) != 2:
        raise ValueError(f"{path}: flow must be (2, H, W), got {tuple(flow.shape)}")
    vectors = np.stack(list(flow.detach().float().cpu().numpy()), -1).astype("<f4", copy=False)
    vectors[~np.isfinite(vectors)] = _UNKNOWN
    with atomic(Path(path)) as partial, partial.open("wb") as file:
        file.write(_HEADER.pack(_TAG, flow.shape[2], flow.shape[1]))
        file.write(np.ascontiguousarray(vectors).data)
