"""A video with one band of its changes magnified, view by view, from one pass of decoding."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import groupby, islice
from operator import itemgetter
from typing import Any, NamedTuple

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from vidrec.errors import InputError
from vidrec.eulerian.bands import check_band
from vidrec.eulerian.magnifier import Magnifier
from vidrec.io.reader import VideoReader
from vidrec.motion import ShotDetector
from vidrec.motion.lock import BATCH, Held, ViewLock
from vidrec.tasks.frames import Video, read_ahead, reader_of, recorded_edges

_SAMPLED_ROWS = 36  # of a frame, to find cuts
_SETTLING = 0.7  # seconds in one place that end a pan


class Magnified(NamedTuple):
    frame: Tensor  # uint8 (3, H, W), as it was read
    steady: Tensor
    result: Tensor  # `steady` itself in a pan, or in a last view too short for the band


class MagnifyTask(LightningModule):
    """Steadies a video where its camera moves, and magnifies each view on its own.

    A view ends at a cut or a pan. ``fps`` is the rate at which slow motion was recorded.
    """

    def __init__(self, camera: Any, least_shake: float = 0.5, fps: float | None = None) -> None:
        super().__init__()
        self.camera, self.least_shake, self.fps = camera, least_shake, fps
        self.eval()

    def times(self, reader: VideoReader) -> Tensor:
        """When each frame was recorded, in seconds."""
        return recorded_edges(reader, self.fps)[:-1]

    def views(self, video: Video, mask: Tensor | None = None) -> Iterator[tuple[int, Held]]:
        """Batches of steady frames, each with the number of its view."""
        reader, view = reader_of(video), 0
        patience = round(_SETTLING * (self.fps or reader.fps))
        lock = ViewLock(self.camera, least_shake=self.least_shake, patience=patience)
        subject = None if mask is None else mask.to(self.device) > 0
        with closing(read_ahead(reader, self.device)) as frames:
            for _, shot in groupby(_with_shots(frames), itemgetter(0)):
                batches = lock.stream(map(itemgetter(1), shot), subject)
                for _, stretch in groupby(batches, lambda held: held.state == "panning"):
                    yield from ((view, held) for held in stretch)
                    view += 1

    @torch.no_grad()
    def stream(
        self,
        video: Video,
        magnifier: Magnifier,
        mask: Tensor | None = None,
        watch: Callable[[int, Held], None] = lambda view, held: None,
    ) -> Iterator[Magnified]:
        """Every frame beside its result. ``watch`` sees what `views` gives, on its way."""
        reader = reader_of(video)
        times, waiting = self.times(reader), deque[Magnified]()
        check_band(magnifier.filter.low, magnifier.filter.high, times)
        mask = None if mask is None else mask.to(self.device, torch.float32)

        def noted(batches: Iterable[tuple[int, Held]]) -> Iterator[Tensor]:
            for view, held in batches:
                watch(view, held)
                waiting.extend(map(Magnified, held.frames, held.steady, held.steady))
                yield held.steady

        views = groupby(
            self.views(reader, mask), lambda pair: (pair[0], pair[1].state == "panning")
        )
        for (_, is_pan), batches in views:
            chunks, length = noted(batches), 0
            if not is_pan and _can_hold(magnifier, times):
                chunks = _restarted(magnifier, chunks, times, mask)
            for chunk in chunks:
                yield from (waiting.popleft()._replace(result=result) for result in chunk)
                length += len(chunk)
            times = times[length:]


def _can_hold(magnifier: Magnifier, times: Tensor) -> bool:
    try:
        check_band(magnifier.filter.low, magnifier.filter.high, times)
    except InputError:
        return False
    return True


def _restarted(
    magnifier: Magnifier, chunks: Iterator[Tensor], times: Tensor, mask: Tensor | None
) -> Iterator[Tensor]:
    """Magnify a view whose end is not known ahead: a filter that looks past it sees it frozen."""
    given = taken = 0
    has_ended = False

    def padded() -> Iterator[Tensor]:
        nonlocal given, has_ended
        for chunk in chunks:
            given += len(chunk)
            yield chunk
        has_ended = True
        for start in range(given, len(times), BATCH):
            yield chunk[-1:].expand(min(BATCH, len(times) - start), -1, -1, -1)

    for result in magnifier.stream(padded(), times, mask):
        yield result[: given - taken]
        taken += len(result)
        if has_ended and taken >= given:
            return


def _with_shots(frames: Iterator[Tensor]) -> Iterator[tuple[int, Tensor]]:
    """Each frame with the number of its shot, judged from a batch or two on either side."""
    samples: deque[Tensor] = deque(maxlen=4 * BATCH)
    batch: list[Tensor] = []
    shot = 0
    while (ahead := list(islice(frames, BATCH))) or batch:
        for frame in ahead:
            step = max(min(frame.shape[1:]) // _SAMPLED_ROWS, 1)
            samples.append(frame[:, ::step, ::step].clone())
        detector = ShotDetector()
        detector.update(torch.stack(list(samples)))
        cuts = detector.cuts().tolist()
        for place, frame in enumerate(batch, len(samples) - len(ahead) - len(batch)):
            shot += place in cuts
            yield shot, frame
        batch = ahead
