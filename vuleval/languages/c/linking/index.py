"""What a snapshot defines, by name. It moves from one snapshot to the next by the files that differ."""

from collections.abc import Callable, Iterable
from operator import itemgetter

from vuleval.languages.c.calls import Body, Call, Code, UnreadBody
from vuleval.languages.c.linking.files import IndexedFunction, SourceFile
from vuleval.languages.c.linking.includes import Includes
from vuleval.languages.c.linking.triggers import Triggers
from vuleval.languages.c.summaries import FileSummary

_NOTHING = SourceFile("", FileSummary("c"))
_NAME = itemgetter(0)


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
        old = self.files.pop(path, None)
        new = SourceFile(path, summary, old) if summary else None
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
        if before.classes or before.aliases or after.classes or after.aliases:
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
