"""What a snapshot defines and includes, by name. It moves from one snapshot to the next by the files that differ.

A file is outlined only when the concordance says that it may hold what is asked for.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import cached_property
from operator import attrgetter
from weakref import WeakValueDictionary

from vuleval.languages.c.linking.concordance import Concordance, entries_of
from vuleval.languages.c.linking.files import IndexedFunction, SourceFile
from vuleval.languages.c.linking.includes import Includes
from vuleval.languages.c.linking.made import MadeNames
from vuleval.languages.c.linking.survey import SHOWS_CPP, Kind, keys_of
from vuleval.languages.c.linking.triggers import Triggers
from vuleval.languages.c.paths import language_of
from vuleval.languages.c.summaries import Body, Call, Code, FileSummary, UnreadBody

_MOST_BYTES = 320 * 2**20
# The functions of a name keep their files in memory.
_MOST_NAMES, _MOST_FUNCTION_NAMES = 50_000, 4000
_MOST_ANSWERS = 500_000


class _Files(Mapping[str, SourceFile]):
    """Holds the latest outlines. An older one stays the same object for as long as anyone else holds it."""

    def __init__(self, includes: Includes, outline: Callable[[str], FileSummary]) -> None:
        self._places, self._outline = includes.places, outline
        self._held: dict[str, SourceFile] = {}
        self._alive: WeakValueDictionary[str, SourceFile] = WeakValueDictionary()
        self._bytes = 0

    def __getitem__(self, path: str) -> SourceFile:
        if file := self._held.get(path):
            return file
        if not (file := self._alive.get(path)):
            place = self._places[path]
            file = self._alive[path] = SourceFile(path, self._outline(path), place.folders, place.auxiliary)
        while self._held and self._bytes > _MOST_BYTES:
            self._bytes -= self._held.pop(next(iter(self._held))).weight
        self._held[path] = file
        self._bytes += file.weight
        return file

    def forget(self, path: str) -> None:
        self._alive.pop(path, None)
        if file := self._held.pop(path, None):
            self._bytes -= file.weight

    def __contains__(self, path: object) -> bool:
        return path in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


class Homes:
    """The paths that define each name, without its scope. `names` gives those that a file defines."""

    def __init__(self, index: "Index", kind: Kind, names: Callable[[SourceFile], Container[str]]) -> None:
        self._files, self._places, self._concordance = index.files, index.includes.places, index.concordance
        self._kind, self._names, self._may_be = kind, names, index.concordance.may_be(kind)
        self._candidates: dict[str, list[str]] = {}
        self._found: dict[str, frozenset[str]] = {}
        # What each file was asked and has answered. It outlasts the file's outline, and changes to other files.
        self._answers: dict[str, dict[str, bool]] = {}
        self._answered = 0

    def forget(self, path: str = "") -> None:
        self._answers.pop(path, None)
        self._candidates.clear()
        self._found.clear()

    def candidates(self, name: str) -> list[str]:
        """No file is outlined for this, and some may turn out not to define it."""
        if name not in self._candidates:
            if len(self._candidates) >= _MOST_NAMES:
                self.forget()
            self._candidates[name] = list(filter(self._places.__contains__, self._concordance.paths(self._kind, name)))
        return self._candidates[name]

    def among(self, name: str, paths: Container[str]) -> set[str]:
        return {path for path in self.candidates(name) if path in paths and self._defines(path, name)}

    def _defines(self, path: str, name: str) -> bool:
        if (answer := self._answers.get(path, {}).get(name)) is None:
            self._answered += 1
            if self._answered % _MOST_ANSWERS == 0:
                self._answers.clear()
            answer = self._answers.setdefault(path, {})[name] = name in self._names(self._files[path])
        return answer

    def __getitem__(self, name: str) -> frozenset[str]:
        if name not in self._found:
            self._found[name] = frozenset(self.among(name, self._places))
        return self._found[name]

    def __contains__(self, name: str) -> bool:
        return self._may_be(name) and any(self._defines(path, name) for path in self.candidates(name))


class Index:
    """`outline` gives the summary of the file that is at a path now. `read` is needed if its bodies are unread."""

    def __init__(
        self,
        concordance: Concordance,
        outline: Callable[[str], FileSummary],
        read: Callable[[Code], Body] | None = None,
    ) -> None:
        self.concordance, self._read = concordance, read
        self.includes = Includes()
        self.files = _Files(self.includes, outline)
        self.triggers = Triggers(concordance)
        self.function_paths = Homes(self, Kind.FUNCTION, attrgetter("positions"))
        self.macro_paths = Homes(self, Kind.MACRO, attrgetter("macros"))
        # Aliases of types and namespaces are among these.
        self.class_paths = Homes(self, Kind.OUTSIDE, attrgetter("type_names"))
        self.declaring_paths = Homes(self, Kind.OUTSIDE, attrgetter("declarations"))
        self._tables = [table for table in vars(self).values() if isinstance(table, Homes)]
        self._functions: dict[str, list[IndexedFunction]] = {}
        self.made = MadeNames(concordance, self.includes)

    @classmethod
    def of(cls, summaries: Mapping[str, FileSummary]) -> "Index":
        """Of files that are all read already. It knows callees, and cannot search for callers."""
        entries = entries_of(list(enumerate(map(keys_of, summaries.values()))))
        index = cls(Concordance(list(summaries), entries), summaries.__getitem__)
        for path, summary in summaries.items():
            index.put(path, summary.includes)
        return index

    def put(self, path: str, includes: tuple[str, ...] | None) -> None:
        """Adds or replaces a file, or removes it with None. Linkers made before this are stale."""
        self.includes.replace(path, includes)
        self.files.forget(path)
        self._functions.clear()
        for table in self._tables:
            table.forget(path)
        self.made.note_change(path)

    @cached_property
    def making_names(self) -> list[str]:
        return self.concordance.making_names()

    @cached_property
    def _may_show_cpp(self) -> set[str]:
        named = (path for path in self.concordance.all_paths if language_of(path) == "c++")
        return {*self.concordance.paths(Kind.TRAIT, SHOWS_CPP), *named}

    @cached_property
    def may_be_programs(self) -> set[str]:
        return set(self.concordance.paths(Kind.FUNCTION, "main"))

    def may_be_cpp(self, path: str) -> bool:
        return path in self._may_show_cpp

    def sees_cpp(self, path: str) -> bool:
        """Whether any file of its unit is C++."""
        return any(self.files[each].cpp for each in filter(self._may_show_cpp.__contains__, self.includes.unit(path)))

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
        if name not in self._functions:
            if len(self._functions) >= _MOST_FUNCTION_NAMES:
                self._functions.clear()
            files = [self.files[path] for path in sorted(self.function_paths[name])]
            self._functions[name] = [IndexedFunction(file, at) for file in files for at in file.positions[name]]
        return self._functions[name]
