"""Answers each scan from a file of findings that a scanner wrote elsewhere."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from vuleval.core.display import some
from vuleval.core.errors import VulevalError
from vuleval.core.hashing import digest, file_digest
from vuleval.core.progress import Progress, counted
from vuleval.core.records import Failure, FailureKind
from vuleval.core.scans import Scan, Scanned, Scanner
from vuleval.methods.own.alarms import is_blank, read_alarms

_SUFFIXES = ("sarif", "jsonl", "sarif.json")
_EXPECTED = "TREE_ID.sarif or TREE_ID.jsonl"


def _content(path: Path) -> str | None:
    """None if it cannot be read."""
    try:
        return file_digest(path) if path.is_file() else None
    except OSError:
        return None


class SuppliedFindings(Scanner):
    """It has no files until `take` is told which trees the sample has."""

    def __init__(self, folder: Path, progress: Progress) -> None:
        if not folder.is_dir():
            raise VulevalError(f"{folder} is not a folder. Name the one that holds the files {_EXPECTED}.")
        self._folder, self._progress = folder, progress
        self._files: dict[str, Path] = {}
        self._contents: dict[str, str | None] = {}

    def take(self, ids: Collection[str]) -> None:
        strays = []
        for path in sorted(self._folder.iterdir()):
            key, _, suffix = path.name.lower().partition(".")
            if key not in ids or suffix not in _SUFFIXES:
                # The findings may stand beside the trees themselves.
                strays += [path.name] * bool(key and not path.is_dir())
            elif (other := self._files.setdefault(key, path)) != path:
                raise VulevalError(f"{other} and {path.name} are for the same tree. Keep one of them.")
        others = f"{counted(len(strays), 'file')} for no tree of the sample: {some(strays)}"
        if not self._files:
            raise VulevalError(
                f"{self._folder} has no file named {_EXPECTED} for the sample, such as {min(ids)}.sarif. "
                + f"It has {others}. " * bool(strays)
                + "Use the --split, --protocol and --limit of the export."
            )
        if strays:
            self._progress.warn(f"{self._folder} has {others}. They are not scored.")
        if missing := sorted(set(ids) - self._files.keys()):
            self._progress.warn(
                f"{self._folder} has no file for {len(missing):,} of {len(ids):,} trees: {some(missing)}. Each is a "
                "failed scan. For a tree with no finding, give an empty .jsonl file."
            )
        self._contents = {key: _content(path) for key, path in self._files.items()}

    def notes(self) -> list[str]:
        return ["supplied findings"]

    def fingerprint(self) -> Mapping[str, Any]:
        return {"findings": digest({self._files[key].name.lower(): own for key, own in self._contents.items()})}

    def _read(self, scan: Scan, path: Path) -> Scanned | Failure:
        tree = scan.tree
        if not self._contents[tree.id]:
            return Failure(scan.id, FailureKind.UNREADABLE, "it cannot be opened as a file")
        with path.open("rb") as file:
            if path.suffix.lower() != ".jsonl" and is_blank(file):
                # This is what `scanner > TREE_ID.sarif` leaves when the scanner crashes.
                return Failure(scan.id, FailureKind.UNREADABLE, "it is empty, and so is no SARIF log")
            found = read_alarms(file, tree.versions(), tree.id, scan.id, tree.read)
            file.seek(0)
            if hashlib.file_digest(file, "sha256").hexdigest() != self._contents[tree.id]:
                raise VulevalError(f"{path} changed after the command began. Run it again once the scanner is done.")
        return found

    def scan(self, scans: Sequence[Scan]) -> Iterator[Scanned | Failure]:
        for scan in scans:
            if not (path := self._files.get(scan.tree.id)):
                yield Failure(scan.id, FailureKind.MISSING, f"there is no {scan.tree.id}.sarif or .jsonl")
            elif isinstance(found := self._read(scan, path), Failure):
                # Even a crash that the file reports is final, as reading it again would change nothing.
                yield replace(found, kind=FailureKind.UNREADABLE, detail=f"{path.name}: {found.detail}")
            else:
                yield found
