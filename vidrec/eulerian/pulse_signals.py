"""From the mean colour of skin to one pulse signal.

Each function takes positive colours ``(..., 3, T)`` at rising ``times`` ``(T,)`` in seconds, and
returns ``(..., T)``. Where windows overlap, their results are averaged.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from vidrec.eulerian.filters import BandPass

_WINDOW = 1.6  # seconds: a whole beat at the slowest rate
_CHROM_BAND = 0.7, 3.0  # hertz
_TINY = 1e-16
_SLACK = 1e-6  # seconds, for rounded times


def green(colours: Tensor, times: Tensor) -> Tensor:
    """Green as a share of its mean. It needs no colour, but follows every change of light."""
    return colours[..., 1, :] / colours[..., 1, :].mean(-1, keepdim=True) - 1


def chrom(colours: Tensor, times: Tensor) -> Tensor:
    """De Haan and Jeanne's chrominance signal, in Hann windows at half overlap.

    The band-pass only sets the ratio of the two axes. The signal itself is left unfiltered, so
    that its noise can be judged.
    """
    since = times - times[0]
    halves = torch.arange(-1, int(since[-1] / _WINDOW * 2) + 1, device=times.device).double()
    phase = since / _WINDOW - halves[:, None] / 2
    inside, phase = (phase >= -_SLACK) & (phase < 1 - _SLACK), phase.to(colours.dtype)
    taper = torch.sin(torch.pi * phase) ** 2 * inside
    passed = BandPass(*_CHROM_BAND)(colours.movedim(-1, 0), times).movedim(0, -1)
    return _mixed(colours, passed, [[3, -2, 0], [1.5, 1, -1.5]], -1, inside, taper)


def pos(colours: Tensor, times: Tensor) -> Tensor:
    """Wang et al.'s plane orthogonal to the skin, in a window from each sample on."""
    # The last window ends with the signal. Later starts would only repeat it.
    last = times[-1] - _WINDOW
    ahead = times - times.clamp(max=last)[:, None]
    inside = (ahead >= -_SLACK) & (ahead <= _WINDOW + _SLACK)
    taper = inside * torch.cat([inside.new_ones(1), times[:-1] < last - _SLACK])[:, None]
    return _mixed(colours, colours, [[0, 1, -1], [-2, 1, 1]], 1, inside, taper.to(colours.dtype))


def _mixed(
    colours: Tensor,
    judged: Tensor,
    axes: list[list[float]],
    sign: int,
    inside: Tensor,
    taper: Tensor,
) -> Tensor:
    """``x + sign * y * std(x) / std(y)`` in windows ``(W, T)``, by ``judged``'s deviations."""
    average = (inside.to(colours.dtype) / inside.sum(1, keepdim=True).clamp(min=1)).T
    # Without the overall mean, a variance from two moments keeps its digits.
    level = colours.mean(-1, keepdim=True)
    colours, judged = colours - level, judged - judged.mean(-1, keepdim=True)
    means, centres = colours @ average, judged @ average
    moments = (judged[..., None, :] * judged[..., None, :, :]) @ average
    covariance = moments - centres[..., None, :] * centres[..., None, :, :]
    x, y = (colours.new_tensor(axis)[:, None] / (means + level) for axis in axes)
    of_x, of_y = (
        (a[..., None, :] * covariance * a[..., None, :, :]).sum((-3, -2)).clamp(min=_TINY)
        for a in (x, y)
    )
    mix = x + sign * (of_x / of_y).sqrt()[..., None, :] * y
    taper = taper / taper.sum(0)
    return (mix @ taper * colours).sum(-2) - (mix * means).sum(-2) @ taper


METHODS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "green": green,
    "chrom": chrom,
    "pos": pos,
}
