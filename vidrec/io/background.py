"""Writing in a thread, behind the work that makes the results."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any


@contextmanager
def in_background(depth: int = 16) -> Iterator[Callable[..., None]]:
    """Gives ``later(function, *arguments)``. Calls run in order, at most ``depth`` behind.

    All have ended when the block has, and an error in one is raised in the caller.
    """
    waiting: deque[Future[Any]] = deque()
    pool = ThreadPoolExecutor(1)

    def later(function: Callable[..., Any], *arguments: Any) -> None:
        if len(waiting) == depth:
            waiting.popleft().result()
        waiting.append(pool.submit(function, *arguments))

    try:
        yield later
        for call in waiting:
            call.result()
    finally:
        pool.shutdown(cancel_futures=True)
