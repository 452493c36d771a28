"""Which bands of frequencies a clip can hold."""

import math

import torch
from torch import Tensor

from vidrec.errors import InputError

_LEAST_PERIODS = 1.0  # of a band's middle


def frame_times(times: Tensor | float, count: int | None = None) -> Tensor:
    """Float64 seconds on the CPU, from those or from a number of frames a second."""
    if not isinstance(times, Tensor) and not hasattr(times, "__len__"):
        if count is None or not 0 < times < math.inf:
            raise ValueError(f"give each frame's time, or for a whole clip its rate; got {times}")
        return torch.arange(count, dtype=torch.float64, device="cpu") / times
    seconds = torch.as_tensor(times, dtype=torch.float64, device="cpu")
    if seconds.ndim != 1 or len(seconds) != (len(seconds) if count is None else count):
        raise ValueError(f"need a time for each of {count} frames, got {tuple(seconds.shape)}")
    if not seconds.isfinite().all() or (seconds.diff() < 0).any():
        raise ValueError("times must be finite, and must not fall")
    return seconds


def usual_rate(times: Tensor) -> float:
    """Frames a second: the mean over the steps near the commonest, as timestamps are rounded."""
    steps = times.diff()
    steps = steps[steps > 0]
    if not len(steps):
        return math.nan
    return 1 / float(steps[(steps / steps.median() - 1).abs() < 0.4].mean())


def alias(low: float, high: float, rate: float) -> tuple[float, float]:
    """Where a band shows in frames taken at this rate."""
    nyquist = rate / 2
    ends = [abs(hertz - rate * round(hertz / rate)) for hertz in (low, high)]
    folds = range(math.ceil(low / nyquist), math.floor(high / nyquist) + 1)
    ends += [nyquist * (fold % 2) for fold in folds[:2]]
    return min(ends), max(ends)


def check_order(low: float, high: float) -> None:
    if not 0 < low < high < math.inf:
        raise InputError(
            f"A band is [low,high] in hertz, with 0 < low < high; got [{low:g},{high:g}]."
        )


def check_band(low: float, high: float, times: Tensor) -> None:
    """Raise, with what would work, unless frames at these times can show the band."""
    check_order(low, high)
    rate, needed = usual_rate(times), 2 * _LEAST_PERIODS / (low + high)
    if math.isnan(rate):
        raise InputError(f"A single frame shows no change. The band needs {needed:.3g} s or more.")
    duration, band = float(times[-1] - times[0]) + 1 / rate, f"{low:g} to {high:g} Hz"
    usable = f"{_LEAST_PERIODS / duration:.3g} to {rate / 2:.4g} Hz"
    if high > rate / 2 * 1.002:
        shown = "{:.3g} to {:.3g} Hz".format(*alias(low, high, rate))
        raise InputError(
            f"The band {band} is above the Nyquist limit of {rate:.4g} frames a second: the usable "
            f"range is {usable}. Its alias would show at {shown}. If the clip is slow motion, give "
            "the recorded rate as model.fps."
        )
    if duration < needed * 0.999:
        raise InputError(
            f"The clip lasts {duration:.3g} s, and is too short for the band {band}, which needs "
            f"{needed:.3g} s or more. The usable range is {usable}."
        )
