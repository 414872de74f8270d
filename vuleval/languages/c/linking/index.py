"""What a snapshot defines, by name. It moves from one snapshot to the next by the files that differ."""

from collections.abc import Callable, Iterable
from operator import itemgetter

from vuleval.languages.c.linking.files import Function, SourceFile
from vuleval.languages.c.linking.includes import Includes
from vuleval.languages.c.linking.triggers import Triggers
from vuleval.languages.c.summaries import Call, FileSummary
from vuleval.languages.c.syntax.plain import PlainCalls
from vuleval.languages.c.unread import Body, Unread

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

    def __init__(self, read: Callable[[Unread], Body] | None = None) -> None:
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

    def body(self, function: Function) -> Body:
        """Its calls and its mentions."""
        calls = function.definition.calls
        if not (isinstance(calls, Unread) and self._read):
            return calls, function.definition.mentions
        calls.body = calls.body or self._read(calls)
        return calls.body

    def plain(self, function: Function) -> PlainCalls | None:
        """A quicker way to some of its calls, if its body is unread C."""
        calls = function.definition.calls
        if not isinstance(calls, Unread):
            return None
        calls.plain = calls.plain or PlainCalls.of(calls)
        return calls.plain

    def uses(self, function: Function, names: Iterable[str]) -> Body:
        """At least the calls and mentions that have one of these names in them."""
        if not (plain := self.plain(function)):
            return self.body(function)
        calls: list[Call] = []
        for name in names:
            if (found := plain.to(name)) is None:
                return self.body(function)
            calls += found
        return tuple(calls), ()

    def functions(self, name: str) -> list[Function]:
        files = [self.files[path] for path in sorted(self.function_paths.get(name, ()))]
        return [Function(file, position) for file in files for position in file.positions[name]]
