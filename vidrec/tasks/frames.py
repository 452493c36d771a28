"""Getting a video's frames to a method: decoded ahead, on the device, a shot at a time."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice, pairwise
from os import PathLike
from typing import TypeVar

import torch
from torch import Tensor

from vidrec.data.cuts import find_cuts
from vidrec.data.prefetch import prefetch
from vidrec.errors import BadFileError
from vidrec.io.reader import VideoReader

Result = TypeVar("Result")
Video = str | PathLike[str] | VideoReader
_AHEAD = 16  # frames


def reader_of(video: Video) -> VideoReader:
    return video if isinstance(video, VideoReader) else VideoReader(video)


def read_ahead(frames: Iterable[Tensor], device: torch.device) -> Generator[Tensor, None, None]:
    with closing(prefetch([iter(frames)], 1, _AHEAD)) as ahead:
        for frame in ahead:
            yield frame.to(device)


def shots_of(reader: VideoReader) -> list[range]:
    """The frame numbers of each shot."""
    cuts = find_cuts(reader.path) if len(reader) > 1 else []
    return [range(*ends) for ends in pairwise([0, *cuts, len(reader)])]


def shot_by_shot(
    method: Callable[[Iterator[Tensor]], Iterable[Result]],
    reader: VideoReader,
    shots: Sequence[range] | None,
    device: torch.device,
) -> Iterator[Result]:
    """The method's results, from one call for each shot. ``shots`` must cover the video."""
    shots = shots_of(reader) if shots is None else shots
    if [0, *(shot.stop for shot in shots)] != [*(shot.start for shot in shots), len(reader)]:
        raise ValueError(f"shots must follow one another from 0 to {len(reader)}, got {shots}")
    with closing(read_ahead(reader, device)) as frames:
        for shot in shots:
            yield from method(islice(frames, len(shot)))


def recorded_edges(reader: VideoReader, fps: float | None) -> Tensor:
    """When each frame was recorded and the last one ended, if that was at ``fps`` a second."""
    return reader.edges * (reader.fps / fps) if fps else reader.edges


def check_region(region: Sequence[int], reader: VideoReader) -> None:
    (x1, y1, x2, y2), width, height = region, reader.width, reader.height
    if not (0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height):
        reason = f"model.region=[{x1},{y1},{x2},{y2}] is no box within its {width}×{height} frames"
        raise BadFileError(reader.path, reason)
