"""Phase-based motion magnification on a Riesz pyramid (Wadhwa et al. 2014)."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Annotated

import torch
from pydantic import Field
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn import functional as F

from vidrec.ops.colour import grey
from vidrec.ops.compiling import fused
from vidrec.ops.pyramid import added, double_onto, halve
from vidrec.ops.stencils import blurred, gaussian_taps

_MARGIN = 32  # mirrored pixels, which keep opposite edges apart in the Fourier transform
_COARSEST = 4  # pixels along the longer side
_PIXELS = 1 << 18  # whose pyramids stay in a CPU's cache
_FAINT = 1e-3  # grey levels


def riesz_pyramid(frames: Tensor) -> list[Tensor]:
    """Laplacian levels ``(N, 3, h, w)`` of the luma and of its Riesz transform along x and y.

    The transform is exact, and commutes with the pyramid. The paper's three taps are cheaper, but
    lose a third of the magnification of motion that lies between two levels.
    """
    luma = grey(frames.reshape(-1, *frames.shape[-3:]))
    height, width = luma.shape[2:]
    top, left = (min(_MARGIN, side - 1) for side in (height, width))
    padded = F.pad(luma, (left, left, top, top), "reflect")
    size = [next_fast_len(side, real=True) for side in padded.shape[2:]]
    padded = F.pad(
        padded, (0, size[1] - padded.shape[3], 0, size[0] - padded.shape[2]), "replicate"
    )
    options = {"device": luma.device, "dtype": luma.dtype}
    x, y = torch.fft.rfftfreq(size[1], **options), torch.fft.fftfreq(size[0], **options)[:, None]
    directions = torch.stack(torch.broadcast_tensors(x, y)) / torch.hypot(x, y).clamp(min=1e-9)
    riesz = torch.fft.irfft2(torch.fft.rfft2(padded) * (-1j * directions), size)
    levels = [torch.cat([luma, riesz[..., top : top + height, left : left + width]], 1)]
    while len(levels) < 2 or max(levels[-1].shape[2:]) > _COARSEST:
        levels.append(halve(levels[-1]))
    return [double_onto(fine, -coarse) for fine, coarse in pairwise(levels)]


class PhaseMotion:
    """Shifts the local phase of the luma. It bears larger motion, and moves noise, not adds to it.

    Args:
        blur: The deviation, in a level's own pixels, over which phases are averaged by amplitude.
    """

    def __init__(self, blur: Annotated[float, Field(ge=0, le=16)] = 1.25) -> None:
        self._taps = gaussian_taps(blur)

    def steps(self, blocks: Iterable[Tensor], alpha: float) -> Iterator[Tensor]:
        before = None
        for block in blocks:
            steps = []
            for frame in block.split(_at_once(block)):
                levels = [each.unflatten(0, (len(frame), -1)) for each in riesz_pyramid(frame)]
                each = []
                for level, last in zip(levels, before or levels, strict=True):
                    earlier = torch.cat([last[-1:] if before else level[:1], level[:-1]])
                    step = _phase_step(level.flatten(0, 1), earlier.flatten(0, 1))
                    each.append(step.view(*level.shape[:2], 2, -1))
                steps.append(torch.cat(each, 3))
                before = levels
            yield torch.cat(steps)

    def amplify(self, frames: Tensor, filtered: Tensor, alpha: float) -> Tensor:
        count = _at_once(frames)
        pieces = zip(frames.split(count), filtered.split(count), strict=True)
        return torch.cat([self._shifted(each, alpha * phases) for each, phases in pieces])

    def _shifted(self, frames: Tensor, phases: Tensor) -> Tensor:
        levels, change = riesz_pyramid(frames), None
        shifts = phases.flatten(0, 1).split([level[0, 0].numel() for level in levels], 2)
        for level, shift in zip(levels[::-1], shifts[::-1], strict=True):
            here = _change(level, shift.unflatten(2, level.shape[2:]).contiguous(), self._taps)
            change = here if change is None else double_onto(here, change)
        assert change is not None
        change = change.view(*frames.shape[:-3], *change.shape[1:]).expand_as(frames)
        return added(frames, change / 255 if frames.is_floating_point() else change)


def _at_once(frames: Tensor) -> int:
    return max(1, _PIXELS * (1 if frames.is_cpu else 32) // frames[0, ..., 0, :, :].numel())


@fused
def _phase_step(now: Tensor, before: Tensor) -> Tensor:
    """The logarithm of one quaternion over the other."""
    along = (now * before).sum(1, keepdim=True)
    across = now[:, 1:] * before[:, :1] - now[:, :1] * before[:, 1:]
    length = (across.square().sum(1, keepdim=True) + _FAINT**4).sqrt()
    return across * (torch.atan2(length, along + _FAINT**2) / length)


@fused
def _change(level: Tensor, phases: Tensor, taps: tuple[float, ...]) -> Tensor:
    amplitude = (level.square().sum(1, keepdim=True) + _FAINT**2).sqrt()
    shift = blurred(amplitude * phases, taps) / blurred(amplitude, taps)
    angle = (shift.square().sum(1, keepdim=True) + 1e-12).sqrt()
    turned = (level[:, 1:] * shift).sum(1, keepdim=True) * (angle.sin() / angle)
    return level[:, :1] * (angle.cos() - 1) - turned
