"""Spectra of motion and colour over a grid, gathered as the frames go by (Welch's method)."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.eulerian.bands import frame_times, usual_rate
from vidrec.eulerian.cells import Cells
from vidrec.eulerian.peaks import Axis
from vidrec.eulerian.spectra import Spectra
from vidrec.eulerian.sums import Sums, measure
from vidrec.ops.precision import unmixed

_SECONDS = 32  # of a segment: six slow breaths
_FRAMES = 512, 2048  # the least and the most in a segment, where the clip has them
_PADDED = 1024  # shorter segments are padded, up to twofold, for finer steps of frequency
_PIXELS = 1_000_000  # of frames at once; a GPU takes 32 times as many


class Survey:
    """Looks for periodic signals in a video, in memory that does not grow with its length.

    Args:
        size: ``(H, W)`` of the frames.
        times: Of all frames, in true seconds, ``(T,)``. The rate may vary.
        mask: ``(H, W)`` in [0, 1], where to look. Flicker is still judged by the whole frame.
    """

    def __init__(self, size: tuple[int, int], times: Tensor, mask: Tensor | None = None) -> None:
        self._size, self._times = (size[0], size[1]), frame_times(times)
        if not len(times):
            raise ValueError("a survey needs at least one frame, but got no times")
        if mask is not None and mask.shape != self._size:
            raise ValueError(f"mask must be {self._size}, got {tuple(mask.shape)}")
        self._cells = Cells(self._size)
        self._weights = None
        if mask is not None:
            self._weights = F.adaptive_avg_pool2d(mask[None].float(), self._cells.grid)[0]

        span = float(self._times[-1] - self._times[0])
        # The limit keeps a few frames with long pauses between them from costing a long video.
        rate = min(usual_rate(self._times), 8 * len(times) / span) if span else 1.0
        steps = max(int(span * rate + 0.05), 1)
        length = min(steps, min(max(round(_SECONDS * rate), _FRAMES[0]), _FRAMES[1]))
        padded = max(length, min(2 * length, _PADDED), 4)
        self._axis = Axis(rate, steps, length, padded + padded % 2)
        count = math.ceil(2 * (steps - length) / length) + 1
        self._starts = [k * (steps - length) / max(count - 1, 1) for k in range(count)]
        self._spans = [self._frames_of(segment) for segment in range(count)]

        self._held: list[tuple[Tensor, Tensor]] = []
        self._first_held = self._seen = self._segments = 0
        self._sums: list[Tensor] = []

    @torch.no_grad()
    def add(self, chunk: Tensor) -> None:
        """Take the next frames, ``(t, 3, H, W)``, ``uint8`` or in [0, 1]."""
        if chunk.shape[1:] != (3, *self._size):
            raise ValueError(f"frames must be (t, 3, *{self._size}), got {tuple(chunk.shape)}")
        if self._seen + len(chunk) > len(self._times):
            raise ValueError(f"got {self._seen + len(chunk)} frames for {len(self._times)} times")
        each = _PIXELS * (1 if chunk.is_cpu else 32) // max(math.prod(self._size), 250_000) + 1
        with unmixed(chunk.device):
            for piece in chunk.split(each) if len(chunk) else ():
                self._take(*self._cells.changes(piece))

    def finish(self) -> Spectra:
        if self._seen != len(self._times):
            raise ValueError(f"got {self._seen} frames for {len(self._times)} times")
        return Spectra(self._axis, self._size, Sums(*(s / self._segments for s in self._sums)))

    def _take(self, changes: Tensor, levels: Tensor) -> None:
        self._held.append((changes, levels))
        self._seen += len(changes)
        while self._segments < len(self._starts):
            first, last = self._spans[self._segments]
            if last >= self._seen:
                return
            used = slice(first - self._first_held, last + 1 - self._first_held)
            changes, levels = (torch.cat(part)[used] for part in zip(*self._held, strict=True))
            sums = measure(self._evenly(changes, first), levels.mean(0), self._weights, self._axis)
            for total, part in zip(self._sums, sums, strict=False):
                total += part
            self._sums = self._sums or list(sums)
            self._segments += 1
            needed = self._spans[min(self._segments, len(self._spans) - 1)][0]
            while self._first_held + len(self._held[0][0]) <= needed:
                self._first_held += len(self._held.pop(0)[0])

    def _moments(self, segment: int) -> Tensor:
        """Evenly spaced times, at the clip's usual rate."""
        steps = torch.arange(self._axis.length + 1, dtype=torch.float64, device="cpu")
        return self._times[0] + (self._starts[segment] + steps) / self._axis.rate

    def _frames_of(self, segment: int) -> tuple[int, int]:
        """The frames on either side of a segment."""
        first, last = torch.searchsorted(self._times, self._moments(segment)[[0, -1]]).tolist()
        return max(first - 1, 0), min(last, len(self._times) - 1)

    def _evenly(self, changes: Tensor, first: int) -> Tensor:
        """Changes between frames as changes between the current segment's even times."""
        times, moments = self._times[first : first + len(changes)], self._moments(self._segments)
        after = torch.searchsorted(times, moments).clamp(max=len(times) - 1)
        before = (after - 1).clamp(min=0)
        share = (moments - times[before]) / (times[after] - times[before]).clamp(min=1e-9)
        share = share.clamp(0, 1).to(changes).view(-1, 1, 1, 1)
        # Without their mean, the sums stay small enough for float32.
        path = changes.sub_(changes.mean(0)).cumsum_(0)
        return path[before.to(path.device)].lerp_(path[after.to(path.device)], share).diff(dim=0)
