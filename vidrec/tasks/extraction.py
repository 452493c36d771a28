"""Running networks over many files: decoding in threads, batches that span files."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from vidrec import parts
from vidrec.data.cuts import CutFinder
from vidrec.data.prefetch import prefetch
from vidrec.data.scan import Sampling, Scan
from vidrec.errors import BadFileError
from vidrec.features.backbone import Network
from vidrec.io.cache import Cache
from vidrec.io.decoder import VideoFile
from vidrec.io.files import stamp, usable_cores
from vidrec.io.pictures import PictureFiles
from vidrec.io.progress import progress
from vidrec.io.scale import Scaler
from vidrec.io.thumbnails import Thumbnails
from vidrec.motion import ShotDetector
from vidrec.ops.precision import lowered, mixed
from vidrec.regions import Timeline

_BATCH_PIXELS = {"cpu": 8 * 224 * 224, "cuda": 64 * 224 * 224}
_LARGEST_BATCH = 256


@dataclass
class Extraction:
    """What was computed on the sampled frames of one file."""

    path: Path
    rows: Tensor  # (T, ...), on the CPU
    numbers: Tensor  # (T,) the frames that were sampled
    timeline: Timeline
    thumbnails: Thumbnails | None = None


def extract(
    paths: Sequence[Path],
    networks: Sequence[Network],
    sampling: Sampling,
    dtype: torch.dtype,
    reduce: Callable[[list[Tensor]], Tensor],
    thumbnails: bool = False,
    mean: bool = False,
) -> Iterator[Extraction | BadFileError]:
    """For each path in order, ``reduce`` of the networks' vectors, or why the file is bad.

    Each file is decoded once, whatever the number of networks, and only the reduced rows are kept.
    With ``mean``, not even those are: each file has one row, their mean.
    """
    device = networks[0].mean.device
    inputs = [network.preprocessing for network in networks]
    shapes = [(p.clip_length or 1, 3, *p.size) for p in inputs]
    pixels = max(math.prod(shape) // 3 for shape in shapes)
    size = min(max(_BATCH_PIXELS[device.type] // pixels, 1), _LARGEST_BATCH)
    pin = device.type == "cuda"
    # Every batch has this one shape, so a frame's result does not depend on its neighbours.
    batch = [
        torch.zeros(size, *shape, dtype=torch.uint8, device="cpu", pin_memory=pin)
        for shape in shapes
    ]
    files_at_once = min(len(paths), usable_cores() // 2, 8) if pin else 1
    decoder_threads = 2 if files_at_once > 1 else 0

    def events(path: Path) -> Iterator[list[Tensor] | Extraction | BadFileError]:
        try:
            scan = Scan(path, inputs, sampling, decoder_threads)
            pictures = Thumbnails(scan.source.size) if thumbnails else None
            for clips in scan:
                if pictures is not None:
                    pictures.add(clips[0][len(clips[0]) // 2])
                yield clips
            numbers, nothing = torch.from_numpy(scan.numbers), batch[0][:0]
            yield Extraction(path, nothing, numbers, scan.timeline, pictures)
        except BadFileError as error:
            yield BadFileError(path, error.reason)

    rows = _Means() if mean else _Rows()
    waiting: deque[tuple[int, Extraction | BadFileError]] = deque()
    filled = in_file = 0

    def run() -> None:
        with torch.no_grad():
            with mixed(dtype, device):
                moved = (clips.to(device, non_blocking=True) for clips in batch)
                vectors = [network(clips) for network, clips in zip(networks, moved, strict=True)]
            rows.extend(reduce(vectors)[:filled].cpu())

    def finished() -> Iterator[Extraction | BadFileError]:
        while waiting and waiting[0][0] <= len(rows):
            count, result = waiting.popleft()
            taken = rows.take(count)
            if isinstance(result, Extraction):
                result.rows = taken
            bar.update()
            yield result
        rows.settle()

    with ExitStack() as stack:
        for network in networks:
            stack.enter_context(lowered(network, dtype))
        bar = stack.enter_context(progress(None, " + ".join(n.name for n in networks), len(paths)))
        stream = prefetch(map(events, paths), max(files_at_once, 1), 2 * size)
        for event in stack.enter_context(closing(stream)):
            if isinstance(event, list):
                for clips, clip in zip(batch, event, strict=True):
                    clips[filled] = clip
                filled, in_file = filled + 1, in_file + 1
                if filled == size:
                    run()
                    filled = 0
                    bar.set_postfix_str(f"{in_file / sampling.rate:.0f} s into the file", False)
                    bar.update(0)
            else:
                waiting.append((in_file, event))
                in_file = 0
            yield from finished()
        if filled:
            run()
        yield from finished()


class _Rows:
    """A queue of rows in one growing block: many small, lasting tensors would fragment the heap."""

    def __init__(self) -> None:
        self._block, self._start, self._end = torch.empty(0, device="cpu"), 0, 0

    def __len__(self) -> int:
        return self._end - self._start

    def extend(self, rows: Tensor) -> None:
        if self._end + len(rows) > len(self._block):
            kept = self._take(self._end - self._start)
            self._block = rows.new_empty(2 * (len(kept) + len(rows)), *rows.shape[1:])
            self._start = self._end = 0
            if len(kept):
                self.extend(kept)
        self._block[self._end : self._end + len(rows)] = rows
        self._end += len(rows)

    def take(self, count: int) -> Tensor:
        return self._take(count)

    def settle(self) -> None:
        """All rows in the queue are of one file, which has more to come."""

    def _take(self, count: int) -> Tensor:
        self._start += count
        return self._block[self._start - count : self._start].clone()


class _Means(_Rows):
    """Gives the mean of the rows that are taken, and adds them up while it waits for the rest."""

    _total: Tensor | float = 0.0
    _added = 0

    def __len__(self) -> int:
        return self._added + super().__len__()

    def take(self, count: int) -> Tensor:
        self._add(count - self._added)
        mean = torch.as_tensor(self._total / max(count, 1)).to(self._block.dtype)
        self._total, self._added = 0.0, 0
        return mean

    def settle(self) -> None:
        self._add(super().__len__())

    def _add(self, count: int) -> None:
        if count:
            self._total = self._total + self._take(count).sum(0, True, dtype=torch.float64)
            self._added += count


class Reduction(NamedTuple):
    """What to keep of a file's vectors."""

    key: str  # tells it from any other in the cache
    of_frames: Callable[[Tensor], Tensor] = lambda vectors: vectors
    mean: bool = False


