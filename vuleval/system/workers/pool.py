"""Runs tasks on all cores, or on a cluster."""

import math
import multiprocessing
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from typing import Any, TypeVar

from vuleval.core.errors import VulevalError
from vuleval.system.workers.cluster import Cluster

Result = TypeVar("Result")

# Progress shows only when a stretch ends.
_LONGEST_STRETCH = 8
# loky replaces a worker that has grown by more bytes than this. What a worker remembers of a tree as large as Linux
# takes a gigabyte, and half a minute to learn again.
_WORKER_SETTINGS = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1.4e9"}
_KILLED = (
    "a worker process was killed, perhaps for lack of memory. Finished work is kept: run the command again, "
    "with a lower --jobs if it recurs."
)


def _leave_with(parent: int) -> None:
    # Ctrl-C goes to the whole process group. The parent answers it, and ends its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()


def _loky() -> Any:
    """Unlike multiprocessing, loky neither forks a threaded process nor runs the user's script again."""
    import loky

    # A Dask worker is a daemon, which may not start processes lest they outlive it. Ours leave with their parent.
    multiprocessing.current_process().daemon = False
    # That it replaces a worker is no news to the user.
    warnings.filterwarnings("ignore", "A worker (was restarted|stopped while)", module="loky")
    return loky


def in_own_process(function: Callable[..., Result], *arguments: Any) -> Result:
    """In a process that ends with the call, and so gives back all that it held."""
    loky = _loky()
    pool = loky.ProcessPoolExecutor(1, initializer=_leave_with, initargs=(os.getpid(),))
    try:
        return pool.submit(function, *arguments).result()
    except loky.BrokenProcessPool:
        raise VulevalError("its process crashed, or was killed for lack of memory. Finished work is kept.") from None
    finally:
        pool.shutdown(wait=True, kill_workers=True)


def _stretches(count: int, jobs: int) -> Iterator[range]:
    """Neighbouring tasks share most of their input, which a worker remembers, and so it takes several in a row.

    They get shorter towards the end, so that the workers finish together.
    """
    start = 0
    while start < count:
        size = min(_LONGEST_STRETCH, math.ceil((count - start) / (2 * jobs)))
        yield range(start, start + size)
        start += size


def _each(function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]]) -> list[Result]:
    return [function(*task) for task in tasks]


def run_tasks(
    function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]], jobs: int, cluster: Cluster | None = None
) -> Iterator[tuple[int, Result]]:
    """(index, `function(*task)`) as each finishes. Workers outlive the call, and keep what they have memoised."""
    if cluster:
        yield from cluster.run(function, tasks)
        return
    if jobs <= 1 or len(tasks) <= 1:
        for index, task in enumerate(tasks):
            yield index, function(*task)
        return
    loky = _loky()
    pool = loky.get_reusable_executor(
        jobs, timeout=60, initializer=_leave_with, initargs=(os.getpid(),), env=_WORKER_SETTINGS
    )
    try:
        futures = {pool.submit(_each, function, tasks[at.start : at.stop]): at for at in _stretches(len(tasks), jobs)}
        for future in as_completed(futures):
            yield from zip(futures.pop(future), future.result(), strict=True)
    except BaseException as error:
        pool.shutdown(wait=True, kill_workers=True)
        if isinstance(error, loky.BrokenProcessPool):
            raise VulevalError(_KILLED) from None
        raise
