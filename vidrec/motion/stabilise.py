"""Taking the shake out of a shot."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

import torch
from torch import Tensor, nn

from vidrec.motion.backdrop import Area, bare_places, within_bars
from vidrec.motion.camera import Camera, camera_flow
from vidrec.motion.flow.base import Flow, checked_flow
from vidrec.ops.colour import grey
from vidrec.ops.pyramid import halve
from vidrec.ops.resize import fitted_size, resized, stacked
from vidrec.ops.sampling import stays_inside, warp

WORKING_PIXELS = 360 * 640
_BATCH = 8
_RIM = 8  # a side's band is this many times narrower than the frame
_LEAST_TEXTURED = 0.02  # of a band; noise alone gives less


class Stabiliser(nn.Module):
    """Shows each frame from a smoothed camera path. Uncovered borders repeat the frame's edge.

    Black bars stay as they are, and the picture between them is steadied.

    Args:
        smoothing: The deviation, in frames, of the window over which the path is smoothed; three
            times as many frames are held. A steady pan stays. None locks the first frame's view.
        zoom: Enlarges the result, to hide the borders. When smoothing, a zoom above 1 also
            limits the correction to what it hides.
    """

    def __init__(
        self, flow: Flow, camera: Camera, smoothing: float | None = 15, zoom: float = 1.05
    ) -> None:
        super().__init__()
        if (smoothing is not None and smoothing <= 0) or zoom <= 0:
            raise ValueError(f"smoothing and zoom must be positive, got {smoothing} and {zoom}")
        self.flow, self.camera, self.smoothing, self.zoom = flow, camera, smoothing, zoom

    @torch.no_grad()
    def stream(self, frames: Iterable[Tensor]) -> Iterator[Tensor]:
        """Steady the ``uint8`` ``(3, H, W)`` frames of one shot, in bounded memory."""
        for area, stretch in within_bars(frames):
            for frame, view in self._views(self._steps(stretch, area)):
                steady = frame.clone(memory_format=torch.contiguous_format)
                steady[:, *area] = self._shown(frame[:, *area], view)
                yield steady

    def _shown(self, picture: Tensor, view: Tensor) -> Tensor:
        _, height, width = picture.shape
        shrink, margin = 1 / self.zoom, (1 - 1 / self.zoom) / 2
        zoom = view.new_tensor(
            [[shrink, 0, margin * (width - 1)], [0, shrink, margin * (height - 1)], [0, 0, 1]]
        )
        view = view @ zoom
        if self.smoothing is not None and self.zoom > 1:
            view = _kept_inside(zoom, view, width - 1, height - 1)
        offsets = camera_flow(view[None].float(), (height, width))
        return warp(picture[None].float(), offsets)[0].round().clamp(0, 255).byte()

    def _steps(self, frames: Iterator[Tensor], area: Area) -> Iterator[tuple[Tensor, Tensor]]:
        """Each frame, with the camera's motion within ``area`` from the frame before it."""
        last: Tensor | None = None
        while batch := list(islice(frames, _BATCH)):
            pictures = stacked([frame[:, *area] for frame in batch])
            height, width = pictures.shape[2:]
            size = fitted_size((height, width), WORKING_PIXELS)
            small = resized(pictures, size)
            before = torch.cat([small[:1] if last is None else last, small[:-1]])
            steps = self._motion(before, small).double()
            x, y = width / size[1], height / size[0]
            enlarge = steps.new_tensor([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
            yield from zip(batch, enlarge @ steps @ _inverse(enlarge), strict=True)
            last = small[-1:]

    def _motion(self, a: Tensor, b: Tensor) -> Tensor:
        """The camera's fit if it beats standing still along two sides of the frame, or none.

        Before a bare wall the fit follows the subject, who seldom reaches more than one side.
        """
        flow, a, b = checked_flow(self.flow, a, b), grey(a), grey(b)
        is_bare = bare_places(a)
        steps = self.camera(flow, is_bare).float()
        a, b = halve(a), halve(b)
        moves = camera_flow(steps, (flow.shape[2], flow.shape[3]))[..., ::2, ::2] / 2
        gains = ((b - a).abs() - (warp(b, moves) - a).abs())[:, 0]
        counts = (stays_inside(moves) & ~is_bare[:, ::2, ::2]).float()
        agrees = (_along_sides(gains * counts) > 0) & (_along_sides(counts) > _LEAST_TEXTURED)
        has_moved = agrees.sum(1) >= 2
        return steps.where(has_moved[:, None, None], torch.eye(3, device=steps.device))

    def _views(self, steps: Iterator[tuple[Tensor, Tensor]]) -> Iterator[tuple[Tensor, Tensor]]:
        """Each frame, with the matrix from the steady view into it."""
        reach = 0 if self.smoothing is None else max(1, round(3 * self.smoothing))
        waiting: deque[Tensor] = deque()
        path: Tensor | None = None  # from one frame of the window into each of them
        for frame, step in steps:
            newest = step[None] if path is None else step @ path[-1:]
            path = newest if path is None else torch.cat([path, newest])[-2 * reach - 1 :]
            if reach:  # over a long pan, matrices from the first frame would degenerate
                path = path @ _inverse(path[-1])
            waiting.append(frame)
            if len(waiting) > reach:
                yield waiting.popleft(), self._view(path, len(path) - len(waiting) - 1)
        while waiting and path is not None:
            yield waiting.popleft(), self._view(path, len(path) - len(waiting) - 1)

    def _view(self, path: Tensor, place: int) -> Tensor:
        if self.smoothing is None:
            return path[place] / path[place, 2, 2]
        onwards = path @ _inverse(path[place])
        # A line is fitted, as a mean would lag behind a pan at both ends of the shot.
        lag = torch.arange(len(path), device=path.device, dtype=path.dtype) - place
        weights = torch.exp(-(lag / self.smoothing).square() / 2)
        weights = weights * ((weights * lag * lag).sum() + 1e-9 - lag * (weights * lag).sum())
        steady = (weights[:, None, None] * onwards / onwards[:, 2:, 2:]).sum(0) / weights.sum()
        return _inverse(steady)


def _along_sides(maps: Tensor) -> Tensor:
    """The means of ``(B, H, W)`` over a band along each side, ``(B, 4)``."""
    rows, columns = (-(-n // _RIM) for n in maps.shape[1:])
    bands = maps[:, :rows], maps[:, -rows:], maps[..., :columns], maps[..., -columns:]
    return torch.stack([band.mean((1, 2)) for band in bands], 1)


def _kept_inside(safe: Tensor, wanted: Tensor, right: int, bottom: int) -> Tensor:
    """The view as far from ``safe`` towards ``wanted`` as leaves its corners in the picture."""
    corners = safe.new_tensor([[0, right, 0, right], [0, 0, bottom, bottom], [1, 1, 1, 1]])
    edges = safe.new_tensor([[1, 0, 0], [0, 1, 0], [-1, 0, right], [0, -1, bottom]])
    room, left = edges @ safe @ corners, edges @ wanted @ corners  # from each edge to each corner
    return safe.lerp(wanted, torch.where(left < 0, room / (room - left), 1).min())


def _inverse(matrix: Tensor) -> Tensor:
    return torch.linalg.inv_ex(matrix).inverse
