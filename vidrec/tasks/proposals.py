"""Proposals for chosen frames of many files: cached, and found in threads ahead of their use."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from vidrec import parts
from vidrec.data.prefetch import prefetch
from vidrec.data.scan import Sampling
from vidrec.errors import BadFileError
from vidrec.io.cache import Cache
from vidrec.io.files import usable_cores
from vidrec.io.reader import VideoReader, frames_at
from vidrec.ops.resize import fitted_size

_MOST_THREADS = 8


class Request(Protocol):
    """Which frames of a file to search."""

    @property
    def reader(self) -> VideoReader: ...
    @property
    def numbers(self) -> Sequence[int]: ...


Asked = TypeVar("Asked", bound=Request)


class Frames(NamedTuple):
    """The plain `Request`."""

    reader: VideoReader
    numbers: Sequence[int]


class Searched(NamedTuple):
    """A frame at the working size, on the device."""

    number: int
    picture: Tensor  # uint8 (3, H, W)
    proposals: Tensor  # (N, 4), best first
    scale: Tensor  # (4,) takes boxes from here to the source's pixels


class Feed(Generic[Asked]):
    """Gives one file after another, in the order in which they were requested."""

    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events

    def take(self) -> tuple[Asked, Iterator[Searched]]:
        """The frames must be read to their end. Both steps raise what is wrong with the file."""
        return self._next(), (future.result() for future in iter(self._next, None))

    def _next(self) -> Any:
        event = next(self._events)
        if isinstance(event, BadFileError):
            raise event
        return event


class Proposer(LightningModule):
    """A ``proposals`` part, on frames that are scaled down to about ``pixels``."""

    def __init__(self, spec: parts.Spec, pixels: int) -> None:
        super().__init__()
        self.spec, self.pixels = dict(spec), pixels
        self.search = parts.build("proposals", spec)
        self._recipe = [self.spec, parts.source_digest(type(self.search))]
        self.eval()

    def scale(self, height: int, width: int) -> Tensor:
        """``(4,)``: what takes boxes from the working size to a frame of this one."""
        down, across = fitted_size((height, width), self.pixels)
        return torch.tensor([width / across, height / down] * 2, device=self.device)

    def frame(self, reader: VideoReader, number: int, cache: Cache | None = None) -> Searched:
        return self._search(reader, number, self._scaled(reader)[number], cache)

    @contextmanager
    def feed(
        self,
        requests: Iterable[Callable[[], Asked]],
        cache: Cache | None = None,
        processes: int = 1,
    ) -> Iterator[Feed[Asked]]:
        """Each request is made in a thread, shortly before its file's turn."""

        def events(request: Callable[[], Asked]) -> Iterator[Any]:
            try:
                asked = request()
                yield asked
                pictures = self._scaled(asked.reader).stream(asked.numbers) if asked.numbers else ()
                for number, picture in zip(asked.numbers, pictures, strict=True):
                    yield pool.submit(self._search, asked.reader, number, picture, cache)
                yield None
            except BadFileError as error:
                yield BadFileError(error.path, error.reason)

        threads = min(max(usable_cores() // processes, 1), _MOST_THREADS)
        pool = ThreadPoolExecutor(threads)
        try:
            with closing(prefetch(map(events, requests), threads + 1, threads + 2)) as stream:
                yield Feed(stream)
        finally:
            pool.shutdown(cancel_futures=True)

    def _scaled(self, reader: VideoReader) -> VideoReader:
        return reader.scaled(fitted_size((reader.height, reader.width), self.pixels))

    @torch.no_grad()
    def _search(
        self, reader: VideoReader, number: int, picture: Tensor, cache: Cache | None
    ) -> Searched:
        moved = picture.to(self.device)
        (boxes,) = cached(cache, "proposals", self._recipe, picture, lambda: [self.search(moved)])
        scale = self.scale(reader.height, reader.width)
        return Searched(number, moved, boxes.to(scale), scale)


def cached(
    cache: Cache | None,
    kind: str,
    recipe: object,
    picture: Tensor,
    compute: Callable[[], Sequence[Tensor]],
) -> Sequence[Tensor]:
    """What ``recipe`` makes of a picture. The key is its pixels, whatever file they come from."""
    if cache is None:
        return compute()
    pixels = hashlib.sha256(picture.permute(1, 2, 0).cpu().contiguous().numpy().data).hexdigest()
    key = [pixels, list(picture.shape), recipe]
    if (result := cache.get(kind, key)) is None:
        result = compute()
        cache.put(kind, key, [tensor.to("cpu", copy=True) for tensor in result])
    return result


def sampled_frames(times: Tensor, duration: float, sampling: Sampling) -> list[int]:
    """Their numbers, rising, and each once."""
    return np.unique(frames_at(times.numpy(), sampling.moments(len(times), duration))).tolist()
