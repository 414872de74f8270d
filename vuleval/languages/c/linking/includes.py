"""Which files a file sees, worked out without the build's include path."""

import posixpath
from collections.abc import Callable, Iterable, Mapping

from vuleval.languages.c.linking.files import SourceFile
from vuleval.languages.c.linking.standard import HEADERS


def closeness(file: SourceFile, other: SourceFile) -> tuple[int, bool]:
    """Greater for a nearer file: the folders in common, then whether `other` lies in the last of them."""
    common = 0
    for mine, theirs in zip(file.folders, other.folders, strict=False):
        if mine != theirs:
            break
        common += 1
    return common, common == len(other.folders)


def _reachable(start: Iterable[str], step: Callable[[str], Iterable[str]]) -> frozenset[str]:
    seen = frontier = set(start)
    while frontier:
        frontier = set().union(*map(step, frontier)) - seen
        seen |= frontier
    return frozenset(seen)


class Includes:
    def __init__(self, files: Mapping[str, SourceFile]) -> None:
        self._files = files
        self._by_base_name: dict[str, set[str]] = {}
        self._writers: dict[str, set[str]] = {}
        self._direct: dict[str, frozenset[str]] = {}
        self._units: dict[str, frozenset[str]] = {}
        self._surroundings: dict[str, frozenset[str]] = {}
        self._includers: dict[str, list[str]] = {}

    def replace(self, path: str, old: SourceFile | None, new: SourceFile | None) -> None:
        if old and new and old.summary.includes == new.summary.includes:
            return
        for written in old.summary.includes if old else ():
            self._writers[_base_name(written)].discard(path)
        for written in new.summary.includes if new else ():
            self._writers.setdefault(_base_name(written), set()).add(path)
        self._direct.pop(path, None)
        if not (old and new):
            self._by_base_name.setdefault(_base_name(path), set()).symmetric_difference_update([path])
            for writer in self._writers.get(_base_name(path), ()):
                self._direct.pop(writer, None)
        self._units.clear()
        self._surroundings.clear()
        self._includers.clear()

    def unit(self, path: str) -> frozenset[str]:
        """The file and all that it includes, in any `#if` branch."""
        if path not in self._units:
            self._units[path] = _reachable([path], self._included)
        return self._units[path]

    def surroundings(self, path: str) -> frozenset[str]:
        """The units that the file is part of. An included file may lean on what they define."""
        if path not in self._surroundings:
            self._surroundings[path] = _reachable(_reachable([path], self._included_by), self._included)
        return self._surroundings[path]

    def may_be_included(self, path: str) -> bool:
        return bool(self._writers.get(_base_name(path)))

    def _included(self, path: str) -> frozenset[str]:
        if path not in self._direct:
            file = self._files[path]
            self._direct[path] = frozenset(found for name in file.summary.includes for found in self._find(file, name))
        return self._direct[path]

    def _included_by(self, path: str) -> list[str]:
        if path not in self._includers:
            auxiliary = self._files[path].auxiliary
            self._includers[path] = [
                writer
                for writer in self._writers.get(_base_name(path), ())
                # A test that includes a source file must not change what that file calls.
                if (auxiliary or not self._files[writer].auxiliary) and path in self._included(writer)
            ]
        return self._includers[path]

    def _find(self, file: SourceFile, written: str) -> list[str]:
        """The file beside the includer, or else the nearest ones whose path ends as written."""
        paths = [
            path
            for path in self._by_base_name.get(_base_name(written), ())
            if path != file.path and (file.auxiliary or not self._files[path].auxiliary)
        ]
        if not paths:
            return []
        written = posixpath.normpath(written.replace("\\", "/"))
        beside = posixpath.normpath("/".join((*file.folders, written)))
        if beside in paths:
            return [beside]
        if written in HEADERS:
            return []
        ending = "/" + written.rpartition("../")[2]
        # Builds copy headers to where `<project/name.h>` finds them, so a lone file of that name will do.
        copied = paths if len(paths) == 1 and _base_name(written) not in HEADERS else []
        ranks = {path: closeness(file, self._files[path]) for path in paths if f"/{path}".endswith(ending)}
        best = max(ranks.values(), default=None)
        return [path for path, rank in ranks.items() if rank == best] or copied


def _base_name(path: str) -> str:
    """In lower case, as code from Windows and macOS spells includes either way."""
    return path.replace("\\", "/").rpartition("/")[2].lower()