EACH_FRAME, MEAN = Reduction("each frame"), Reduction("mean", mean=True)


class CachedVectors:
    """One network's vectors for any files, computed only where the cache lacks them."""

    def __init__(
        self,
        network: Network,
        sampling: Sampling,
        dtype: torch.dtype,
        cache: Cache,
        keep: Reduction = EACH_FRAME,
    ) -> None:
        code = [
            parts.source_digest(c)
            for c in (Extraction, Scan, CutFinder, Scaler, ShotDetector, VideoFile, PictureFiles)
        ]
        device = network.mean.device.type
        self._recipe = [network.digest(), asdict(sampling), str(dtype), device, code, keep.key]
        self._how, self._cache, self._keep = ([network], sampling, dtype), cache, keep

    def __call__(self, paths: Sequence[Path]) -> Iterator[Extraction | BadFileError]:
        """Results do not come in the order of ``paths``."""
        missing, keep = {}, self._keep
        for path in paths:
            key = [stamp(path), self._recipe]
            if (stored := self._cache.get("features", key)) is None:
                missing[path] = key
            else:
                rows, numbers, timeline = stored
                yield Extraction(path, rows, numbers, Timeline(*timeline))
        if not missing:
            return
        for result in extract(
            list(missing), *self._how, lambda vectors: keep.of_frames(vectors[0]), mean=keep.mean
        ):
            if isinstance(result, Extraction):
                stored = result.rows, result.numbers, tuple(result.timeline)
                self._cache.put("features", missing[result.path], stored)
            yield result
