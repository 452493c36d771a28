"""Linear magnification of colour and of motion (Wu et al. 2012).

Every step is linear, and all levels share one temporal filter. So only the finest level that has a
gain is filtered, and the rest of the pyramid is built from the result.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from vidrec.ops.batches import in_pieces
from vidrec.ops.colour import LUMA, grey
from vidrec.ops.compiling import fused
from vidrec.ops.pyramid import double, double_onto, halve

_PIXELS = 5 << 20  # that are halved at once
_FINEST_WAVELENGTH = 4  # pixels, of the Laplacian level 0; it doubles with each level


class _Linear:
    """Filters one Gaussian level, in RGB, or as luma where no chroma is wanted."""

    def __init__(self, chroma: float) -> None:
        self.chroma = chroma

    def first_level(self, alpha: float) -> int:
        raise NotImplementedError

    def steps(self, blocks: Iterable[Tensor], alpha: float) -> Iterator[Tensor]:
        last = None
        for block in blocks:
            level = in_pieces(halve if self.chroma else _half_luma, _PIXELS, block)
            for _ in range(self.first_level(alpha) - 1):
                level = halve(level)
            steps = _steps(level, level[:1] if last is None else last)
            last = level[-1:]
            yield steps

    def _spread(self, frames: Tensor, filtered: Tensor, gains: list[float], alpha: float) -> Tensor:
        """Add the change to the frames, with a gain for each level from the first."""
        scale = 1 / 255 if frames.is_floating_point() and not self.chroma else 1  # of the luma
        change = _weighted(filtered, tuple(scale * float(b - a) for a, b in pairwise([0, *gains])))
        if change.shape[-3] == 3 and self.chroma != 1:
            # Scaling I and Q of YIQ is a blend with the luma.
            each = torch.eye(3, device=change.device, dtype=change.dtype)
            change = _mixed(change, change.new_tensor(LUMA).lerp(each, self.chroma))
        for level in range(self.first_level(alpha) - 1, 0, -1):
            change = double(change, [-(-side >> level) for side in frames.shape[-2:]])
        return double_onto(frames, change)


class LinearColour(_Linear):
    """Amplifies changes of colour, blurred to a coarse level of the Gaussian pyramid.

    Args:
        level: Each one doubles the blur, which hides more noise.
        chroma: The share of the gain that hue and saturation get.
    """

    def __init__(
        self, level: Annotated[int, Field(ge=1, le=12)] = 4, chroma: NonNegativeFloat = 1.0
    ) -> None:
        super().__init__(chroma)
        self.level = level

    def first_level(self, alpha: float) -> int:
        return self.level

    def amplify(self, frames: Tensor, filtered: Tensor, alpha: float) -> Tensor:
        return self._spread(frames, filtered, [alpha], alpha)


class LinearMotion(_Linear):
    """Amplifies the levels of the Laplacian pyramid, each as far as its wavelength bears.

    Args:
        wavelength: In pixels: finer detail gets less than the full gain. The finest level, which
            is mostly noise, gets none.
        chroma: The share of the gain that hue and saturation get. 0 is twice as fast.
    """

    def __init__(
        self,
        wavelength: Annotated[PositiveFloat, Field(le=4096)] = 16.0,
        chroma: NonNegativeFloat = 0.0,
    ) -> None:
        super().__init__(chroma)
        self.wavelength = wavelength

    def gains(self, alpha: float) -> list[float]:
        """From the finest level to the first with the full gain, which the rest share."""
        gains, wavelength = [0.0], 2.0 * _FINEST_WAVELENGTH
        while wavelength < self.wavelength and alpha > 0:
            gains.append(max(0, (1 + alpha) * wavelength / self.wavelength - 1))
            wavelength *= 2
        return [*gains, alpha]

    def first_level(self, alpha: float) -> int:
        return next((level for level, gain in enumerate(self.gains(alpha)) if gain), 1)

    def amplify(self, frames: Tensor, filtered: Tensor, alpha: float) -> Tensor:
        gains = self.gains(alpha)[self.first_level(alpha) :]
        return self._spread(frames, filtered, gains, alpha)


@fused
def _weighted(level: Tensor, rises: tuple[float, ...]) -> Tensor:
    """The Laplacian levels times their gains, collapsed.

    That is the sum of the Gaussian levels, each times its gain's rise from the level before.
    """
    levels = [level]
    for _ in rises[1:]:
        levels.append(halve(levels[-1]))
    total = levels.pop() * rises[-1]
    for rise in rises[-2::-1]:
        total = double_onto(levels.pop() * rise, total)
    return total


@fused
def _steps(level: Tensor, last: Tensor) -> Tensor:
    return torch.cat([level[:1] - last, level[1:] - level[:-1]])


def _half_luma(frames: Tensor) -> Tensor:
    half = _half_grey(frames.flatten(0, -4))
    return half.unflatten(0, frames.shape[:-3])


@fused
def _half_grey(frames: Tensor) -> Tensor:
    return halve(grey(frames))


def _mixed(pictures: Tensor, matrix: Tensor) -> Tensor:
    return (matrix @ pictures.flatten(-2)).unflatten(-1, pictures.shape[-2:])
