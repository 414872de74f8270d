"""Runs tasks on the workers of a Dask scheduler, over a folder that all of them share."""

import importlib.util
import json
import logging
import os
import queue
import re
import threading
import time
import uuid
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vuleval.core.errors import SetupError, UsageError, VulevalError
from vuleval.core.progress import Progress, counted, duration
from vuleval.core.resources import how_to_install, user_cache_dir
from vuleval.core.version import __version__
from vuleval.system.git.places import clones_root
from vuleval.system.workers.resident import lingering

GPU = "GPU"
# Named like any unfinished write, so that one which a kill leaves behind is cleared with those.
_MARK = ".tmp-"
_CONNECT_S = 10
_LOOK_EVERY_S = 1.0
_WARN_AFTER_S = 5
# A network disk may take a moment to show a new file.
_MARK_SHOWS_IN_S = 5
_KEPT = "Finished work is kept: run the command again."

# Parsers, seeds and child programs belong to a process, so its threads must take turns.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class _Surroundings:
    """All of the command's environment that a worker gets. Keys are no part of it."""

    version: str
    # A file that only this command made, which shows that the folder is shared and not just of the same name.
    mark: Path
    current_dir: Path
    variables: Mapping[str, str]

    def enter(self) -> None:
        if self.version != __version__:
            raise SetupError(f"a worker has vuleval {__version__}, and this is {self.version}. Install the same one.")
        deadline = time.monotonic() + _MARK_SHOWS_IN_S
        while not self.mark.exists():
            if time.monotonic() > deadline:
                raise SetupError(f"a worker does not see {self.mark.parent}. Share the workspace under the same path.")
            time.sleep(0.2)
        os.environ.update(self.variables)
        with suppress(OSError):
            os.chdir(self.current_dir)


@dataclass(frozen=True)
class Lost:
    """In place of a task's result. Dask would log an exception as a fault of ours."""

    error: Exception


def _call(surroundings: _Surroundings, function: Callable[..., Any], *arguments: Any) -> Any:
    with _one_at_a_time, lingering():
        try:
            surroundings.enter()
            return next((item for item in arguments if isinstance(item, Lost)), None) or function(*arguments)
        except (VulevalError, OSError) as error:
            return Lost(error)


@dataclass(frozen=True)
class ClusterTask:
    future: Any
    gpus: int
    parts: Sequence["ClusterTask"]


def _lack(gpus: int) -> str:
    return f"no worker has {counted(gpus, GPU)}" if gpus else "the scheduler has no worker"


