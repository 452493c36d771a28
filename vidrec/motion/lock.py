"""Holding a shot's view still to a small fraction of a pixel, as magnification needs."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from vidrec.motion.backdrop import within_bars
from vidrec.motion.camera import Camera, StillCamera, camera_flow
from vidrec.motion.flow.base import Flow, checked_flow
from vidrec.motion.flow.lucas_kanade import LucasKanade
from vidrec.motion.registration import SMALLEST_SIDE, KeyFrame, Registered, identities, scaling
from vidrec.ops.compiling import count, fused
from vidrec.ops.resize import fitted_size, resized, stacked
from vidrec.ops.sampling import coordinates, warp
from vidrec.ops.stencils import X, Y, neighbour

State = Literal["still", "steadied", "panning"]

BATCH = 8
_FLOW_PIXELS = 120 * 160
_FOUND, _DOUBTFUL, _LOST = 0.5, 0.25, 0.1  # shares of the key's texture
_QUORUM, _DISSENT = 0.15, 0.03  # shares of a side
_KEY_LIFE = 128  # frames of a still camera: a slower creep is no shake
_REACH, _LEAST_REACH = 0.12, 24  # how far a view may stray: of the shorter side, and in pixels
_PIXELS_TO_A_FLOW_PIXEL = 30  # for the choice of when to compile
_GLIDE = 12  # frames in which a pan catches up with the camera


class Held(NamedTuple):
    frames: Tensor  # uint8 (t, 3, H, W), as they were given
    steady: Tensor  # the same tensor while the camera is still
    state: State


class ViewLock(nn.Module):
    """Shows the frames of a shot from one view, so that only the subject moves.

    Frames pass untouched until the camera moves. From then on each is registered to a key frame
    and resampled, and the border that it leaves uncovered keeps what was last seen there. When the
    camera strays too far, the view follows it as "panning" and locks again where it settles.

    Args:
        camera: Chooses the model, and with ``flow`` finds motion too large for registration.
        least_shake: Pixels. Less motion of the whole picture is the subject's. 0 always steadies.
        patience: Frames for which the camera must stay near one place to end a pan.
    """

    def __init__(
        self,
        camera: Camera,
        flow: Flow | None = None,
        least_shake: float = 0.5,
        patience: int = 30,
    ) -> None:
        super().__init__()
        if least_shake < 0:
            raise ValueError(f"least_shake must not be negative, got {least_shake}")
        self.camera, self.flow = camera, flow or LucasKanade()
        self.least_shake, self.patience = least_shake, patience

    @torch.no_grad()
    def stream(self, frames: Iterable[Tensor], ignore: Tensor | None = None) -> Iterator[Held]:
        """Batches of the ``uint8`` ``(3, H, W)`` frames of one shot, in bounded memory.

        ``ignore``, bool ``(H, W)``, marks a subject that the camera's fit should leave out.
        """
        for area, stretch in within_bars(frames):
            shot: _Shot | None = None
            while batch := list(islice(stretch, BATCH)):
                whole = steady = stacked(batch)
                pictures = whole[..., *area]
                if isinstance(self.camera, StillCamera) or min(pictures.shape[2:]) < SMALLEST_SIDE:
                    yield Held(whole, steady, "still")
                    continue
                shot = shot or _Shot(self, pictures[0], None if ignore is None else ignore[area])
                if (shown := shot.advance(pictures)) is not pictures:
                    steady = (
                        torch.empty_like(whole) if shown.shape == whole.shape else whole.clone()
                    )
                    steady[..., *area] = shown
                yield Held(whole, steady, shot.state)


class _Shot:
    def __init__(self, lock: ViewLock, first: Tensor, ignore: Tensor | None) -> None:
        self.state: State = "still" if lock.least_shake else "steadied"
        self._lock, self._ignore, self._size = lock, ignore, (first.shape[1], first.shape[2])
        self._reach = max(_REACH * min(self._size), _LEAST_REACH)
        self._identity = identities(1, first.device)
        self._view = self._identity  # from the view to the key
        self._last = self._shown = first
        self._start_from(first)
        self._lag, self._panned = self._identity, 0

    def _start_from(self, frame: Tensor) -> None:
        self._key = KeyFrame(frame, getattr(self._lock.camera, "unknowns", 8), self._ignore)
        self._pose, self._age = self._identity, 0  # from the key to the last frame

    def advance(self, pictures: Tensor) -> Tensor:
        if self.state == "still" and self._has_moved(pictures):
            self.state = "steadied"
            self._start_from(self._last)  # so that what has passed leaves no step
        elif self.state == "panning" and self._age >= max(self._lock.patience, _GLIDE):
            self.state, self._view = "steadied", self._identity
            self._start_from(self._last)
        self._age += len(pictures)
        shown = pictures if self.state == "still" else self._follow(pictures)
        self._last, self._shown = pictures[-1], shown[-1]
        return shown

    def _has_moved(self, pictures: Tensor) -> bool:
        """Looks only at the frame that differs most from the key, to spare a still camera."""
        if self._age >= _KEY_LIFE:
            self._start_from(self._last)
        step, least = max(min(self._size) // 40, 1), self._lock.least_shake
        sparse, key = (p[..., 1, ::step, ::step].float() for p in (pictures, self._key.frame))
        farthest = (sparse - key).flatten(1).std(1).argmax()[None]
        if self._key.unmoved(pictures[farthest], least) > _FOUND:
            return False
        probes = pictures[farthest]
        matrices, found = self._register(probes)
        if found < _LOST:  # in a fast pan, the next batch's first frame will be within reach
            self._age, probes = _KEY_LIFE, pictures[:1]
            matrices, found = self._register(probes)
        # The fit may have followed the subject, but only the camera moves the frame's sides.
        moved, stayed = self._key.votes(probes, matrices, least)
        sides_for = (moved > (3 * stayed).clamp(min=_QUORUM)).sum(1)
        sides_against = (stayed > moved.clamp(min=_QUORUM)).sum(1)
        is_contested = (stayed > _DISSENT).sum(1) >= 2  # as behind a face that fills the frame
        is_far = self._distance(matrices) > least * (1 + 3 * is_contested)
        return bool(is_far & (found > _LOST) & (sides_for >= 2) & (sides_for > sides_against))

    def _register(self, pictures: Tensor) -> Registered:
        near = self._key.register(pictures, self._pose.expand(len(pictures), 3, 3))
        if near.found.min() > _DOUBTFUL:
            return near
        size = fitted_size(self._size, _FLOW_PIXELS)
        key, small = resized(self._key.frame[None], size), resized(pictures, size)
        fits = self._lock.camera(checked_flow(self._lock.flow, key.expand_as(small), small))
        shrink = scaling(self._size, size, pictures.device)
        start = torch.linalg.solve_ex(shrink, fits.double() @ shrink).result
        far = self._key.register(pictures, start)
        is_better = far.found > near.found + 0.05
        matrices = far.matrices.where(is_better[:, None, None], near.matrices)
        return Registered(matrices, far.found.where(is_better, near.found))

    def _follow(self, pictures: Tensor) -> Tensor:
        matrices, found = self._register(pictures)
        # A frame that shows nothing of the key, as in a flash, is taken to be where the last was.
        numbers = torch.arange(1, len(found) + 1, device=found.device)
        poses = torch.cat([self._pose, matrices])[(numbers * (found > _LOST)).cummax(0).values]
        views = poses @ self._view
        reach = self._reach / (2 if self.state == "panning" else 1)
        has_strayed = bool(self._distance(views).max() > reach)
        if has_strayed and self.state == "steadied":
            self.state, self._lag, self._panned = "panning", self._pose @ self._view, 0
        self._pose = poses[-1:]
        if has_strayed or found[-1] < _FOUND:
            age, self._view = (0, self._identity) if has_strayed else (self._age, views[-1:])
            self._start_from(pictures[-1])
            self._age = age
        if self.state == "panning":
            if self._panned >= _GLIDE:
                return pictures
            caught_up = ((self._panned + numbers) / _GLIDE).clamp(max=1).double()
            views = self._lag.lerp(self._identity, caught_up[:, None, None])
            self._panned += len(pictures)
        return self._resampled(pictures, views)

    def _resampled(self, pictures: Tensor, views: Tensor) -> Tensor:
        count(pictures[:, 0].numel() // _PIXELS_TO_A_FLOW_PIXEL)
        shown = [self._shown.contiguous()]
        for picture, view in zip(pictures, views.float(), strict=True):
            offsets = camera_flow(view[None], self._size)
            planes = picture[None].to(torch.float32, memory_format=torch.contiguous_format)
            shown.append(_finished(warp(planes, offsets)[0], offsets[0], shown[-1]))
        return torch.stack(shown[1:])

    def _distance(self, matrices: Tensor) -> Tensor:
        """How far they move the frame's corners, on average."""
        bottom, right = (n - 1 for n in self._size)
        corners = matrices.new_tensor([[0, right, 0, right], [0, 0, bottom, bottom], [1, 1, 1, 1]])
        moved = matrices @ corners
        return (moved / moved[:, 2:] - corners).norm(dim=1).mean(1)


@fused
def _finished(bilinear: Tensor, offsets: Tensor, before: Tensor) -> Tensor:
    """Undo the blur that varies with each frame's offset, which would be magnified as flicker.

    That makes it Catmull-Rom interpolation. torch's bicubic misplaces a picture by 0.05 pixels.
    """
    places, is_seen = coordinates(offsets) + offsets, []
    for place, axis in zip(places, (X, Y), strict=True):
        part = place - place.floor()
        bend = neighbour(bilinear, -1, axis) + neighbour(bilinear, 1, axis) - 2 * bilinear
        bilinear = bilinear - part * (1 - part) / 2 * bend
        is_seen.append((place > -0.25) & (place < bilinear.shape[axis] - 0.75))
    return bilinear.round().clamp(0, 255).byte().where(is_seen[0] & is_seen[1], before)
