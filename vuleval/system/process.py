"""The one way to start an outside program, and to wait for several programs or replies at a time.

A program gets no shell, a time limit and a known environment, and leaves no child behind.
"""

import os
import queue
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import TypeVar

from vuleval.core.errors import SetupError

_INHERITED = ("PATH", "HOME", "TMPDIR", "LD_LIBRARY_PATH", "PYENV_ROOT", "PYENV_VERSION")

# The event of each wait that is under way, with the program that it waits for. A pause has none.
_waits: dict[threading.Event, int | None] = {}
_lock = threading.Lock()
Task = TypeVar("Task")
Result = TypeVar("Result")

# How long Ctrl-C waits for replies that are on their way.
_GRACE_S = 2.0
# A thread may have been about to start a program, so ending them once is not enough.
_END_EVERY_S = 0.1


@dataclass(frozen=True)
class Finished:
    returncode: int
    stdout: bytes
    stderr: bytes
    timed_out: bool = False


def plain_environment() -> dict[str, str]:
    """Enough to find and start a program, without the user's keys or locale."""
    return {name: os.environ[name] for name in _INHERITED if name in os.environ} | {"LC_ALL": "C.UTF-8"}


def _end_group(leader: int | None) -> None:
    if leader:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def end_all() -> None:
    """End every program and pause that any thread is waiting for. Ctrl-C reaches neither the threads nor programs."""
    with _lock:
        for ended, leader in _waits.items():
            ended.set()
            _end_group(leader)


@contextmanager
def tracked(leader: int | None = None) -> Iterator[threading.Event]:
    """An event that `end_all` sets. A program that leads its own process group is ended then, and on the way out."""
    ended = threading.Event()
    with _lock:
        _waits[ended] = leader
    try:
        yield ended
    finally:
        with _lock:
            del _waits[ended]
            _end_group(leader)


def run_program(
    arguments: Sequence[str],
    *,
    timeout_s: float,
    cwd: Path | None = None,
    environment: Mapping[str, str] | None = None,
    stdin: bytes = b"",
) -> Finished:
    """Raises CancelledError if `end_all` ends it, so that this is never taken for a crash of its own."""
    try:
        process = subprocess.Popen(
            arguments,
            cwd=cwd,
            env=plain_environment() if environment is None else environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        raise SetupError(f"cannot start '{arguments[0]}': {error.strerror}. Check that it is installed.") from None
    with process, tracked(process.pid) as ended:
        try:
            stdout, stderr = process.communicate(stdin, timeout=timeout_s)
        except subprocess.TimeoutExpired as late:
            return Finished(-signal.SIGKILL, late.stdout or b"", late.stderr or b"", timed_out=True)
    if ended.is_set():
        raise CancelledError
    return Finished(process.returncode, stdout, stderr)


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
    listed, stop = list(tasks), stop or threading.Event()
    left = iter(listed)
    done: queue.SimpleQueue[list[Result] | None] = queue.SimpleQueue()
    errors: list[BaseException] = []

    def loop() -> None:
        try:
            for task in takewhile(lambda _: not stop.is_set(), left):
                done.put(list(work(task, stop)))
        except BaseException as error:
            errors.append(error)
            stop.set()
        finally:
            done.put(None)

    threads = [threading.Thread(target=loop, daemon=True) for _ in range(min(max(1, jobs), len(listed)))]
    try:
        for thread in threads:
            thread.start()
        running = len(threads)
        while running:
            if errors:
                end_all()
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
                end_all()
                thread.join(_END_EVERY_S)
        raise
    if errors:
        raise errors[0]