class Cluster:
    """A task that no worker can take is warned of, and given up once that has lasted `patience_s`."""

    def __init__(self, client: Any, surroundings: _Surroundings, progress: Progress, patience_s: float) -> None:
        self._client, self._surroundings = client, surroundings
        self._progress, self._patience_s = progress, patience_s
        self._address = client.scheduler.address
        self._unmet_since: dict[int, float] = {}
        self._warned: set[int] = set()
        self._known: set[str] = set()

    def _gone(self) -> VulevalError:
        return VulevalError(f"the scheduler at {self._address} no longer answers. {_KEPT}")

    def _workers(self) -> list[Mapping[str, Any]]:
        try:
            if self._client.status != "running":
                raise self._gone()
            answer = self._client.sync(self._client.scheduler.identity, n_workers=-1, callback_timeout=120)
        except OSError:
            raise self._gone() from None
        workers = answer["workers"]
        for address in sorted(self._known - workers.keys()):
            self._progress.note(f"cluster: the worker {address} has left. What it had not finished goes to another.")
        if any(workers[address]["nthreads"] > 1 for address in workers.keys() - self._known):
            self._progress.warn("a worker has several threads, and will use one. Start workers with --nthreads 1.")
        self._known = set(workers)
        return list(workers.values())

    def size(self) -> int:
        return len(self._workers())

    def submit(self, function: Callable[..., Any], *arguments: Any, gpus: int = 0, turn: int = 0) -> ClusterTask:
        """A submitted task among the arguments stands for its result. Among like tasks, a lower `turn` is first."""
        parts = [item for item in arguments if isinstance(item, ClusterTask)]
        future = self._client.submit(
            _call,
            self._surroundings,
            function,
            *(item.future if isinstance(item, ClusterTask) else item for item in arguments),
            key=f"{function.__name__.strip('_')}-{uuid.uuid4().hex}",
            resources={GPU: gpus} if gpus else None,
            # Few workers can take GPU work, so it must not queue behind what any could. A run's last step is short.
            priority=2 * gpus + bool(parts) + 1 / (turn + 2),
        )
        return ClusterTask(future, gpus, parts)

    def warn_of_unmet(self, tasks: Sequence[ClusterTask], after_s: float = 0) -> list[int]:
        """Returns the numbers of GPUs that are no longer worth waiting for."""
        most = max((worker.get("resources", {}).get(GPU, 0) for worker in self._workers()), default=-1)
        now = time.monotonic()
        self._unmet_since = {task.gpus: self._unmet_since.get(task.gpus, now) for task in tasks if task.gpus > most}
        # For each number of GPUs that is asked for and not on offer, for how long that has been so.
        unmet = {gpus: now - since for gpus, since in self._unmet_since.items()}
        self._warned &= unmet.keys()
        for gpus in sorted(gpus for gpus in unmet.keys() - self._warned if after_s <= unmet[gpus] < self._patience_s):
            self._warned.add(gpus)
            waiting = counted(sum(task.gpus == gpus for task in tasks), "task")
            self._progress.warn(f"{_lack(gpus)}. Waiting up to {duration(self._patience_s)} for one, with {waiting}.")
        return [gpus for gpus, lasted in unmet.items() if lasted >= self._patience_s]

    def _given_up(self, gpus: int) -> Lost:
        remedy = f'Start one with --resources "{GPU}={gpus}", or use --set device=cpu' if gpus else "Start one"
        return Lost(SetupError(f"{_lack(gpus)}. {remedy}. To wait longer, raise --wait."))

    def _result(self, task: ClusterTask) -> Any:
        """Raises TimeoutError if the worker that held the result has left, and the task is being done again."""
        from distributed import KilledWorker

        if task.future.cancelled():
            raise self._gone()
        try:
            return task.future.result(timeout=_CONNECT_S)
        except KilledWorker:
            return Lost(VulevalError(f"every worker that took this task died, perhaps for lack of memory. {_KEPT}"))
        except ImportError as error:
            return Lost(SetupError(f"a worker lacks the module {error.name}. Install vuleval there as it is here."))

    def as_they_end(self, tasks: Sequence[ClusterTask]) -> Generator[tuple[int, Any], None, None]:
        """Each task's index, with its result or `Lost`. Leaving early cancels the rest."""
        pending = dict(enumerate(tasks))
        ended: queue.SimpleQueue[int] = queue.SimpleQueue()

        def watch(index: int) -> None:
            pending[index].future.add_done_callback(lambda _: ended.put(index))

        def cancel(index: int) -> None:
            task = pending.pop(index)
            with suppress(Exception):
                self._client.cancel([each.future for each in (task, *task.parts)])

        try:
            for index in pending:
                watch(index)
            next_look = 0.0
            while pending:
                if time.monotonic() >= next_look:
                    next_look = time.monotonic() + _LOOK_EVERY_S
                    hopeless = self.warn_of_unmet(list(pending.values()), _WARN_AFTER_S)
                    for index, task in list(pending.items()):
                        if task.gpus in hopeless and not task.future.done():
                            cancel(index)
                            yield index, self._given_up(task.gpus)
                    continue
                try:
                    if (index := ended.get(timeout=_LOOK_EVERY_S)) not in pending:
                        continue
                    result = self._result(pending[index])
                except queue.Empty:
                    continue
                except TimeoutError:
                    watch(index)
                    continue
                # Dask does a task again if its worker leaves while anyone may still want the result.
                task = pending.pop(index)
                for each in (task, *task.parts):
                    each.future.release()
                yield index, result
        finally:
            for index in list(pending):
                cancel(index)

    def run(self, function: Callable[..., Any], tasks: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        """(index, `function(*task)`) as each finishes. A task that is lost ends them all."""
        with closing(self.as_they_end([self.submit(function, *arguments) for arguments in tasks])) as results:
            for index, result in results:
                if isinstance(result, Lost):
                    raise result.error
                yield index, result


def _client(address: str) -> Any:
    if importlib.util.find_spec("distributed") is None:
        raise SetupError(f"--scheduler needs the 'cluster' extra: {how_to_install('cluster')}")
    # Given no host, Dask would start a cluster of its own, or look for this machine's public address.
    named = re.fullmatch(r"((tcp|tls)://)?([\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", address)
    if not named and not Path(address).is_file():
        raise UsageError("--scheduler takes an address such as tcp://127.0.0.1:8786, or the scheduler's JSON file.")
    from distributed import Client

    # We report what goes wrong, once and without a traceback.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        where = address if named else json.loads(Path(address).read_bytes())["address"]
    except (ValueError, KeyError, TypeError):
        raise UsageError(f"{address} is not what 'dask scheduler --scheduler-file' writes. Give its address.") from None
    try:
        return Client(where, timeout=_CONNECT_S, set_as_default=False, name="vuleval")
    except (OSError, ValueError, TypeError, RuntimeError):
        raise VulevalError(f"no Dask scheduler answers at {where}. Check the address, and start it.") from None


@contextmanager
def connect(address: str, shared: Path, progress: Progress, patience_s: float) -> Iterator[Cluster]:
    """`shared` is the folder that every worker must see."""
    with ExitStack() as stack:
        client = stack.enter_context(_client(address))
        shared.mkdir(parents=True, exist_ok=True)
        mark = shared.absolute() / f"{_MARK}{uuid.uuid4().hex[:12]}"
        mark.touch()
        stack.callback(mark.unlink, missing_ok=True)
        variables = {"VULEVAL_CLONES": str(clones_root()), "XDG_CACHE_HOME": str(user_cache_dir().parent)}
        cluster = Cluster(client, _Surroundings(__version__, mark, Path.cwd(), variables), progress, patience_s)
        progress.note(f"cluster: {counted(cluster.size(), 'worker')} at {client.scheduler.address}")
        yield cluster
