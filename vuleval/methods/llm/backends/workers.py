"""A bounded number of requests in flight."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# How long Ctrl-C waits for replies that are on their way.
_GRACE_S = 2.0


def in_threads(
    work: Callable[[Item], Result | None], items: Sequence[Item], threads: int, stop: threading.Event
) -> Generator[tuple[Item, Result], None, None]:
    """Each item with its result, as they end. `work` gives None for an item that it left because of `stop`.

    An error sets `stop`, and is raised once the items under way have ended. The threads are daemons, unlike those of
    concurrent.futures, so that Ctrl-C need not wait for a slow server.
    """
    left = deque(items)
    done: queue.SimpleQueue[tuple[Item, Result] | None] = queue.SimpleQueue()
    errors: list[Exception] = []

    def loop() -> None:
        try:
            while not stop.is_set():
                try:
                    item = left.popleft()
                except IndexError:
                    break
                if (result := work(item)) is not None:
                    done.put((item, result))
        except Exception as error:
            errors.append(error)
            stop.set()
        finally:
            done.put(None)

    workers = [threading.Thread(target=loop, daemon=True) for _ in range(min(threads, len(items)))]
    try:
        for worker in workers:
            worker.start()
        for _ in workers:
            yield from iter(done.get, None)
    finally:
        stop.set()
        deadline = time.monotonic() + _GRACE_S
        for worker in filter(threading.Thread.is_alive, workers):
            worker.join(max(0, deadline - time.monotonic()))
    if errors:
        raise errors[0]
