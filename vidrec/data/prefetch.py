"""Running generators ahead of their consumer, in threads."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from itertools import islice
from queue import Queue
from threading import Event, Thread
from typing import Any, TypeVar

Item = TypeVar("Item")
_END = object()


def prefetch(
    streams: Iterable[Iterator[Item]], threads: int, depth: int
) -> Generator[Item, None, None]:
    """The items of all streams in order. ``threads`` streams run at once, ``depth`` items ahead."""
    stop = Event()

    def fill(stream: Iterator[Item], queue: Queue[Any]) -> None:
        try:
            for item in stream:
                queue.put(item)
                if stop.is_set():
                    break
            queue.put(_END)
        except BaseException as error:
            queue.put(_Raised(error))

    def start(stream: Iterator[Item]) -> tuple[Thread, Queue[Any]]:
        queue: Queue[Any] = Queue(max(depth, 2))
        thread = Thread(target=fill, args=(stream, queue), daemon=True)
        thread.start()
        return thread, queue

    waiting = map(start, streams)
    running = deque(islice(waiting, threads))
    try:
        while running:
            while (item := running[0][1].get()) is not _END:
                if isinstance(item, _Raised):
                    raise item.error
                yield item
            running.popleft()
            running.extend(islice(waiting, 1))
    finally:
        stop.set()
        for thread, queue in running:
            while not queue.empty():  # room for its last item and its end
                queue.get()
            thread.join()


class _Raised:
    def __init__(self, error: BaseException) -> None:
        self.error = error
