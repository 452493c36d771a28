"""Frames that only repeat the one before, as after a change of frame rate."""

from collections.abc import Iterable, Iterator

from torch import Tensor

from vidrec.ops.resize import fitted_size, resized

_PIXELS, _LONGEST_RUN = 120 * 214, 5
_NOISE, _SHARE_OF_STEP = 2.5 / 255, 0.15  # what encoding a frame again may change


def repeats(frames: Iterable[Tensor]) -> Iterator[list[Tensor]]:
    """Runs of up to five ``uint8`` ``(3, H, W)`` frames that show the same moment."""
    run: list[Tensor] = []
    shown: Tensor | None = None
    step = 0.0  # the largest change between the last two runs
    for frame in frames:
        small = resized(frame[None], fitted_size(frame.shape[1:], _PIXELS))
        change = 0.0 if shown is None else float((small - shown).abs().max())
        if 0 < len(run) < _LONGEST_RUN and change <= max(_NOISE, _SHARE_OF_STEP * step):
            run.append(frame)
            continue
        if run:
            yield run
        run, shown, step = [frame], small, change
    if run:
        yield run
