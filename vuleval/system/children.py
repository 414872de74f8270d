"""Ends all that a program started: when its call is over, and when this process is gone, even by SIGKILL.

A program leads a session and has a mark in its environment, so a child is found unless it sheds both.
This file is also the watcher's script, and so imports nothing of ours.
"""

import atexit
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Collection, Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from pathlib import Path

MARK = "VULEVAL_CALL"


def running() -> set[int]:
    """Empty where there is no /proc. Process groups are ended there all the same."""
    with suppress(FileNotFoundError):
        return {int(name) for name in os.listdir("/proc") if name.isdigit()}  # noqa: PTH208 (a Path each is slow)
    return set()


def _belongs(pid: int, leaders: Collection[int], mark: str) -> bool:
    try:
        return os.getsid(pid) in leaders or f"{MARK}={mark}".encode() in Path(f"/proc/{pid}/environ").read_bytes()
    except OSError:
        return False


def end_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def end_families(leaders: Collection[int], mark: str, older: Set[int] = frozenset()) -> None:
    """`older` were running before any of them, and need no look."""
    for leader in leaders:
        end_group(leader)
    # One may start another just before it is ended.
    while found := {pid for pid in running() - older if _belongs(pid, leaders, mark)}:
        older = older | found
        for pid in found:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)


class Watcher:
    """A small process that reads a pipe from this one. However this one ends, the pipe closes."""

    def __init__(self) -> None:
        self._reset()
        atexit.register(self._close)
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        # A forked copy of the pipe would keep it open.
        if inherited := getattr(self, "_process", None):
            inherited.stdin.close()
            inherited.returncode = 0
        self._process: subprocess.Popen[bytes] | None = None
        self._lock, self._mark = threading.Lock(), os.urandom(8).hex()

    def _close(self) -> None:
        if self._process:
            self._process.communicate()

    def start(self, environment: Mapping[str, str]) -> str:
        """Returns a new mark, for one call."""
        with self._lock:
            if self._process and self._process.poll() is not None:
                self._close()
                self._process = None
            self._process = self._process or subprocess.Popen(
                [sys.executable, "-I", "-S", Path(__file__).name, self._mark],
                bufsize=0,
                cwd=Path(__file__).parent,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        return self._mark + os.urandom(8).hex()

    def _tell(self, number: int) -> None:
        with self._lock, suppress(BrokenPipeError, ValueError):
            if self._process and self._process.stdin:
                self._process.stdin.write(b"%d\n" % number)

    @contextmanager
    def watching(self, leader: int) -> Iterator[None]:
        self._tell(leader)
        try:
            yield
        finally:
            self._tell(-leader)


def _watch(mark: str) -> None:
    leaders: set[int] = set()
    for number in map(int, sys.stdin):
        (leaders.add if number > 0 else leaders.discard)(abs(number))
    end_families(leaders, mark)


if __name__ == "__main__":
    _watch(sys.argv[1])
