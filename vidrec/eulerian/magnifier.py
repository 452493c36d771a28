"""A method, a temporal filter and a gain, for whole clips and for streams."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Protocol

import torch
from torch import Tensor, nn

from vidrec.errors import InputError
from vidrec.eulerian.bands import check_band, frame_times
from vidrec.eulerian.filters import Filter
from vidrec.eulerian.streaming import in_blocks
from vidrec.ops.compiling import count
from vidrec.ops.precision import unmixed
from vidrec.ops.pyramid import added

PIXELS_TO_A_FLOW_PIXEL = 100  # for the choice of when to compile
_MOST_HELD = 4e9  # bytes
_VALUES = 7 << 20  # of frames that a CPU works on at once


class Method(Protocol):
    """Frames are ``(t, ..., 3 or 1, H, W)``, ``uint8`` or in [0, 1]."""

    def steps(self, blocks: Iterable[Tensor], alpha: float) -> Iterator[Tensor]:
        """For each block, how the signals ``(t, ...)`` changed since the frame before."""

    def amplify(self, frames: Tensor, filtered: Tensor, alpha: float) -> Tensor:
        """The frames, with ``alpha`` times their filtered signals added."""


class Magnifier(nn.Module):
    """Makes changes within the filter's band ``1 + alpha`` times as large. It is differentiable.

    Results have the input's dtype and are clamped. A ``mask`` ``(H, W)`` in [0, 1] says how much of
    the effect each pixel gets.
    """

    def __init__(self, method: Method, filter: Filter, alpha: float) -> None:
        super().__init__()
        if not -1 <= alpha < math.inf:
            raise InputError(f"alpha must be -1, which removes the band, or more; got {alpha}.")
        self.method, self.filter, self.alpha = method, filter, alpha

    def forward(self, video: Tensor, times: Tensor | float, mask: Tensor | None = None) -> Tensor:
        """``(..., T, 3, H, W)``, with each frame's seconds, or the frames a second."""
        if video.ndim < 4:
            raise ValueError(f"video must be (..., T, 3, H, W), got {tuple(video.shape)}")
        times = frame_times(times, video.shape[-4])
        return torch.cat(list(self.stream([video.movedim(-4, 0)], times, mask))).movedim(0, -4)

    def stream(
        self, chunks: Iterable[Tensor], times: Tensor, mask: Tensor | None = None
    ) -> Iterator[Tensor]:
        """Chunks ``(t, 3, H, W)`` of any lengths, with the seconds of all their frames."""
        times = frame_times(times)
        check_band(self.filter.low, self.filter.high, times)
        return self._magnified(chunks, times, mask)

    @torch.no_grad()
    def held_bytes(self, frame: Tensor, times: Tensor) -> int:
        """What a stream of such frames keeps for the filter's window: frames, and their signals."""
        if not (reach := self.filter.reach(times)):
            return 0
        signals = next(self.method.steps([frame[None]], self.alpha))
        return min(reach, len(times)) * frame.nbytes + min(2 * reach, len(times)) * signals.nbytes

    def _magnified(
        self, chunks: Iterable[Tensor], times: Tensor, mask: Tensor | None
    ) -> Iterator[Tensor]:
        waiting: deque[Tensor] = deque()
        shape: list[int] = []

        def blocks() -> Iterator[Tensor]:
            seen = 0
            for block in in_blocks(chunks):
                seen += len(block)
                _check(block, seen, len(times), mask)
                if seen == len(block) and (held := self.held_bytes(block[0], times)) > _MOST_HELD:
                    raise InputError(
                        f"The filter's window would hold {held / 1e9:.1f} GB of these frames. "
                        "Lower filter.seconds, or use filter=bandpass."
                    )
                count(block[..., 0, :, :].numel() // PIXELS_TO_A_FLOW_PIXEL)
                waiting.append(block.contiguous())
                yield waiting[-1]
            if seen < len(times):
                raise ValueError(f"got {seen} frames for {len(times)} times")

        def steps() -> Iterator[Tensor]:
            seconds = (times - times[0]).numpy()
            for each in self.method.steps(blocks(), self.alpha):
                shape[:] = each.shape[1:]
                shares, seconds = self.filter.fade(seconds[: len(each)]), seconds[len(each) :]
                if shares[0] < 1 and not self.filter.reach(times):  # or else it fades both ends
                    each = each.flatten(1) * each.new_tensor(shares)[:, None]
                yield each.flatten(1)

        filtered = self.filter.stream(steps(), times)
        while True:
            # A change of a hundredth of a grey level is lost in 16 bits.
            with unmixed(torch.device("cpu")), unmixed(torch.device("cuda")):
                if (signals := next(filtered, None)) is None:
                    return
            frames, signals = waiting.popleft(), signals.view(-1, *shape)
            size = max(2, _VALUES * (1 if frames.is_cpu else 32) // frames[0].numel() // 2 * 2)
            for piece in zip(frames.split(size), signals.split(size), strict=True):
                yield self._amplified(*piece, mask)

    def _amplified(self, frames: Tensor, signals: Tensor, mask: Tensor | None) -> Tensor:
        with unmixed(frames.device):
            result = self.method.amplify(frames, signals, self.alpha)
        if result.is_floating_point():
            result = result.clamp(0, 1)
        if mask is None:
            return result
        return added(frames, (result - frames.to(signals.dtype)) * mask.to(frames.device))


def _check(block: Tensor, seen: int, expected: int, mask: Tensor | None) -> None:
    if block.ndim < 4 or block.shape[-3] not in (1, 3):
        raise ValueError(f"frames must be (t, 3 or 1, H, W), got {tuple(block.shape)}")
    if block.dtype not in (torch.uint8, torch.float32, torch.float64):
        raise ValueError(f"frames must be uint8, float32 or float64, got {block.dtype}")
    if seen > expected:
        raise ValueError(f"got more frames than the {expected} times")
    if mask is not None and mask.shape != block.shape[-2:]:
        raise ValueError(f"mask must be {tuple(block.shape[-2:])}, got {tuple(mask.shape)}")
