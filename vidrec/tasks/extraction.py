"""Running networks over many files: decoding in threads, batches that span files."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from pathlib import Path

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
) -> Iterator[Extraction | BadFileError]:
    """For each path in order, ``reduce`` of the networks' vectors, or why the file is bad.

    Each file is decoded once, whatever the number of networks, and only the reduced rows are kept.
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

    rows = _Rows()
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
            kept = self.take(len(self))
            self._block = rows.new_empty(2 * (len(kept) + len(rows)), *rows.shape[1:])
            self._start = self._end = 0
            if len(kept):
                self.extend(kept)
        self._block[self._end : self._end + len(rows)] = rows
        self._end += len(rows)

    def take(self, count: int) -> Tensor:
        self._start += count
        return self._block[self._start - count : self._start].clone()


def cached_vectors(
    paths: Sequence[Path], network: Network, sampling: Sampling, dtype: torch.dtype, cache: Cache
) -> Iterator[Extraction | BadFileError]:
    """One network's vectors for each path, computed only where the cache lacks them.

    Results do not come in the order of ``paths``.
    """
    code = [
        parts.source_digest(c)
        for c in (Extraction, Scan, CutFinder, Scaler, ShotDetector, VideoFile, PictureFiles)
    ]
    recipe = [network.digest(), asdict(sampling), str(dtype), network.mean.device.type, code]
    missing = {}
    for path in paths:
        key = [stamp(path), recipe]
        if (stored := cache.get("features", key)) is None:
            missing[path] = key
        else:
            rows, numbers, timeline = stored
            yield Extraction(path, rows, numbers, Timeline(*timeline))
    if not missing:
        return
    for result in extract(list(missing), [network], sampling, dtype, lambda vectors: vectors[0]):
        if isinstance(result, Extraction):
            stored = result.rows, result.numbers, tuple(result.timeline)
            cache.put("features", missing[result.path], stored)
        yield result
