"""Watches which files a user's Python code really imports and reads, so that an edit to one changes its runs' keys.

A key is needed before the code runs. So a log keeps each file as it was first seen, and a key holds those that
differ from that now. Going back to the first contents gives the first key again.
"""

import importlib.util
import json
import os
import sys
import sysconfig
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from vuleval.core.hashing import digest
from vuleval.methods.own.files import path_digest
from vuleval.system.work_folder import PREFIX

INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
OURS = f"{Path(__file__).parents[2]}/"
_SYSTEM = ("/dev/", "/proc/", "/sys/", "/etc/", "/usr/share/", "/usr/lib/")
# For each of Python's audit events that names a file, the place of that name among its arguments.
_EVENTS = {"open": 0, "import": 1, "ctypes.dlopen": 0, "os.rename": 1}
# For each block that is being watched: the names that it has opened, and whether it wrote to them.
_blocks: list[dict[str, bool]] = []


def is_users(name: str) -> bool:
    return not (name.startswith((OURS, *INSTALLED, *_SYSTEM)) or "/site-packages/" in name or "/dist-packages/" in name)


def _source_of(bytecode: str) -> str:
    source = importlib.util.source_from_cache(bytecode)
    # Python trusts bytecode after an edit that keeps the size and falls in the same second.
    with suppress(OSError):
        if Path(source).stat().st_ctime_ns >= Path(bytecode).stat().st_mtime_ns:
            Path(bytecode).unlink()
    return source


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if not _blocks or event not in _EVENTS or not isinstance(given := arguments[_EVENTS[event]], str | bytes | Path):
        return
    # The tree that a scanner is shown is its input, and no part of it.
    if not is_users(name := os.fsdecode(given)) or PREFIX in name:
        return
    writes = event == "os.rename" or (event == "open" and bool(arguments[2] & (os.O_WRONLY | os.O_CREAT)))
    if "__pycache__" in name or name.endswith(".pyc"):
        if writes:
            return
        with suppress(ValueError):
            name = _source_of(name)
    for opened in _blocks:
        opened[name] = writes or opened.get(name, False)


@cache
def _listen() -> None:
    sys.addaudithook(_hear)


def _mark(path: Path) -> str:
    return path_digest(path) if os.path.isfile(path) else "missing"  # noqa: PTH113 (Path raises for a long name)


@dataclass
class Trace:
    """What one import of a user's module has opened in this process, then and in later calls."""

    # By the name that it was opened under: a file's digest, or None for the code's own output.
    files: dict[str, str | None] = field(default_factory=dict)
    began: int = field(default_factory=time.time_ns)

    @contextmanager
    def watching(self) -> Iterator[None]:
        _listen()
        opened: dict[str, bool] = {}
        _blocks.append(opened)
        try:
            yield
        finally:
            _blocks.pop()
            for name, written in list(opened.items()):
                if (written or name not in self.files) and os.path.isfile(name):  # noqa: PTH113
                    self._add(name, written)

    def _add(self, name: str, written: bool) -> None:
        if written:
            self.files[name] = None
        # A newer file is likely the output of a program that the code started.
        elif name.endswith(".py") or Path(name).stat().st_ctime_ns <= self.began:
            self.files[name] = _mark(Path(name))

    @property
    def is_stale(self) -> bool:
        return any(mark and mark != _mark(Path(name)) for name, mark in self.files.items())


class ReadLog:
    """A trace's files as any process first saw them. Names count from `folder`, so that a project may be moved.

    `apart` are files and folders that the key covers already, or that are vuleval's own.
    """

    def __init__(self, trace: Trace, file: Path, folder: Path, apart: Sequence[Path]) -> None:
        self._trace, self._file, self._folder = trace, file, folder
        self._apart = [path.resolve() for path in apart]
        self._saved: dict[str, str | None] = {}

    def _first_seen(self) -> dict[tuple[str, bool], str | None]:
        found: dict[tuple[str, bool], str | None] = {}
        for line in self._file.read_bytes().splitlines() if self._file.exists() else ():
            # A kill may have torn a line.
            with suppress(ValueError, TypeError):
                name, from_folder, mark = json.loads(line)
                found[name, from_folder] = mark and found.get((name, from_folder), mark)
        return found

    def _save(self) -> None:
        if self._saved == self._trace.files:
            return
        known, lines = self._first_seen(), []
        for name, mark in self._trace.files.items() - self._saved.items():
            absolute, real = Path(name).is_absolute(), Path(name).resolve()
            entry = os.path.relpath(real, self._folder.resolve()) if absolute else name, absolute
            if (entry not in known or (known[entry] and not mark)) and not any(map(real.is_relative_to, self._apart)):
                lines.append("\n" + json.dumps([*entry, mark]))
        if lines:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with self._file.open("a", encoding="ascii") as log:
                log.write("".join(lines))
        self._saved = dict(self._trace.files)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """The log is written before any outcome that rests on it."""
        try:
            with self._trace.watching():
                yield
        finally:
            self._save()

    def changes(self) -> dict[str, str]:
        """What a key gains. It is empty while every file is as it was first seen."""
        self._save()
        changed = sorted(
            (name, now)
            for (name, from_folder), first in self._first_seen().items()
            if first and (now := _mark(self._folder / name if from_folder else Path(name))) != first
        )
        return {"changed": digest(changed)} if changed else {}
