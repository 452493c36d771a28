"""Shot boundaries from differences of colour histograms."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

_GRID, _BINS = 4, 8
_LEVELS = 32  # values are counted by their top five bits
_REACH = 3  # frames on either side of a cut that must all differ; a shorter flash is no cut
_NEIGHBOURS = 6  # changes on either side that a cut must stand out from


def colour_histograms(frames: Tensor) -> Tensor:
    """Histograms of each channel in each cell of a 4 x 4 grid, which together sum to 1.

    ``uint8`` ``(T, 3, H, W)`` to float32 ``(T, 384)``. The grid tells apart two shots of one place.
    A pixel is shared between its two nearest bins, so that a flat wall drifting across a bin's
    edge changes the histogram a little, not wholly.
    """
    if frames.dtype != torch.uint8 or frames.ndim != 4 or frames.shape[1] != 3:
        raise ValueError(f"frames must be uint8 (T, 3, H, W), got {frames.dtype} {frames.shape}")
    count, _, height, width = frames.shape
    steps = partial(torch.arange, device=frames.device)
    cell = (steps(height) * _GRID // height)[:, None] * _GRID + steps(width) * _GRID // width
    codes = ((frames >> 3) + cell * _LEVELS).flatten(2)
    counts = torch.zeros(count, 3, _GRID**2 * _LEVELS, device=frames.device)
    counts.scatter_add_(2, codes, counts.new_ones(()).expand_as(codes))
    places = ((steps(_LEVELS) + 0.5) * _BINS / _LEVELS - 0.5).clamp(0, _BINS - 1)
    share = (1 - (places[:, None] - steps(_BINS)).abs()).clamp(min=0)
    return (counts.view(count, -1, _LEVELS) @ share).flatten(1) / (3 * height * width)


def histogram_distance(a: Tensor, b: Tensor) -> Tensor:
    """Half the L1 distance, from 0 to 1."""
    return (a - b).abs().sum(-1) / 2


class ShotDetector:
    """Finds hard cuts in a stream of frames. How the stream is chunked does not matter.

    Args:
        threshold: The least histogram distance across a cut.
        contrast: How many times the median of the nearby changes a cut must be.
        shortest: Of two cuts fewer frames apart than this, only the stronger is kept.
    """

    def __init__(self, threshold: float = 0.2, contrast: float = 3.0, shortest: int = 10) -> None:
        self._threshold, self._contrast, self._shortest = threshold, contrast, shortest
        self._recent: Tensor | None = None
        self._lagged: list[Tensor] = []  # [t, k] is the distance between frames t and t - k - 1

    def update(self, frames: Tensor) -> None:
        """Take the next ``uint8`` frames, ``(T, 3, H, W)``. A few thousand pixels are enough."""
        new, lags = colour_histograms(frames), 2 * _REACH - 1
        past = new[:1].expand(lags, -1) if self._recent is None else self._recent
        both = torch.cat([past, new])
        earlier = [both[lags - k - 1 : -k - 1] for k in range(lags)]
        self._lagged.append(torch.stack([histogram_distance(new, e) for e in earlier], 1))
        self._recent = both[-lags:].clone()

    def cuts(self, numbers: Tensor | None = None) -> Tensor:
        """Where new shots start, as positions in the stream.

        If frames were left out of the stream, ``numbers`` gives the true number of each.
        """
        if not self._lagged:
            return torch.empty(0, dtype=torch.int64, device="cpu")
        lagged = torch.cat(self._lagged)
        count, step = len(lagged), lagged[:, 0]
        padded = F.pad(lagged, (0, 0, 0, _REACH), value=torch.inf)
        across = [padded[j : j + count, j : j + _REACH].amin(1) for j in range(_REACH)]
        lasting = torch.stack(across).amin(0)

        # Across skipped frames, change grows about as a random walk does.
        rate = step[1:] if numbers is None else step[1:] / numbers.diff().sqrt()
        around = F.pad(rate, (_NEIGHBOURS + 1, _NEIGHBOURS), value=torch.nan)
        windows = around.unfold(0, 2 * _NEIGHBOURS + 1, 1)
        others = torch.cat([windows[:, :_NEIGHBOURS], windows[:, _NEIGHBOURS + 1 :]], 1)
        usual = others.nanmedian(1).values.nan_to_num(0)
        is_cut = (lasting > self._threshold) & (step > self._contrast * usual)

        found = is_cut.nonzero()[:, 0]
        places, strength = (found if numbers is None else numbers[found]), step[found]
        keep = torch.ones_like(found, dtype=torch.bool)
        for k in range(1, min(self._shortest, len(found))):
            close = places[k:] - places[:-k] < self._shortest
            keep[k:] &= ~(close & (strength[:-k] >= strength[k:]))
            keep[:-k] &= ~(close & (strength[:-k] < strength[k:]))
        return found[keep]

    def locate(self, frames: Tensor) -> int | None:
        """Which of a few consecutive frames starts a new shot, or None if the change is gradual."""
        histograms = colour_histograms(frames)
        step, place = histogram_distance(histograms[1:], histograms[:-1]).max(0)
        return int(place) + 1 if step > self._threshold else None
