"""Workers that are copies of this process, and so start at once with everything imported.

Each takes a run of neighbouring tasks. Those share most of their input, which the worker remembers.
"""

import multiprocessing
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, cast

_PATIENCE_S = 1
# Empty except in a worker.
_lifetime: list[ExitStack] = []


class KilledError(Exception):
    """A worker ended without an answer."""


def can_fork() -> bool:
    """A lock that another thread holds would stay locked in the copy. macOS' own libraries start threads."""
    return sys.platform == "linux" and threading.active_count() == 1 and not multiprocessing.current_process().daemon


def worker_lifetime() -> ExitStack | None:
    """In a forked worker, holds what it keeps open from task to task."""
    return _lifetime[-1] if _lifetime else None


def _serve(line: Connection, start: Callable[[], None]) -> None:
    # The parent's handler came along, and would end this process with a traceback.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    start()
    with ExitStack() as stack, suppress(EOFError, ConnectionError):
        _lifetime.append(stack)
        while order := line.recv():
            function, task = order
            try:
                answer: tuple[Any, Exception | None] = function(*task), None
            except Exception as error:
                error.add_note(f"In a worker:\n{traceback.format_exc()}")
                answer = None, error
            line.send(answer)


def _next_task(shares: list[range], worker: int) -> int | None:
    """A worker whose share is done takes the later half of the longest."""
    if not shares[worker]:
        longest = max(range(len(shares)), key=lambda other: len(shares[other]))
        half = len(shares[longest]) // 2
        shares[longest], shares[worker] = shares[longest][:half], shares[longest][half:]
    share, shares[worker] = shares[worker], shares[worker][1:]
    return share[0] if share else None


class Forks:
    """`start` runs first in each worker."""

    def __init__(self, count: int, start: Callable[[], None]) -> None:
        context = multiprocessing.get_context("fork")
        self._lines: list[Connection] = []
        self._processes = []
        with warnings.catch_warnings():
            # Python also counts the idle threads of Arrow and OpenBLAS, which both provide for a fork.
            warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
            for _ in range(count):
                ours, theirs = context.Pipe()
                with theirs:
                    process = context.Process(target=_serve, args=(theirs, start), daemon=True)
                    process.start()
                self._lines.append(ours)
                self._processes.append(process)

    def __len__(self) -> int:
        return len(self._lines)

    def finish(self) -> None:
        """Lets idle workers close what they hold."""
        for line in self._lines:
            with suppress(ConnectionError):
                line.send(None)
        for process in self._processes:
            process.join(_PATIENCE_S)
        self.close()

    def close(self) -> None:
        for process in self._processes:
            process.kill()
        for process, line in zip(self._processes, self._lines, strict=True):
            process.join()
            line.close()
        self._processes, self._lines = [], []

    def run(self, function: Callable[..., Any], tasks: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        """(index, `function(*task)`) as each finishes. If that is cut short, the workers are ended."""
        count = len(self._lines)
        shares = [range(len(tasks) * at // count, len(tasks) * (at + 1) // count) for at in range(count)]
        running: dict[Connection, int] = {}

        def hand_out(line: Connection) -> None:
            if (index := _next_task(shares, self._lines.index(line))) is not None:
                # If it is gone, that shows when its answer is read.
                with suppress(ConnectionError):
                    line.send((function, tasks[index]))
                running[line] = index

        try:
            for line in self._lines:
                hand_out(line)
            while running:
                line = cast(Connection, wait(running)[0])
                try:
                    result, error = line.recv()
                except (EOFError, OSError):
                    raise KilledError from None
                if error is not None:
                    raise error
                index = running.pop(line)
                hand_out(line)
                yield index, result
        except BaseException:
            self.close()
            raise
