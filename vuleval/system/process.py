"""The one way to start an outside program, and to wait for several programs or replies at a time.

A program gets no shell, limits of time and output and a known environment, and leaves no child behind.
"""

import os
import queue
import selectors
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import IO, TypeVar

from vuleval.core.errors import SetupError
from vuleval.system import children

_INHERITED = ("PATH", "HOME", "TMPDIR", "LD_LIBRARY_PATH", "PYENV_ROOT", "PYENV_VERSION")

# The event of each wait that is under way, with the program that it waits for. A pause has none.
_waits: dict[threading.Event, int | None] = {}
_lock = threading.Lock()
_watcher = children.Watcher()
Task = TypeVar("Task")
Result = TypeVar("Result")

# How long Ctrl-C waits for replies that are on their way.
_GRACE_S = 2.0
# A thread may have been about to start a program, so ending them once is not enough.
_END_EVERY_S = 0.1
# What a program may write, in millions of bytes, unless its caller says otherwise.
MAX_OUTPUT_MB = 256
# A child such as `tee` may still be passing on the answer of a program that has exited.
_LINGER_S = 0.25
_LOOK_EVERY_S = 0.05
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Finished:
    returncode: int
    stdout: bytes
    stderr: bytes
    timed_out: bool = False
    # It passed its limit of output and was ended. What it wrote is dropped, as a part could pass for the whole.
    overflowed: bool = False


def plain_environment() -> dict[str, str]:
    """Enough to find and start a program, without the user's keys or locale."""
    return {name: os.environ[name] for name in _INHERITED if name in os.environ} | {"LC_ALL": "C.UTF-8"}


def end_all() -> None:
    """End every program and pause that any thread is waiting for. Ctrl-C reaches neither the threads nor programs."""
    with _lock:
        for ended, leader in _waits.items():
            ended.set()
            if leader:
                children.end_group(leader)


@contextmanager
def tracked(leader: int | None = None) -> Iterator[threading.Event]:
    """An event that `end_all` sets.

    A program that leads its own session is ended then, on the way out, and if this process is killed.
    """
    ended = threading.Event()
    if leader:
        _watcher.start(plain_environment())
    with _watcher.watching(leader) if leader else nullcontext():
        with _lock:
            _waits[ended] = leader
        try:
            yield ended
        finally:
            with _lock:
                del _waits[ended]
                if leader:
                    children.end_group(leader)


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size
    return 0


def _collect(
    process: "subprocess.Popen[bytes]", timeout_s: float, limit: float, files: Sequence[Path], sink: IO[bytes] | None
) -> Finished:
    """Waits for the program itself, and not for its pipes, which a child in the background may hold open."""
    assert process.stdout and process.stderr
    deadline, exited = time.monotonic() + timeout_s, False
    # Until it is known to be within the limit, long output waits on disk.
    spool = partial(tempfile.SpooledTemporaryFile, _CHUNK)
    with selectors.DefaultSelector() as pipes, spool() as stdout, spool() as stderr:
        pipes.register(process.stdout, selectors.EVENT_READ, sink or stdout)
        pipes.register(process.stderr, selectors.EVENT_READ, stderr)
        while True:
            if not exited and process.poll() is not None:
                deadline, exited = time.monotonic() + _LINGER_S, True
            late = time.monotonic() > deadline
            if not pipes.get_map():
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_LOOK_EVERY_S)
            else:
                for pipe, _ in pipes.select(_LOOK_EVERY_S):
                    if not pipe.data.write(os.read(pipe.fd, _CHUNK)):
                        pipes.unregister(pipe.fileobj)
            if (sink or stdout).tell() + stderr.tell() + sum(map(_size, files)) > limit:
                return Finished(-signal.SIGKILL, b"", b"", overflowed=True)
            if late or (exited and not pipes.get_map()):
                code = process.returncode if exited else -signal.SIGKILL
                stdout.seek(0)
                stderr.seek(0)
                return Finished(code, stdout.read(), stderr.read(), timed_out=not exited)


def run_program(
    arguments: Sequence[str],
    *,
    timeout_s: float,
    cwd: Path | None = None,
    environment: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    max_output_mb: float = MAX_OUTPUT_MB,
    output_files: Sequence[Path] = (),
    sink: IO[bytes] | None = None,
) -> Finished:
    """`max_output_mb` bounds stdout, stderr and the `output_files` that the program writes, together.

    A `sink` takes stdout in place of the result.
    Raises CancelledError if `end_all` ends it, so that this is never taken for a crash of its own.
    """
    older, mark = children.running(), _watcher.start(plain_environment())
    with tempfile.TemporaryFile() if stdin else Path(os.devnull).open("r+b") as given:
        given.write(stdin)
        given.seek(0)
        try:
            process = subprocess.Popen(
                arguments,
                cwd=cwd,
                env={**(plain_environment() if environment is None else environment), children.MARK: mark},
                stdin=given,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise SetupError(f"cannot start '{arguments[0]}': {error.strerror}. Check that it is installed.") from None
    with process, tracked(process.pid) as ended:
        try:
            finished = _collect(process, timeout_s, max_output_mb * 1e6, output_files, sink)
        finally:
            children.end_families([process.pid], mark, older)
    if ended.is_set():
        raise CancelledError
    return finished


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
