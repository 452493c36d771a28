"""The parts of a frame that say nothing of the camera: black bars, and bare walls."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.ops.pyramid import BINOMIAL, halve
from vidrec.ops.stencils import blurred, rim

Area = tuple[slice, slice]  # rows and columns

_LEAST_TEXTURE = 0.6  # grey levels
_LONGEST_STRETCH = 0.18  # of the rim; the ground under a clear sky takes more
_BLACK, _RINGING = 24, 4  # grey levels; pixels beside the picture that compression lights up
_PROBED, _LEAST_PICTURE = 8, 0.2  # frames; the share of the frame that bars leave


def bare_places(greys: Tensor) -> Tensor:
    """What a camera fit should ignore in grey ``(B, 1, H, W)`` from 0 to 255, as ``(B, H, W)``.

    If the rim is bare but for one short stretch, that is everything: the camera is then taken to
    be still, rather than to follow the one thing that has texture.
    """
    half = halve(greys)
    is_bare = halve((half - blurred(half, BINOMIAL)).abs()) < _LEAST_TEXTURE
    on_rim = is_bare.flatten(1).index_select(1, rim(is_bare.shape[2:], greys.device, inset=2))
    textured = ~(on_rim | on_rim.roll(1, 1) | on_rim.roll(2, 1))  # specks do not count
    reach = textured.shape[1] // 32  # a subject's plain clothes do not make two of it
    bridged = F.max_pool1d(textured.float(), 2 * reach + 1, 1, reach)
    stretches = (bridged > bridged.roll(1, 1)).sum(1)
    is_backdrop = (stretches <= 1) & (textured.float().mean(1) < _LONGEST_STRETCH)
    return F.interpolate(is_bare.float(), greys.shape[2:])[:, 0].bool() | is_backdrop[:, None, None]


def within_bars(frames: Iterable[Tensor]) -> Iterator[tuple[Area, Iterator[Tensor]]]:
    """Stretches of ``uint8`` ``(3, H, W)`` frames, each with the area inside its black bars.

    Bars lie in even pairs, and keep their place through the first frames. If they later light up,
    the rest of the frames are a second stretch without bars.
    """
    frames = map(_checked, frames)
    probed = list(islice(frames, _PROBED))
    if not probed:
        return
    whole = slice(0, probed[0].shape[1]), slice(0, probed[0].shape[2])
    lit = [frame for frame in probed if frame[1].max() > 4 * _BLACK] or probed  # past a fade-in
    extents = {tuple(_lit(frame)) for frame in lit}
    bars = [_bar([extent[k] for extent in extents], whole[k].stop) for k in (0, 1)]
    rows, columns = (slice(bar, axis.stop - bar) for bar, axis in zip(bars, whole, strict=True))
    area = rows, columns
    picture = lit[-1][:, rows, columns]
    if picture.numel() < _LEAST_PICTURE * probed[0].numel() or not _fills(picture):
        area = whole

    def area_of(frame: Tensor) -> Area:
        nonlocal area
        if area != whole:
            margins = (min(ends) for ends in _lit(frame))
            if any(margin < bar - 3 * _RINGING for margin, bar in zip(margins, bars, strict=True)):
                area = whole
        return area

    first, probed, lit = iter(probed), [], []  # so that they are freed once they have passed
    yield from groupby(chain(first, frames), area_of)


def _checked(frame: Tensor) -> Tensor:
    if frame.dtype != torch.uint8 or frame.ndim != 3 or len(frame) != 3:
        raise ValueError(f"frames must be uint8 (3, H, W), got {frame.dtype} {tuple(frame.shape)}")
    return frame


def _lit(frame: Tensor) -> Iterator[tuple[int, int]]:
    """How many rows, then columns, are black at each end."""
    is_lit = frame[1] > _BLACK
    for lines in (is_lit.any(1), is_lit.any(0)):
        before, after = (torch.stack([lines, lines.flip(0)]).cumsum(1) == 0).sum(1).tolist()
        yield before, after


def _fills(picture: Tensor) -> bool:
    """Whether light runs along the sides, as it does not around an object in the dark."""
    depth, spans = _RINGING + 1, []
    for turned in (picture, picture.mT):
        sides = torch.cat([turned[:, :depth], turned[:, -depth:]], 1)
        _, dark_ends = _lit(sides)
        spans.append(1 - sum(dark_ends) / turned.shape[2])
    return min(spans) > 0.7


def _bar(ends: list[tuple[int, int]], length: int) -> int:
    widths = [width for pair in ends for width in pair]
    is_bar = min(widths) > 0 and max(widths) - min(widths) <= 2 * _RINGING
    return max(widths) if is_bar and 2 * max(widths) < length else 0
