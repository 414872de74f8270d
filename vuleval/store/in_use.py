"""Tells whether any command is at work in a folder. The system drops a lock when its process ends, however it ends."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from vuleval.core.resources import user_cache_dir

_FILE = ".in-use"


@contextmanager
def _locked(folder: Path, mode: int) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / _FILE).open("a+b") as file:
        fcntl.flock(file, mode)
        yield


@contextmanager
def at_work(workspace: Path) -> Iterator[None]:
    """Any number of commands may be. Meanwhile nothing is cleared from the workspace, or from the user's clones."""
    with ExitStack() as stack:
        for folder in (workspace / "data", user_cache_dir()):
            # Where no lock can be had, `alone` fails too, and so nothing is cleared.
            with suppress(OSError):
                stack.enter_context(_locked(folder, fcntl.LOCK_SH))
        yield


def has_been_used(workspace: Path) -> bool:
    """A folder named `data` may be anybody's."""
    return (workspace / "data" / _FILE).exists()


@contextmanager
def alone(folder: Path) -> Iterator[bool]:
    """Whether no command is at work. If so, one that starts waits for the block to end."""
    with ExitStack() as stack:
        try:
            stack.enter_context(_locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB))
            free = True
        except BlockingIOError:
            free = False
        yield free
