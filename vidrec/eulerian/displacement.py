"""How far a region has moved since the first frame."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from vidrec.errors import InputError
from vidrec.ops.colour import grey
from vidrec.ops.precision import unmixed
from vidrec.ops.pyramid import halve
from vidrec.ops.stencils import X, Y, filtered

_SEARCH = 48  # pixels around the region that are read
_LEVELS = 5
_LEAST_AREA, _MOST_AREA = 36, 1 << 16  # of the region at a level, in pixels
_STEPS = 3  # at each level
_TAPS = 8  # of the Gaussian that reads between pixels; its deviation is one pixel
_RIM = 6  # pixels: nearer to the frame's edge, a moved region would read what is not there
_APERTURE = 0.01  # a direction with less than this share of the texture cannot be measured
_MISFIT = 0.25  # the share of a region's variance that a match may leave unexplained
_DIMMEST = 0.2  # of the first frame's contrast
_UNSETTLED = 0.1  # pixels of a level: a match needs no further step as long as this
_PIXELS = 2_000_000  # at once


class Displacement:
    """Registers each frame on the first, so errors do not add up. A change of light is ignored.

    Along a straight edge no motion can be seen, and none is reported. A frame gives NaN if the
    region is hidden in it, or has moved out of reach: about a third of its side. A pattern that
    repeats is matched to its nearest repeat.

    Args:
        region: ``(x1, y1, x2, y2)`` in pixels, the far edges excluded, or weights ``(H, W)``.
    """

    def __init__(self, region: Sequence[float] | Tensor) -> None:
        is_mask = isinstance(region, Tensor) and region.ndim == 2
        if not is_mask and torch.as_tensor(region).shape != (4,):
            raise ValueError(f"region must be (x1, y1, x2, y2) or a mask (H, W), got {region}")
        self._region = region
        self._size: tuple[int, ...] = ()
        self._crop = slice(0), slice(0)
        self._templates: dict[int, _Template] = {}

    @torch.no_grad()
    def add(self, chunk: Tensor) -> Tensor:
        """The next frames, ``(t, 3, H, W)``, ``uint8`` or in [0, 1], to ``(t, 2)``: dx, dy."""
        if chunk.ndim != 4 or chunk.shape[1] != 3 or self._size not in ((), chunk.shape[2:]):
            raise ValueError(f"frames must be (t, 3, H, W), of one size, got {tuple(chunk.shape)}")
        if not len(chunk):
            return chunk.new_zeros(0, 2, dtype=torch.float32)
        with unmixed(chunk.device):
            if not self._size:
                self._start(chunk[:1])
            cropped = chunk[..., *self._crop]
            pieces = cropped.split(_PIXELS // cropped[0, 0].numel() + 1)
            return torch.cat([self._measure(piece) for piece in pieces])

    def _start(self, first: Tensor) -> None:
        weights = _weights(self._region, first)
        rows, columns = _extent(weights)
        self._crop = _widened(rows, _SEARCH), _widened(columns, _SEARCH)
        area = (rows.stop - rows.start) * (columns.stop - columns.start)
        finest = max(0, math.ceil(math.log(area / _MOST_AREA, 4)))
        coarsest = max(finest, min(int(math.log(area / _LEAST_AREA, 4)), _LEVELS - 1))
        picture, weights = grey(first[..., *self._crop])[:, 0].float(), weights[self._crop]
        for level in range(coarsest + 1):
            if level >= finest:
                template = _Template(picture, weights)
                # What little is left of a fine pattern is its alias, which moves the wrong way.
                if level == finest or template.texture > self._templates[finest].texture / 100:
                    self._templates[level] = template
            picture, weights = halve(picture), halve(weights)
        self._size = first.shape[2:]

    def _measure(self, frames: Tensor) -> Tensor:
        levels = [grey(frames)[:, 0].float()]
        while len(levels) <= max(self._templates):
            levels.append(halve(levels[-1]))
        shift = levels[0].new_zeros(len(frames), 2)
        for level, template in reversed(self._templates.items()):
            shift = template.find(levels[level], shift / 2**level) * 2**level
        is_lost = template.is_lost(levels[level], shift / 2**level)
        return (shift @ template.visible).masked_fill(is_lost[:, None], math.nan)


class _Template:
    """The region in the first frame, ``(1, h, w)``, at one level of the pyramid."""

    def __init__(self, picture: Tensor, weights: Tensor) -> None:
        rows, columns = _extent(weights > weights.max() / 8)
        self._corner, self._shape = (columns.start, rows.start), weights[rows, columns].shape
        weights = weights[rows, columns].flatten().double()
        weights = weights / weights.sum()

        nudges = 0.02 * torch.eye(2, device=picture.device)
        shifts = torch.cat([0 * nudges[:1], nudges, -nudges])
        views = self._read(picture.double().expand(5, -1, -1), shifts.double())
        slopes = (views[1:3] - views[3:]) / 0.04
        # Light may change by an offset and a gain; under a rolling shutter, a gain for each row.
        heights = torch.linspace(-1, 1, self._shape[0], device=picture.device).to(views)
        heights = heights.repeat_interleave(self._shape[1])
        degrees = range(max(1, min(self._shape[0] // 6, 5)))
        bands = torch.stack([heights**degree for degree in degrees])
        light = torch.cat([bands[:1], bands * views[0]])
        fit = _fit(light, weights)
        slopes = slopes - slopes @ fit @ light

        strengths, directions = torch.linalg.eigh((slopes * weights) @ slopes.T)
        noise = _slope_noise(picture[0, rows, columns])
        is_seen = strengths > (_APERTURE * strengths[1]).maximum(2.5 * noise + 1e-3)
        inverse = directions * (is_seen / strengths.clamp(min=1e-3)) @ directions.T
        self.visible = (directions * is_seen @ directions.T).float()
        self.texture = float(strengths[1])

        pattern = views[0] - views[0] @ _fit(bands, weights) @ bands
        if weights @ pattern.square() < 1:  # level stripes look like the bands of a lamp
            pattern = views[0] - weights @ views[0]
        gain = weights * pattern / (weights @ pattern.square() + 1e-6)
        self._variance, self._noise = (weights @ pattern.square()).float(), 12 * noise + 0.05
        self._probes = torch.cat([inverse @ (slopes * weights), gain[None]]).T.float()
        self._first, self._weights = views[0].float(), weights.float()
        self._fit, self._light = fit.float(), light.float()

    def find(self, pictures: Tensor, guess: Tensor) -> Tensor:
        """Shifts ``(t, 2)`` by Newton's method, from a coarser level's guess."""
        moved, still = (self._read(pictures, s) - self._first for s in (guess, 0 * guess))
        # A regular pattern can mislead the coarse levels, so their guess must earn its place.
        is_better = (self._misfit(moved) < 0.8 * self._misfit(still))[:, None]
        shift, change = guess * is_better, torch.where(is_better, moved, still)
        for step in range(_STEPS):
            change = self._read(pictures, shift) - self._first if step else change
            shift = shift - self._step(change)[0]
        return shift

    def is_lost(self, pictures: Tensor, shifts: Tensor) -> Tensor:
        """Whether what lies at each shift is something else. A blank region is never lost."""
        change = self._read(pictures, shifts) - self._first
        step, gain = self._step(change)
        is_unlike = self._misfit(change) > _MISFIT * gain.square() * self._variance + self._noise
        is_unsettled = step.norm(dim=1) > _UNSETTLED
        return (is_unlike | is_unsettled | (gain < _DIMMEST)) & self.visible.any()

    def _step(self, change: Tensor) -> tuple[Tensor, Tensor]:
        """How far the shifts overshoot, and the gain of the light."""
        probed = change @ self._probes
        gain = 1 + probed[:, 2]
        return (probed[:, :2] / gain[:, None].clamp(min=_DIMMEST)).clamp(-1.5, 1.5), gain

    def _misfit(self, change: Tensor) -> Tensor:
        """What light does not explain. No light turns a pattern into its negative."""
        misfit = (change - change @ self._fit @ self._light).square() @ self._weights
        return misfit.masked_fill(change @ self._probes[:, 2] < -1, math.inf)

    def _read(self, pictures: Tensor, shifts: Tensor) -> Tensor:
        """The region moved by ``(t, 2)`` and blurred, ``(t, pixels)``.

        Interpolation would blur more between pixels than on them, and so bias small shifts by
        hundredths of a pixel. A Gaussian blurs alike everywhere.
        """
        taps = torch.arange(_TAPS, device=pictures.device) - (_TAPS // 2 - 1)
        frames = torch.arange(len(pictures), device=pictures.device)[:, None]
        for axis, length in ((1, self._shape[0]), (0, self._shape[1])):
            whole = shifts[:, axis, None].floor()
            bell = (-(taps - (shifts[:, axis, None] - whole)).square() / 2).softmax(1)
            lines = torch.arange(length + _TAPS - 1, device=pictures.device) + taps[0]
            lines = (lines + self._corner[axis] + whole.long()).clamp(0, pictures.shape[1] - 1)
            window = pictures[frames, lines]
            total = window[:, :length] * bell[:, :1, None]
            for k in range(1, _TAPS):
                total.addcmul_(window[:, k : k + length], bell[:, k, None, None])
            pictures = total.mT.contiguous()
        return pictures.flatten(1)


def _fit(basis: Tensor, weights: Tensor) -> Tensor:
    """``(pixels, K)``: takes pixels to their least-squares weights on a basis ``(K, pixels)``."""
    weighted = basis * weights
    return weighted.T @ torch.linalg.pinv(weighted @ basis.T, rtol=1e-11, hermitian=True)


def _weights(region: Sequence[float] | Tensor, first: Tensor) -> Tensor:
    height, width = size = first.shape[2:]
    if isinstance(region, Tensor) and region.ndim == 2:
        if region.shape != size:
            raise ValueError(f"the mask must be {tuple(size)}, got {tuple(region.shape)}")
        weights = region.to(first.device, torch.float32)
    else:
        x1, y1, x2, y2 = (max(round(float(edge)), 0) for edge in region)
        weights = torch.zeros(size, device=first.device)
        weights[y1:y2, x1:x2] = 1
    if not weights.gt(0).any():
        raise InputError(f"The region holds no pixel of the {width}×{height} frame.")
    rim = min(_RIM, height // 4, width // 4)
    inner = F.pad(weights[rim : height - rim, rim : width - rim], (rim,) * 4)
    return torch.where(inner.sum() > weights.sum() / 4, inner, weights)


def _extent(weights: Tensor) -> tuple[slice, slice]:
    rows, columns = (weights.gt(0).any(axis).nonzero()[[0, -1], 0].tolist() for axis in (1, 0))
    return slice(rows[0], rows[1] + 1), slice(columns[0], columns[1] + 1)


def _widened(span: slice, margin: int) -> slice:
    return slice(max(span.start - margin, 0), span.stop + margin)


def _slope_noise(picture: Tensor) -> Tensor:
    """The mean square slope that the picture's noise has after `_Template`'s blur."""
    # Second differences along both axes leave little of a scene, and six times the noise.
    rough = filtered(filtered(picture, (1, -2, 1), X), (1, -2, 1), Y)
    deviation = rough.abs().flatten().median() / (6 * 0.6745)
    return deviation.square() / (8 * math.pi)
