"""Linear motion magnification as a streaming OpenCV loop, with the paper's cheapest filter.

Every buffer is made once, levels without gain are skipped, colours are mixed at half size, and
without chroma it works on the luma alone.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])


def magnify(
    frames: Iterable[np.ndarray],
    rate: float,
    band: Sequence[float],
    gains: Sequence[float],
    chroma: float,
) -> Iterator[np.ndarray]:
    """``(H, W, 3)`` bytes in and out. ``gains`` are for the Laplacian levels from the second."""
    mix = (np.linalg.inv(_YIQ) @ np.diag([1, chroma, chroma]) @ _YIQ).astype(np.float32)
    slow_rate, fast_rate = (1 - math.exp(-2 * math.pi * hertz / rate) for hertz in band)
    levels: list[np.ndarray] = []
    for frame in frames:
        source = frame if chroma else cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        if is_first := not levels:
            levels, wide = [source.astype(np.float32)], frame.astype(np.float32)
            for _ in range(len(gains) + 1):
                levels.append(cv2.pyrDown(levels[-1]))
            bands, spare = ([np.empty_like(level) for level in levels] for _ in range(2))
        np.copyto(levels[0], source)
        for k in range(1, len(levels)):
            cv2.pyrDown(levels[k - 1], levels[k])
        for k in range(1, len(levels) - 1):
            cv2.pyrUp(levels[k + 1], bands[k], levels[k].shape[1::-1])
            cv2.subtract(levels[k], bands[k], bands[k])
        if is_first:
            slow, fast = ([each.copy() for each in bands] for _ in range(2))
        for k in range(len(gains), 0, -1):
            cv2.accumulateWeighted(bands[k], slow[k], slow_rate)
            cv2.accumulateWeighted(bands[k], fast[k], fast_rate)
            cv2.addWeighted(fast[k], gains[k - 1], slow[k], -gains[k - 1], 0, bands[k])
            if k < len(gains):
                cv2.pyrUp(bands[k + 1], spare[k], levels[k].shape[1::-1])
                cv2.add(bands[k], spare[k], bands[k])
        change = cv2.transform(bands[1], mix, spare[1]) if chroma else bands[1]
        change = cv2.pyrUp(change, spare[0], frame.shape[1::-1])
        if chroma:
            yield cv2.add(levels[0], change, dtype=cv2.CV_8U)
        else:
            yield cv2.add(frame, cv2.cvtColor(change, cv2.COLOR_GRAY2RGB, wide), dtype=cv2.CV_8U)
