"""Sinusoids in short signals at uneven times, and how far they stand out from the noise.

Signals are steps from frame to frame, in which the drift of light and pose is nearly white.
"""

import math

import torch
from torch import Tensor

_FINER = 4  # frequencies to each one that the window can resolve
_HIGHEST = 6.0  # hertz; noise is judged up to here, below the beat of B-frames
_NEARBY = 2.0  # hertz
_RAMP = 0.4  # seconds


class Lines:
    """For signals ``(..., T)`` at rising ``times`` ``(T,)`` that span ``seconds``."""

    def __init__(self, times: Tensor, seconds: float) -> None:
        self.times, self.seconds = times - times[0], seconds
        self.spacing = 1 / (_FINER * seconds)
        highest = min(_HIGHEST, len(times) / seconds / 2)
        bins = torch.arange(1, int(highest / self.spacing), device=times.device)
        self.hertz = bins * self.spacing
        inwards = self.times.minimum(self.times[-1] - self.times).float() + 0.02
        self._taper = torch.sin(math.pi / 2 * (inwards / _RAMP).clamp(max=1)) ** 2
        self._basis = self._analysis(self.hertz).flatten(0, 1).T
        apart = (self.hertz[:, None] - self.hertz).abs()
        near = torch.exp(-((apart / _NEARBY) ** 2) / 2) * (self.hertz > 0.3)
        beside = near * (apart > 1.2 / seconds)
        self._near, self._beside = (k / k.sum(1, keepdim=True) for k in (near, beside))

    def bin(self, hertz: Tensor) -> Tensor:
        return ((hertz / self.spacing).round().long() - 1).clamp(0, len(self.hertz) - 1)

    def amplitudes(self, signals: Tensor) -> Tensor:
        """Of the cosine and the sine at each of `hertz`, ``(..., F, 2)``."""
        return (signals @ self._basis).unflatten(-1, (-1, 2))

    def power(self, signals: Tensor) -> Tensor:
        """Squared amplitudes, ``(..., F)``."""
        cosine, sine = self.amplitudes(signals).unbind(-1)
        return cosine**2 + sine**2

    def power_at(self, signals: Tensor, hertz: Tensor) -> Tensor:
        """For signals ``(N, T)``, each at its own frequencies ``(N, K)``."""
        return (self._analysis(hertz) * signals[:, None, None]).sum(-1).square().sum(-1)

    def background(self, power: Tensor) -> Tensor:
        """The mean power near each frequency, but not at it."""
        return power @ self._beside.T + 1e-16

    def excess(self, power: Tensor, times_background: float) -> Tensor:
        return (power - times_background * self.background(power)).clamp(min=0)

    def fit(self, signals: Tensor, hertz: Tensor) -> tuple[Tensor, Tensor]:
        """By least squares, the squared amplitude at ``hertz`` ``(...)``, and what is left."""
        waves = self._waves(hertz)
        weighted = waves * self._taper
        ridge = 1e-2 * torch.eye(2, device=waves.device)
        shares = torch.linalg.solve(weighted @ waves.mT + ridge, weighted @ signals[..., None])
        return shares.square().sum((-2, -1)), signals - (shares * waves).sum(-2)

    def summit(self, signals: Tensor, hertz: Tensor) -> Tensor:
        """For signals ``(N, T)``, the frequency within a bin of ``hertz`` that fits best."""
        tried = hertz[:, None] + self.spacing * torch.linspace(-1, 1, 21, device=hertz.device)
        left = self.fit(signals[:, None], tried)[1] ** 2 @ self._taper
        return tried.gather(1, left.argmin(1, keepdim=True))[:, 0]

    def noise(self, left: Tensor, hertz: Tensor) -> tuple[Tensor, Tensor]:
        """The power of ``(N, T)`` near ``hertz``, and how many independent values gave it."""
        near = self._near[self.bin(hertz)]
        count = 1 / (_FINER * near.square().sum(1))
        # Each sinusoid that was fitted took some of the noise with it.
        return (self.power(left) * near).sum(1) * count / (count - 2) + 1e-16, count - 1

    def _waves(self, hertz: Tensor) -> Tensor:
        """Cosines and sines ``(..., 2, T)``, without their means."""
        phase = (math.tau * hertz[..., None] * self.times).float()
        waves = torch.stack([phase.cos(), phase.sin()], -2)
        return waves - (waves @ self._taper / self._taper.sum())[..., None]

    def _analysis(self, hertz: Tensor) -> Tensor:
        return self._waves(hertz) * self._taper * (2 / self._taper.sum())
