"""Shows a user's program or Python code one whole tree after another."""

import inspect
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, chdir, closing, redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.interfaces import NoVerdict, Setup
from vuleval.core.records import Failure, FailureKind
from vuleval.core.scans import Scan, Scanned, Scanner
from vuleval.methods.own.alarms import Findings, read_alarms
from vuleval.methods.own.command_line import CommandLine
from vuleval.methods.own.loading import USER_ERRORS, describe
from vuleval.methods.own.program import Program
from vuleval.methods.own.python import PythonObject, Watch, accepts
from vuleval.system.process import in_threads
from vuleval.system.work_folder import WorkFolder


def _with_lacking(outcome: Scanned | Failure, lacking: Sequence[str]) -> Scanned | Failure:
    return replace(outcome, failed_files=(*outcome.failed_files, *lacking)) if isinstance(outcome, Scanned) else outcome


class _Stretches:
    """Gives each thread a folder and a stretch of neighbours. One that is done takes half of the longest left."""

    def __init__(self, scans: Sequence[Scan], folders: Iterable[WorkFolder]) -> None:
        self._free = list(folders)
        self._left = {folder: deque[Scan]() for folder in self._free}
        for place, scan in enumerate(scans):
            self._left[self._free[place * len(self._free) // len(scans)]].append(scan)
        self._held: dict[threading.Thread, WorkFolder] = {}
        self._lock = threading.Lock()

    def take(self) -> tuple[Scan, WorkFolder]:
        with self._lock:
            if (thread := threading.current_thread()) not in self._held:
                self._held[thread] = self._free.pop(0)
            if not (own := self._left[self._held[thread]]):
                longest = max(self._left.values(), key=len)
                own.extendleft([longest.pop() for _ in range((len(longest) + 1) // 2)])
            return own.popleft(), self._held[thread]


class CommandScanner(Program, Scanner):
    def __init__(self, setup: Setup, template: CommandLine, folder: Path) -> None:
        for name in sorted(template.uses - {"tree", "files"}):
            raise UsageError(
                f"a scan runs a command with {{tree}} once for the whole tree, so {{{name}}} has no value. "
                "Leave it out, or use {file} without {tree} to judge each function."
            )
        super().__init__(setup, template, folder)
        # What the dearest call has cost so far, which is all that is known of the next one.
        self._dearest = 0.0

    def scan(self, scans: Sequence[Scan]) -> Iterator[Scanned | Failure]:
        if "files" in self._template.uses and not all(scan.files for scan in scans):
            raise UsageError(
                "{files} stands for the hinted files, and there are none. Add --scope files, or use {tree}."
            )
        with ExitStack() as stack:
            workers, writable = min(max(1, self._setup.jobs), len(scans)), not self._setup.isolation
            stretches = _Stretches(scans, (stack.enter_context(closing(WorkFolder(writable))) for _ in range(workers)))
            yield from in_threads(lambda _, stop: [self._paid(*stretches.take(), stop)], scans, workers)

    def _paid(self, scan: Scan, folder: WorkFolder, stop: threading.Event) -> Scanned | Failure:
        held, cost = self._dearest, 0.0
        self._setup.budget.hold(held)
        try:
            outcome = self._scan(scan, folder, stop)
            cost = (outcome.reply and outcome.reply.cost) or 0.0
            self._dearest = max(self._dearest, cost)
            return outcome
        finally:
            self._setup.budget.settle(held, cost)

    def _scan(self, scan: Scan, folder: WorkFolder, stop: threading.Event) -> Scanned | Failure:
        lacking, failure = folder.show(scan.tree), None
        if stop.is_set():
            raise CancelledError
        with tempfile.TemporaryFile() as stdout:
            try:
                self._call(self._template.arguments({"tree": str(folder.path)}, scan.files), folder.path, stdout)
            except NoVerdict as error:
                failure = error.failure(scan.id)
            if failure and failure.kind == FailureKind.CUT_OFF:
                return failure
            read = read_alarms(self._without_secrets(stdout), folder.files, folder.path, scan.id, scan.tree.read)
        # A call that fails has cost what it reported until then.
        return replace(failure, reply=read.reply) if failure else _with_lacking(read, lacking)


def _parameters(function: Any) -> list[str]:
    with suppress(TypeError, ValueError):
        return [name for name in inspect.signature(function).parameters if name != "self"]
    return []


def is_scanner(target: Any, kind: str) -> bool:
    """A detector of functions may have a helper that is called `scan`. Only its parameter's name then tells."""
    is_function = callable(target) and not inspect.isclass(target)
    if callable(scan := getattr(target, "scan", None)):
        return kind == "detector" and (
            _parameters(scan)[:1] == ["tree"] or not (is_function or hasattr(target, "predict"))
        )
    return kind == "detector" and is_function and not hasattr(target, "predict") and _parameters(target)[:1] == ["tree"]


class PythonScanner(PythonObject, Scanner):
    """A function of `tree`, or a class or an instance with `scan`."""

    def __init__(self, setup: Setup, target: Any, kind: str, marks: Mapping[str, Any], watch: Watch) -> None:
        super().__init__(setup, target, kind, marks, watch)
        if not setup.scans_trees:
            raise UsageError(
                f"{self._name} scans a whole tree, so it needs --task scan. "
                "To judge functions, give a function of 'code' or a class with predict()."
            )
        self._has_scan = callable(getattr(target, "scan", None))
        ours = setup.params if self._has_scan else ("version", "files")
        self._keywords = {key: value for key, value in setup.params.items() if key not in ours}

    def scan(self, scans: Sequence[Scan]) -> Iterator[Scanned | Failure]:
        function = self._instance.scan if self._has_scan else self._target
        hinted = {"files": None} if "files" in _parameters(function) else {}
        if not accepts(function, "tree", **self._keywords, **hinted):
            name = f"{self._name}.scan" if self._has_scan else self._name
            raise UsageError(f"{name} must take the arguments ({', '.join(['tree', *hinted, *self._keywords])}).")
        with closing(WorkFolder(writable=True)) as folder:
            for scan in scans:
                self._setup.budget.hold(0.0)
                lacking = folder.show(scan.tree)
                outcome = self._scan(function, scan, folder, self._keywords | {key: list(scan.files) for key in hinted})
                self._setup.budget.settle(0.0, (outcome.reply and outcome.reply.cost) or 0.0)
                yield _with_lacking(outcome, lacking)

    def _scan(self, function: Any, scan: Scan, folder: WorkFolder, keywords: Mapping[str, Any]) -> Scanned | Failure:
        found = Findings(folder.files, folder.path)
        try:
            # The code may change into the tree, and must not leave this process there.
            with self._watch(), redirect_stdout(sys.stderr), chdir("."):
                given = function(folder.path, **keywords)
                if isinstance(given, str | bytes) or not isinstance(given, Iterable):
                    raise NoVerdict(FailureKind.UNREADABLE, f"it gave {type(given).__name__}, not a list of findings")
                found.add_all([given] if isinstance(given, Mapping) else given)
        except NoVerdict as error:
            return replace(error.failure(scan.id), reply=found.reply)
        except VulevalError:
            raise
        except USER_ERRORS as error:
            return Failure(scan.id, FailureKind.CRASH, describe(error), found.reply)
        return found.scanned(scan.id)
