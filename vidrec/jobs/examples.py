"""The frames that a localiser learns from, read when they are asked for."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import groupby
from typing import Any, NamedTuple

from torch import Tensor

from vidrec.data.scan import Sampling
from vidrec.errors import BadFileError
from vidrec.io.progress import progress
from vidrec.io.reader import VideoReader
from vidrec.jobs.annotated import Annotated, evenly
from vidrec.jobs.inputs import Inputs
from vidrec.localize import Example
from vidrec.metrics import best_overlaps
from vidrec.tasks.localize import Describer
from vidrec.tasks.proposals import Frames, Proposer, Searched

_AHEAD = 2  # frames


class Chosen(NamedTuple):
    file: Annotated
    number: int


def choose_frames(file: Annotated, sampling: Sampling, most: int) -> list[int]:
    """Up to ``most`` frames with boxes, and then others in which a label is known to be absent.

    Every label gets a frame, even beyond ``most``.
    """
    sampled, (truth, known) = file.sampled(sampling), file.annotation
    clear, boxed = truth[~truth.difficult], set[int]()
    tracks = [clear.frames[clear.labels == label].unique() for label in clear.labels.unique()]
    # The rarest label first, so that the room which it leaves goes to the others.
    for place, track in enumerate(sorted(map(Tensor.tolist, tracks), key=len)):
        frames = _apart(track, len(sampled) / file.item.length, sampling.least)
        share = max((most - len(boxed)) // (len(tracks) - place), boxed.isdisjoint(track))
        boxed.update(evenly([number for number in frames if number not in boxed], share))
    plain = known.sum(1).index_fill(0, clear.frames, 0)  # of how many labels each is a negative
    others = sorted({*sampled, *file.sample.empty_frames})
    best = max(int(plain[others].max()), 1)
    others = [number for number in others if plain[number] == best]
    room = min(most - len(boxed), max(len(boxed), sampling.least))
    return sorted([*boxed, *evenly(others, room)])


def _apart(frames: list[int], rate: float, least: int) -> list[int]:
    """Neighbours teach the same, so one of each sample's stretch, and more only up to ``least``."""
    stretches = (list(each) for _, each in groupby(frames, lambda number: int(number * rate)))
    middles = {each[len(each) // 2] for each in stretches}
    others = [number for number in frames if number not in middles]
    return sorted([*middles, *evenly(others, least - len(middles))])


def find_proposals(
    chosen: Sequence[tuple[Annotated, list[int]]], proposer: Proposer, inputs: Inputs
) -> list[tuple[int, float]]:
    """Fill the cache on every core, which also shows damaged files before training starts.

    Returns each true box's label, and its best overlap with a proposal.
    """

    def request(file: Annotated, numbers: list[int]) -> Frames:
        return Frames(VideoReader(file.item.path), numbers)

    mine, bad = inputs.ranks.share(chosen), []
    overlaps: list[tuple[int, float]] = []
    requests = (partial(request, *entry) for entry in mine)
    with proposer.feed(requests, inputs.cache, inputs.ranks.count) as feed:
        for file, _ in progress(mine, "Proposals", len(mine)):
            try:
                for frame in feed.take()[1]:
                    truth = file.annotation.truth
                    true = truth[(truth.frames == frame.number) & ~truth.difficult]
                    best = best_overlaps((frame.proposals * frame.scale).cpu(), true.boxes)
                    overlaps += zip(true.labels.tolist(), best.tolist(), strict=True)
            except BadFileError as error:
                bad.append(BadFileError(file.item.path, error.reason))
    inputs.reject(inputs.ranks.gather(bad))
    return inputs.ranks.gather(overlaps)


class Examples(Sequence[Example]):
    """While one is in use, ``pool`` reads those that this process should want next."""

    def __init__(
        self,
        chosen: Sequence[Chosen],
        proposer: Proposer,
        describe: Describer,
        inputs: Inputs,
        pool: ThreadPoolExecutor,
    ) -> None:
        self._chosen, self._proposer, self._describe = chosen, proposer, describe
        self._inputs, self._pool = inputs, pool
        self._reader = lru_cache(2)(VideoReader)
        self._ahead: dict[int, Future[Searched]] = {}

    def __len__(self) -> int:
        return len(self._chosen)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            chosen = self._chosen[place]
            return Examples(chosen, self._proposer, self._describe, self._inputs, self._pool)
        place = range(len(self))[place]
        soon = range(place, len(self), self._inputs.ranks.count)[: _AHEAD + 1]
        for passed in self._ahead.keys() - soon:
            self._ahead.pop(passed).cancel()
        for coming in soon:
            if coming not in self._ahead:
                self._ahead[coming] = self._pool.submit(self._read, *self._chosen[coming])
        return self._example(self._chosen[place].file, self._ahead.pop(place).result())

    def _read(self, file: Annotated, number: int) -> Searched:
        return self._proposer.frame(self._reader(file.item.path), number, self._inputs.cache)

    def _example(self, file: Annotated, frame: Searched) -> Example:
        (truth, known), device = file.annotation, frame.picture.device
        true = truth[truth.frames == frame.number].to(device)
        _, height, width = frame.picture.shape
        return Example(
            self._describe(frame.picture),
            (height, width),
            frame.proposals,
            true.boxes / frame.scale,
            true.labels,
            true.difficult,
            ~known[frame.number].to(device),
        )
