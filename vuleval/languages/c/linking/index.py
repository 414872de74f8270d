"""What a snapshot defines and includes, by name. It moves from one snapshot to the next by the files that differ."""

import posixpath
from collections.abc import Callable, Iterable, Mapping
from itertools import takewhile
from operator import eq, itemgetter

from vuleval.languages.c.linking.files import IndexedFunction, SourceFile
from vuleval.languages.c.linking.standard import HEADERS
from vuleval.languages.c.linking.triggers import Triggers
from vuleval.languages.c.summaries import Body, Call, Code, FileSummary, UnreadBody

_NOTHING = SourceFile("", FileSummary("c"))
_NAME = itemgetter(0)


def closeness(file: SourceFile, other: SourceFile) -> tuple[int, bool]:
    """Greater for a nearer file: the folders in common, then whether `other` lies in the last of them."""
    common = sum(takewhile(bool, map(eq, file.folders, other.folders)))
    return common, common == len(other.folders)


def _reachable(start: Iterable[str], step: Callable[[str], Iterable[str]]) -> frozenset[str]:
    seen = frontier = set(start)
    while frontier:
        frontier = set().union(*map(step, frontier)) - seen
        seen |= frontier
    return frozenset(seen)


class Includes:
    """Which files a file sees, worked out without the build's include path."""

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


def _move(table: dict[str, set[str]], path: str, old: Iterable[str], new: Iterable[str]) -> None:
    for name in set(old).symmetric_difference(new):
        paths = table.setdefault(name, set())
        paths ^= {path}
        if not paths:
            del table[name]


class Index:
    """`read` is needed only for summaries whose bodies are unread."""

    def __init__(self, read: Callable[[Code], Body] | None = None) -> None:
        self._read = read
        self.files: dict[str, SourceFile] = {}
        self.includes = Includes(self.files)
        self.triggers = Triggers()
        # Each maps a name without its scope to the paths that define it.
        self.function_paths: dict[str, set[str]] = {}
        self.made_name_paths: dict[str, set[str]] = {}
        self.macro_paths: dict[str, set[str]] = {}
        # Aliases of types and namespaces are among these.
        self.class_paths: dict[str, set[str]] = {}

    def put(self, path: str, summary: FileSummary | None) -> None:
        """Add or replace a file, or remove it with None. Linkers made before this are stale."""
        self.put_file(path, SourceFile(path, summary, self.files.get(path)) if summary else None)

    def put_file(self, path: str, new: SourceFile | None) -> None:
        """As `put`, with a file that other indexes may hold too."""
        old = self.files.pop(path, None)
        if new:
            self.files[path] = new
        elif not old:
            return
        self.includes.replace(path, old, new)
        before, after = old or _NOTHING, new or _NOTHING
        if before.positions.keys() != after.positions.keys():
            _move(self.function_paths, path, before.positions, after.positions)
            _move(self.made_name_paths, path, *([n for n in f.positions if "(" in n] for f in (before, after)))
        if before.replacements != after.replacements:
            _move(self.macro_paths, path, map(_NAME, before.replacements), map(_NAME, after.replacements))
            self.triggers.replace(before.replacements, after.replacements)
        _move(self.class_paths, path, before.classes | before.aliases, after.classes | after.aliases)

    def body(self, function: IndexedFunction) -> Body:
        body = function.definition.body
        if not isinstance(body, UnreadBody):
            return body
        assert self._read is not None
        body.read = body.read or self._read(body.code)
        return body.read

    def plain(self, function: IndexedFunction) -> UnreadBody | None:
        """Its body, if that is unread C, whose spelling is a quicker way to some of its calls."""
        body = function.definition.body
        return body if isinstance(body, UnreadBody) and body.is_plain else None

    def uses(self, function: IndexedFunction, names: Iterable[str]) -> Body:
        """At least the calls and mentions that have one of these names in them."""
        if not (plain := self.plain(function)):
            return self.body(function)
        calls: list[Call] = []
        for name in names:
            if (found := plain.calls_to(name)) is None:
                return self.body(function)
            calls += found
        return Body(tuple(calls))

    def functions(self, name: str) -> list[IndexedFunction]:
        files = [self.files[path] for path in sorted(self.function_paths.get(name, ()))]
        return [IndexedFunction(file, position) for file in files for position in file.positions[name]]
