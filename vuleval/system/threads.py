"""Waits for outside programs on several threads."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from typing import TypeVar

from vuleval.system import process

Task = TypeVar("Task")
Result = TypeVar("Result")


def in_threads(
    work: Callable[[Task, threading.Event], Iterable[Result]], tasks: Iterable[Task], jobs: int
) -> Iterator[Result]:
    """Each task's results as it ends. Leaving early sets the event that `work` is given, and ends its programs."""
    stop = threading.Event()
    with ThreadPoolExecutor(max(1, jobs)) as pool:
        futures = []
        try:
            for task in tasks:
                futures.append(pool.submit(work, task, stop))
            for future in as_completed(futures):
                yield from future.result()
        finally:
            stop.set()
            # A thread may have been about to start a program, so ending them once is not enough.
            while running := [future for future in futures if not (future.cancel() or future.done())]:
                process.end_all()
                wait(running, timeout=0.1)
