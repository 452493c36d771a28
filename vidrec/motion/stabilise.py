"""Taking the shake out of a shot."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

import torch
from torch import Tensor, nn

from vidrec.motion.camera import Camera, camera_flow
from vidrec.motion.flow.base import Flow, checked_flow
from vidrec.ops.resize import fitted_size, resized, stacked
from vidrec.ops.sampling import warp

WORKING_PIXELS = 360 * 640
_BATCH = 8


class Stabiliser(nn.Module):
    """Shows each frame from a smoothed camera path. Uncovered borders repeat the frame's edge.

    Args:
        smoothing: The deviation, in frames, of the window over which the path is smoothed; three
            times as many frames are held. A steady pan stays. None locks the first frame's view.
        zoom: Enlarges the result, to hide the borders.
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
        for frame, view in self._views(self._steps(iter(frames))):
            _, height, width = frame.shape
            shrink, margin = 1 / self.zoom, (1 - 1 / self.zoom) / 2
            zoom = view.new_tensor(
                [[shrink, 0, margin * (width - 1)], [0, shrink, margin * (height - 1)], [0, 0, 1]]
            )
            offsets = camera_flow((view @ zoom)[None].float(), (height, width))
            yield warp(frame[None].float(), offsets)[0].round().clamp(0, 255).byte()

    def _steps(self, frames: Iterator[Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
        """Each frame, with the camera's motion from the frame before it."""
        last: Tensor | None = None
        while batch := list(islice(frames, _BATCH)):
            _, height, width = batch[0].shape
            size = fitted_size((height, width), WORKING_PIXELS)
            small = resized(stacked(batch), size)
            before = torch.cat([small[:1] if last is None else last, small[:-1]])
            steps = self.camera(checked_flow(self.flow, before, small)).double()
            x, y = width / size[1], height / size[0]
            enlarge = steps.new_tensor([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
            yield from zip(batch, enlarge @ steps @ _inverse(enlarge), strict=True)
            last = small[-1:]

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


def _inverse(matrix: Tensor) -> Tensor:
    return torch.linalg.inv_ex(matrix).inverse
