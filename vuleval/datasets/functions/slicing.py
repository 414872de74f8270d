"""Cuts the files that one fix touches, as they were before it, into labelled functions."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from vuleval.core.hashing import opaque_id
from vuleval.core.records import MISSING_OBJECT, Skipped
from vuleval.datasets.functions.labelling import (
    Excerpt,
    changed_functions,
    changed_lines,
    functions_of,
    moved_into,
    unparsed_tokens,
)
from vuleval.datasets.functions.summary_cache import Version
from vuleval.languages.c.paths import is_auxiliary, language_of
from vuleval.languages.c.summaries import FileSummary
from vuleval.languages.c.tokens import text_hash
from vuleval.system.git.repository import Change, MissingObjectError, Repository

NO_FUNCTION_CHANGED = "no function changed"
NO_KNOWN_SUFFIX = "no changed file has a known C or C++ suffix"
AUXILIARY = "test, fuzzer or example file"
_OUTSIDE_TESTS = "outside tests, fuzzers and examples, which 'slice --include-tests' cuts too"
UNPARSED = "part of the file could not be parsed"
UNPARSED_CHANGE = "the fix changes code that could not be parsed"
_MOST_NAMED = 3

Summarise = Callable[[Version, bytes], FileSummary]


@lru_cache(maxsize=8192)
def _text_hash(code: str) -> str:
    """Fixes to one file meet the same functions again and again."""
    return text_hash(code)


def is_cut(path: str, include_tests: bool) -> bool:
    return bool(language_of(path)) and (include_tests or not is_auxiliary(path))


@dataclass
class SlicedFix:
    functions: list[dict[str, Any]]
    skipped: list[Skipped]


class _Slicer:
    def __init__(self, repository: Repository, summarise: Summarise, fix: Mapping[str, Any]) -> None:
        self._repository, self._summarise, self._fix = repository, summarise, fix
        self.old: list[Excerpt] = []
        self.new: list[Excerpt] = []
        self.new_files: dict[int, bytes] = {}
        self.described: dict[int, tuple[str, str]] = {}
        self.skipped: list[Skipped] = []
        # Why some file could not be compared, if one could not.
        self.obstacle: str | None = None
        # The last object that the clone turned out to lack.
        self.missing: str | None = None

    def skip(self, path: str | None, reason: str, detail: str | None = None) -> None:
        item = self._fix["commit"] + (f":{path}" if path else "")
        detail = self.missing if reason == MISSING_OBJECT else detail
        self.skipped.append(Skipped("slice", item, reason, self._fix["repo"], detail))

    def _read(self, path: str, blob: str | None, language: str) -> tuple[bytes, FileSummary]:
        if blob is None:
            return b"", FileSummary(language)
        try:
            data = self._repository.read(blob)
        except MissingObjectError:
            self.missing = blob
            return b"", FileSummary(language, failure=MISSING_OBJECT)
        return data, self._summarise(Version(path, blob, language), data)

    def add(self, file: int, change: Change, language: str) -> None:
        path = change.old_path or change.new_path or ""
        old_data, old = self._read(path, change.old_blob, language)
        new_data, new = self._read(path, change.new_blob, language_of(change.new_path or "") or language)
        if failure := old.failure or new.failure:
            # With one side unread, every function would look deleted.
            self.obstacle = failure
            self.skip(path, failure)
            return
        if old.unparsed:
            self.skip(path, UNPARSED, "lines " + ", ".join(f"{first}-{last}" for first, last in old.unparsed))
            if unparsed_tokens(old_data, old) != unparsed_tokens(new_data, new):
                self.obstacle = self.obstacle or UNPARSED_CHANGE
        self.old += functions_of(file, old_data, old)
        self.new += functions_of(file, new_data, new)
        self.new_files[file] = new_data
        self.described[file] = path, old.language

    def changed(self, uncut: Sequence[Change]) -> dict[Excerpt, Excerpt | None]:
        """A function that turns up in a file which is not cut, such as a test or an `.inc`, has only moved."""
        changed = changed_functions(self.old, self.new, self.new_files)
        for change in uncut:
            if change.new_blob and (deleted := [function for function, fixed in changed.items() if fixed is None]):
                with suppress(MissingObjectError):
                    before = self._repository.read(change.old_blob) if change.old_blob else b""
                    for function in moved_into(deleted, before, self._repository.read(change.new_blob)):
                        del changed[function]
        return changed

    def row(self, function: Excerpt, changed: Mapping[Excerpt, Excerpt | None]) -> dict[str, Any]:
        path, language = self.described[function.file]
        definition, code, vulnerable = function.definition, function.code, function in changed
        fixed = changed.get(function)
        return {
            "function_id": opaque_id(self._fix["commit"], path, definition.start_byte),
            "fix_id": self._fix["fix_id"],
            "path": path,
            "name": definition.name,
            "language": language,
            "start_line": definition.start_line,
            "end_line": definition.end_line,
            "code": code,
            "text_hash": _text_hash(code),
            "label": int(vulnerable),
            "types": self._fix["cwes"] if vulnerable else [],
            "sole_change": vulnerable and len(changed) == 1 and self.obstacle is None,
            "changed_lines": changed_lines(function, fixed) if vulnerable else [],
            "fixed_code": fixed.code if fixed else None,
            "start_byte": definition.start_byte,
        }


def _why_nothing_changed(slicer: _Slicer, changes: Sequence[Change]) -> tuple[str, str | None]:
    if slicer.obstacle:
        return slicer.obstacle, None
    if any(row.reason == AUXILIARY for row in slicer.skipped):
        return NO_FUNCTION_CHANGED, _OUTSIDE_TESTS
    paths = [change.old_path or change.new_path or "" for change in changes]
    unread = [path for path in paths if not language_of(path)]
    detail = f"not read: {', '.join(unread[:_MOST_NAMED])}{', …' * (len(unread) > _MOST_NAMED)}" if unread else None
    return NO_KNOWN_SUFFIX if unread and unread == paths else NO_FUNCTION_CHANGED, detail


def slice_fix(repository: Repository, summarise: Summarise, fix: Mapping[str, Any], include_tests: bool) -> SlicedFix:
    """A fix that changes no function gives no functions, and a skipped row whose item is its commit."""
    slicer = _Slicer(repository, summarise, fix)
    try:
        changes = repository.changes(fix["parent"], fix["commit"])
    except MissingObjectError as error:
        changes, slicer.obstacle, slicer.missing = [], MISSING_OBJECT, error.name
    uncut = []
    for file, change in enumerate(sorted(changes, key=lambda change: change.old_path or "")):
        path = change.old_path or change.new_path or ""
        language = language_of(path)
        if language and is_cut(path, include_tests):
            slicer.add(file, change, language)
            continue
        uncut.append(change)
        if language and change.old_path:
            slicer.skip(path, AUXILIARY)
    changed = slicer.changed(uncut)
    if not changed:
        slicer.skip(None, *_why_nothing_changed(slicer, changes))
        return SlicedFix([], slicer.skipped)
    return SlicedFix([slicer.row(function, changed) for function in slicer.old], slicer.skipped)
