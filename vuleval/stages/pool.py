"""Runs tasks on all cores."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from typing import Any, TypeVar

from vuleval.core.errors import VulevalError
from vuleval.store.arrow import skip_pandas_probe

Result = TypeVar("Result")


def _start_worker(parent: int) -> None:
    # Ctrl-C goes to the whole process group. The parent answers it, and ends its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()
    skip_pandas_probe()


def run_tasks(
    function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]], jobs: int
) -> Iterator[tuple[int, Result]]:
    """(index, `function(*task)`) as each finishes. Workers outlive the call, and keep what they have memoised."""
    if jobs <= 1 or len(tasks) <= 1:
        for index, task in enumerate(tasks):
            yield index, function(*task)
        return
    # Unlike multiprocessing, loky neither forks a threaded process nor runs the user's script again.
    import loky

    pool = loky.get_reusable_executor(jobs, timeout=60, initializer=_start_worker, initargs=(os.getpid(),))
    try:
        futures = {pool.submit(function, *task): index for index, task in enumerate(tasks)}
        for future in as_completed(futures):
            yield futures.pop(future), future.result()
    except loky.BrokenProcessPool:
        raise VulevalError(
            "a worker process was killed, perhaps for lack of memory. Finished work is kept: run the command again, "
            "with a lower --jobs if it recurs."
        ) from None
    except BaseException:
        pool.shutdown(wait=True, kill_workers=True)
        raise
