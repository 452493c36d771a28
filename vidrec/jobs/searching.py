"""Work on one file after another, while the proposals of the next are being found."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from vidrec.io.cache import Cache
from vidrec.jobs.each import Item, Outcome, Step, Work
from vidrec.jobs.run import Run
from vidrec.tasks.proposals import Asked, Feed, Proposer, Searched

_FRAMES_A_SAMPLE = 12  # about; it serves only to tell a small job from a large one


def searching(
    proposer: Proposer,
    request: Callable[[Item], Asked],
    function: Callable[[Step, Asked, Iterator[Searched]], Outcome],
    cache: Cache | None,
    run: Run,
    prepare: Callable[[Sequence[Item]], None] = lambda items: None,
) -> Work:
    """``function`` must read its frames to their end. ``prepare`` sees this process's items."""
    feed: Feed[Asked]

    @contextmanager
    def around(items: Sequence[Item]) -> Iterator[None]:
        nonlocal feed
        prepare(items)
        requests = (partial(request, item) for item in items)
        with proposer.feed(requests, cache, run.ranks.count) as feed:
            yield

    def work(step: Step) -> Outcome:
        asked, frames = feed.take()
        return function(step, asked, _counted(frames, step))

    return Work(work, pixels=proposer.pixels, stride=_FRAMES_A_SAMPLE, around=around)


def _counted(frames: Iterator[Searched], step: Step) -> Iterator[Searched]:
    done = 0
    for frame in frames:
        yield frame
        step.advance(frame.number - done)
        done = frame.number
