"""Waits for outside programs or for a server's replies, several at a time."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

from vuleval.system import process

Task = TypeVar("Task")
Result = TypeVar("Result")

# How long Ctrl-C waits for replies that are on their way.
_GRACE_S = 2.0
# A thread may have been about to start a program, so ending them once is not enough.
_END_EVERY_S = 0.1


def in_threads(
    work: Callable[[Task, threading.Event], Iterable[Result]],
    tasks: Iterable[Task],
    jobs: int,
    stop: threading.Event | None = None,
) -> Generator[Result, None, None]:
    """Each task's results as it ends. An error or leaving early sets `stop`, which `work` is given, and ends programs.

    An error is raised once the other tasks under way have ended. The threads are daemons, unlike those of
    concurrent.futures, so that Ctrl-C need not wait for a slow server.
    """
    left, stop = deque(tasks), stop or threading.Event()
    done: queue.SimpleQueue[list[Result] | None] = queue.SimpleQueue()
    errors: list[BaseException] = []

    def loop() -> None:
        try:
            while not stop.is_set():
                try:
                    task = left.popleft()
                except IndexError:
                    break
                done.put(list(work(task, stop)))
        except BaseException as error:
            errors.append(error)
            stop.set()
        finally:
            done.put(None)

    threads = [threading.Thread(target=loop, daemon=True) for _ in range(min(max(1, jobs), len(left)))]
    try:
        for thread in threads:
            thread.start()
        running = len(threads)
        while running:
            if errors:
                process.end_all()
            try:
                results = done.get(timeout=_END_EVERY_S)
            except queue.Empty:
                continue
            if results is None:
                running -= 1
            else:
                yield from results
    except BaseException:
        stop.set()
        deadline = time.monotonic() + _GRACE_S
        for thread in threads:
            while thread.is_alive() and time.monotonic() < deadline:
                process.end_all()
                thread.join(_END_EVERY_S)
        raise
    if errors:
        raise errors[0]
