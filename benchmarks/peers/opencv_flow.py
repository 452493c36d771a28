"""OpenCV's flows, with the settings that its documentation gives."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import local
from typing import Any

import cv2
import numpy as np

from vidrec.io.files import usable_cores

_MAKERS: dict[str, Callable[[], Any]] = {
    "DeepFlow": lambda: cv2.optflow.createOptFlow_DeepFlow(),
    "DIS medium": lambda: cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM),
    "Farnebäck": lambda: cv2.FarnebackOpticalFlow.create(3, 0.5, False, 15, 3, 5, 1.2),
}
_instances = local()


def flow(name: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Two RGB frames to ``(H, W, 2)``."""
    if not hasattr(_instances, name):
        setattr(_instances, name, _MAKERS[name]())
    return getattr(_instances, name).calc(grey(a), grey(b), None)


def grey(frame: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)


def each(work: Callable[..., Any], items: Sequence[tuple[Any, ...]], pooled: bool) -> list[Any]:
    """One item after another on OpenCV's own threads, or ``pooled``: an item on each core."""
    cv2.setNumThreads(1 if pooled else usable_cores())
    if not pooled:
        return [work(*item) for item in items]
    with ThreadPoolExecutor(usable_cores()) as pool:
        return list(pool.map(lambda item: work(*item), items))
