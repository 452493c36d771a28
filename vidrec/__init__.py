"""Find what happens in video, and when. Names load on first use, so importing is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vidrec.data.cuts import find_cuts
    from vidrec.errors import InputError
    from vidrec.io.reader import VideoReader
    from vidrec.jobs.checkpoint import load
    from vidrec.parts import register

__all__ = ["InputError", "VideoReader", "find_cuts", "load", "register"]

_HOMES = {
    "InputError": "vidrec.errors",
    "VideoReader": "vidrec.io.reader",
    "find_cuts": "vidrec.data.cuts",
    "load": "vidrec.jobs.checkpoint",
    "register": "vidrec.parts",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'vidrec' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
