"""A process that loads something costly, such as a model, and keeps it from one call to the next.

Only one waits at a time. It leads a session, so all that it starts ends with it, and with this process.
"""

import atexit
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeVar

from vuleval.core.errors import VulevalError
from vuleval.system.process import tracked

Held = TypeVar("Held")
Item = TypeVar("Item")

_ITEM, _END, _ERROR = range(3)
_LOOK_EVERY_S = 0.5
# How long it may take to tidy up: when its work is done, and when it is told to stop.
_GRACE_S, _TERMINATE_S = 15, 3
# How long it waits for a cluster's next task.
_LINGER_S = 10


class _Resident:
    def __init__(self, key: object, name: str) -> None:
        self._key, self._name = key, name
        self._link, theirs = Pipe()
        with theirs, ExitStack() as stack:
            # Started with -c, neither it nor its own workers run the user's script again.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve({theirs.fileno()})"],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                stdin=subprocess.DEVNULL,
                # Libraries log to stdout, where the results go.
                stdout=2,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
            stack.enter_context(self._link)
            stack.callback(self._process.wait)
            stack.enter_context(tracked(self._process.pid))
            stack.callback(self._terminate)
            self.kill = stack.pop_all().close

    def _terminate(self) -> None:
        """Python's resource tracker outlives this signal, and frees the shared memory that the others leave."""
        deadline = time.monotonic() + _TERMINATE_S
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGTERM)
            while time.monotonic() < deadline:
                self._process.poll()
                os.killpg(self._process.pid, 0)
                time.sleep(0.02)

    def holds(self, key: object) -> bool:
        return self._key == key and self._process.poll() is None

    def _receive(self) -> tuple[int, Any]:
        # A child of its own may hold the pipe open after it has died.
        while not self._link.poll(_LOOK_EVERY_S):
            if self._process.poll() is not None and not self._link.poll():
                raise EOFError
        return self._link.recv()

    def ask(self, call: object) -> Iterator[Any]:
        try:
            self._link.send(call)
            while (answer := self._receive())[0] == _ITEM:
                yield answer[1]
        except (EOFError, OSError):
            raise VulevalError(
                f"{self._name} died: it crashed, or was killed, perhaps for lack of memory. "
                "Finished work is kept, and the same command goes on from there."
            ) from None
        if answer[0] == _ERROR:
            raise answer[1]

    def close(self) -> None:
        try:
            self._link.close()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_GRACE_S)
        finally:
            self.kill()


# One that is at work is not listed, so no other thread can use it or end it.
_waiting: list[_Resident] = []
_timers: list[threading.Timer] = []
os.register_at_fork(after_in_child=_waiting.clear)


def holds(key: object) -> bool:
    return any(each.holds(key) for each in _waiting)


def _take(key: object) -> _Resident | None:
    """The one that holds `key`. Any other is ended."""
    with suppress(IndexError):
        while not (found := _waiting.pop()).holds(key):
            found.close()
        return found
    return None


@atexit.register
def release() -> None:
    """Ends the process that waits, which gives back all that it held."""
    _take(object())


def stream(
    key: object, name: str, load: Callable[[], AbstractContextManager[Held]], work: Callable[[Held], Iterable[Item]]
) -> Generator[Item, None, None]:
    """What `work` yields, given what `load` made. That is loaded only if the process of the last call had another key.

    An error or leaving early ends the process. `name` is what an error calls it.
    """
    known = _take(key)
    resident = known or _Resident(key, name)
    try:
        if not known:
            list(resident.ask(load))
        yield from resident.ask(work)
    except BaseException:
        resident.kill()
        raise
    _waiting.append(resident)


@contextmanager
def released() -> Iterator[None]:
    """Around work that shares what is loaded. What comes next may need the memory."""
    try:
        yield
    finally:
        release()


@contextmanager
def lingering() -> Iterator[None]:
    """Around each task of a worker, which outlives the command and cannot know which task is its last."""
    while _timers:
        _timers[-1].cancel()
        _timers.pop().join()
    try:
        yield
    finally:
        if _waiting:
            _timers.append(threading.Timer(_LINGER_S, release))
            _timers[-1].daemon = True
            _timers[-1].start()


def _serve(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    link = Connection(descriptor)

    def calls() -> Iterator[Any]:
        with suppress(EOFError, ConnectionError):
            while True:
                yield link.recv()

    try:
        with ExitStack() as stack:
            held = stack.enter_context(link.recv()())
            link.send((_END, None))
            for work in calls():
                for item in work(held):
                    link.send((_ITEM, item))
                link.send((_END, None))
    except VulevalError as error:
        link.send((_ERROR, error))
    except BaseException:
        traceback.print_exc()
        # An orderly exit would wait for threads and workers that may be stuck.
        os._exit(1)
