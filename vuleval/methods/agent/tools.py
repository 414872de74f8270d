"""The tools that look into a tree. An answer depends on the tree's files alone, and is of bounded length."""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any, NamedTuple

from rapidfuzz import process

from vuleval.core.progress import counted
from vuleval.languages.c.declared import DECLARATION, FIELD
from vuleval.languages.c.linking.files import IndexedFunction, own_name, same_scope, split_name
from vuleval.languages.c.linking.linker import MOST_CALLERS, Linker, Span
from vuleval.languages.c.linking.survey import Kind
from vuleval.methods.agent.graphs import Graph
from vuleval.methods.agent.searching import BadCall, Search
from vuleval.methods.agent.trees import File, Tree

_WIDEST = 400
_MOST_MATCHES = 100
_MOST_DEFINITIONS = 10
_MOST_CALL_LINES = 8
# Of those that may declare a name. A common type is written in most files of a tree.
_MOST_FILES = 1000
_NAME = re.compile(r"(?:(?:struct|union|enum|class)\s+)?(.+?)(?:\(\))?")
_NARROW = "Give 'path' to choose among them."


class _Place(NamedTuple):
    kind: str
    file: File
    first: int
    last: int


def _narrow(text: str) -> str:
    return text if len(text) <= _WIDEST else f"{text[:_WIDEST]} [{len(text) - _WIDEST:,} more characters]"


def _fitting(lines: Iterable[str], room: int) -> list[str]:
    """At least one, so that a reader can always go on."""
    kept: list[str] = []
    for line in lines:
        if (room := room - len(line) - 1) < 0 and kept:
            break
        kept.append(line)
    return kept


def numbered(lines: Sequence[str], first: int, room: int) -> str:
    """Lines from the number `first` on, as many as fit."""
    kept = _fitting((f"{at}: {_narrow(line.rstrip())}" for at, line in enumerate(lines, first)), room)
    more = f"[It goes on to line {first + len(lines) - 1}: read from start={first + len(kept)}.]"
    return "\n".join(kept + [more] * (len(kept) < len(lines)))


def _where(function: IndexedFunction) -> str:
    return f"{function.definition.name} ({function.file.path}:{function.definition.start_line})"


def _at(spans: Iterable[Span]) -> str:
    lines = sorted({first for first, _ in spans})
    more = ", ..." * (len(lines) > _MOST_CALL_LINES)
    return f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:_MOST_CALL_LINES]))}{more}"


def arguments_of(text: str) -> dict[str, Any]:
    """Without those that are null."""
    try:
        given = json.loads(text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise BadCall(f"the arguments are not valid JSON ({error}). Send one JSON object.") from None
    if not isinstance(given, dict):
        raise BadCall("the arguments must be one JSON object, with a key for each.")
    return {key: value for key, value in given.items() if value is not None}


def checked(given: Mapping[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """Texts and whole numbers, as the schema has them. A number in quotes is read as one."""
    known, values = schema["properties"], dict[str, Any]()
    if given.keys() - known.keys() or {*schema["required"]} - given.keys():
        usage = ", ".join(f"'{name}'" + " (optional)" * (name not in schema["required"]) for name in known)
        raise BadCall(f"this tool takes {usage}, and was given {', '.join(map(repr, given))[:200] or 'nothing'}.")
    for name, value in given.items():
        if known[name]["type"] == "integer":
            if not (number := re.fullmatch(r"(?a)\s*(-?\d{1,12})(?:\.0*)?\s*", str(value))):
                raise BadCall(f"'{name}' must be a whole number.")
            values[name] = int(number[1])
        elif isinstance(value, str):
            values[name] = value.encode(errors="replace").decode()
        else:
            raise BadCall(f"'{name}' must be a string.")
    return values


class Tools:
    """`room` is the most characters in an answer, beside a line that says what was left out."""

    def __init__(self, tree: Tree, room: int) -> None:
        self._tree, self._room = tree, room
        self.by_name: dict[str, Callable[..., str]] = {
            "list": self.listing,
            "read": self.read,
            "grep": self.grep,
            "definition": self.definition,
            "callers": self.callers,
            "callees": self.callees,
        }

    def _bounded(self, lines: Sequence[str], advice: str) -> str:
        kept = _fitting(map(_narrow, lines), self._room)
        left = len(lines) - len(kept)
        return "\n".join(kept + [f"[{counted(left, 'more line')} left out. {advice}]"] * bool(left))

    def _path(self, given: str) -> str:
        """A file or a folder of the tree. It is looked up among the tree's names, and never on a disk."""
        tree = self._tree
        if given in tree.files:
            return given
        path = posixpath.normpath(given.strip().replace("\\", "/")).lstrip("/")
        path = "" if path == "." else path
        if not path or path in tree.files or tree.under(path):
            return path
        name = path.rpartition("/")[2][:200]
        near = [each for each in tree.files if f"/{each}".endswith(f"/{name}")][:5]
        near = near or [found[0] for found in process.extract(path[:200], list(tree.files), limit=3, score_cutoff=87)]
        advice = f"Did you mean {' or '.join(near)}?" if near else "Paths count from the top of the project: list '.'."
        raise BadCall(f"the project has no file or folder {given[:200]!r}. {advice}")

    def _among(self, files: Sequence[File], given: str) -> Sequence[File]:
        """Those that are, lie under or match a path."""
        if given not in self._tree.files and 0 < given.count("*") < 5 and len(given) < 200:
            pattern = given.removeprefix("./").replace("**/", "*")
            if not (matching := [file for file in files if fnmatchcase(file.path, pattern)]):
                raise BadCall(f"no path matches {given!r}. Give a file, a folder or a pattern such as 'src/*.c'.")
            return matching
        if not (path := self._path(given)):
            return files
        return [file for file in files if file.path == path or file.path.startswith(f"{path}/")]

    def listing(self, path: str = ".") -> str:
        if (folder := self._path(path)) in self._tree.files:
            return f"{folder} is a file of {counted(len(self._tree.lines(self._tree.files[folder])), 'line')}."
        inner = [each[len(folder) + bool(folder) :].partition("/") for each in self._tree.under(folder)]
        folders = Counter(name for name, slash, _ in inner if slash)
        files = sorted(
            (name for name, slash, _ in inner if not slash), key=lambda name: not self._is_code(folder, name)
        )
        lines = [f"{name}/ ({counted(count, 'file')})" for name, count in folders.items()] + files
        return self._bounded(lines, "Use grep or definition to find a file.") or "The project is empty."

    def _is_code(self, folder: str, name: str) -> bool:
        return bool(self._tree.files[posixpath.join(folder, name)].language)

    def _excerpt(self, file: File, first: int, last: int | None, room: int) -> str:
        lines = self._tree.lines(file)
        wanted = [line.decode() for line in lines[first - 1 : last]]
        return f"{file.path}, lines {first}-{first + len(wanted) - 1} of {len(lines)}\n{numbered(wanted, first, room)}"

    def has(self, path: str | None, line: int | None) -> bool:
        file = self._tree.files.get(path or "")
        return bool(file and line and line <= len(self._tree.lines(file)))

    def read(self, path: str, start: int = 1, end: int | None = None) -> str:
        if not (file := self._tree.files.get(self._path(path))):
            raise BadCall(f"{path[:200]!r} is a folder. Use list to see its files.")
        if (text := self._tree.text(file)) is None:
            raise BadCall(f"{file.path} is binary or is not available, and cannot be read.")
        if not text:
            return f"{file.path} is empty."
        first, last, size = max(start, 1), end if end and end > 0 else None, text.count(b"\n", 0, -1) + 1
        if first > min(size, last or size):
            raise BadCall(f"{file.path} has lines 1 to {size}. Give a 'start' among them, and an 'end' from there on.")
        return self._excerpt(file, first, last, self._room)

    def grep(self, pattern: str, path: str = ".") -> str:
        if not pattern:
            raise BadCall("the pattern is empty. Give a word or a regular expression.")
        found = Search(pattern).lines(self._tree, self._among(self._tree.by_interest, path))
        lines = [f"{file}:{number}: {_narrow(text.strip())}" for file, number, text in islice(found, _MOST_MATCHES + 1)]
        kept = _fitting(lines[:_MOST_MATCHES], self._room)
        more = ["[There are more matches. Narrow the pattern or the path.]"] * (len(kept) < len(lines))
        return "\n".join(kept + more) or "No line matches."

    def _using(self, graph: Graph, name: str, path: str, *kinds: Kind) -> list[File]:
        paths = set(graph.using(own_name(name), *kinds))
        return [file for file in self._among(self._tree.sources, path) if file.path in paths]

    def _functions(self, graph: Graph, name: str, path: str) -> Iterator[IndexedFunction]:
        scope, own = split_name(name)
        sources = (graph.index.files[file.path] for file in self._using(graph, name, path, Kind.FUNCTION))
        found = (IndexedFunction(file, at) for file in sources for at in file.positions.get(own, ()))
        return (each for each in found if not scope or (each.scope and same_scope(scope, each.scope)))

    def _declaring(self, graph: Graph, name: str, path: str) -> tuple[list[File], bool]:
        """Where it may be a macro or be declared, and whether those are all such files."""
        files = self._using(graph, name, path, Kind.MACRO, Kind.OUTSIDE)
        if len(files) <= _MOST_FILES:
            return files, True
        word = re.escape(own_name(name).encode())
        likely = re.compile(rb"%b\b(?:(?<=define\s%b)|\s*[{;=\[])" % (word, word))
        chosen = list(islice((file for file in files if likely.search(self._tree.code(file.path))), _MOST_FILES))
        return chosen, False

    def _places(self, graph: Graph, name: str, path: str, files: Sequence[File]) -> Iterator[_Place]:
        tree = self._tree
        for each in self._functions(graph, name, path):
            yield _Place("function", tree.files[each.file.path], each.definition.start_line, each.definition.end_line)
        for file in files:
            for macro in graph.index.files[file.path].macros.get(name, ()):
                lines, last = tree.lines(file), macro.line
                while last < len(lines) and lines[last - 1].rstrip().endswith(b"\\"):
                    last += 1
                yield _Place("macro", file, macro.line, last)
            for found in graph.declared(file.path).get(own_name(name), ()):
                yield _Place(found.kind, file, found.first, found.last)

    def _is_written(self, name: str, path: str) -> bool:
        words = [b" %b " % word for word in re.findall(rb"\w+", own_name(name).lower().encode())]
        longest = max(words, key=len, default=b"")
        return any(longest in self._tree.words(file) for file in self._among(self._tree.sources, path))

    @staticmethod
    def _name(given: str) -> str:
        if not (found := _NAME.fullmatch(given.strip()[:300])):
            raise BadCall("give one name, such as 'parse_header' or 'Pool::at'.")
        return found[1]

    def definition(self, name: str, path: str = ".") -> str:
        name = self._name(name)
        with self._tree.linked() as graph:
            files, are_all = self._declaring(graph, name, path)
            every = list(dict.fromkeys(self._places(graph, name, path, files)))
        passed_over = [f"[Too many files have that name, so only likely ones were read. {_NARROW}]"] * (not are_all)
        if not (places := [place for place in every if place.kind not in (DECLARATION, FIELD)] or every):
            advice = "A macro may make it, or it comes from a library: grep for it."
            advice = advice if self._is_written(name, path) else "Check its spelling."
            return " ".join([f"No definition of {name!r} was found in the C and C++ files.", advice, *passed_over])
        shown = places[: max(1, min(_MOST_DEFINITIONS, self._room // 1000))]
        room = self._room // len(shown)
        texts = [f"{kind} in {self._excerpt(file, first, last, room)}" for kind, file, first, last in shown]
        more = [f"[{counted(len(places) - len(shown), 'more definition')}. {_NARROW}]"] * (len(places) > len(shown))
        return "\n\n".join(texts + more + passed_over)

    def _targets(self, graph: Graph, name: str, path: str) -> tuple[list[IndexedFunction], list[str]]:
        """The functions of that name, and a line on those that are left out."""
        name = self._name(name)
        if not (found := list(self._functions(graph, name, path))):
            raise BadCall(
                f"no function {name!r} is defined there. For a macro, a pointer or a library's function, use grep."
            )
        left = len(found) - _MOST_DEFINITIONS
        return found[:_MOST_DEFINITIONS], [f"[{counted(left, 'more function')} of that name. {_NARROW}]"] * (left > 0)

    def callers(self, name: str, path: str = ".") -> str:
        with self._tree.linked() as graph:
            targets, lines = self._targets(graph, name, path)
            found = Linker(graph.index).callers(targets, most=MOST_CALLERS + 1)
        for target, callers in found.items():
            number = counted(min(len(callers), MOST_CALLERS), "direct caller")
            lines.append(f"{_where(target)} has {'more than ' * (len(callers) > MOST_CALLERS)}{number}")
            ordered = sorted(callers, key=lambda each: (each.file.auxiliary, each.file.path, each.position))
            lines += [f"  {_where(caller)}, at {_at(callers[caller])}" for caller in ordered]
        return self._bounded(lines, "Use grep with a path for the rest.")

    def callees(self, name: str, path: str = ".") -> str:
        with self._tree.linked() as graph:
            targets, lines = self._targets(graph, name, path)
            found = list(map(Linker(graph.index).links, targets))
        for target, (callees, unresolved, _) in zip(targets, found, strict=True):
            lines.append(f"{_where(target)} calls {counted(len(callees), 'function')} of the project")
            calls = [(min(spans), f"  {_where(callee)}, at {_at(spans)}") for callee, spans in callees.items()]
            calls += [(min(spans), f"  {it.name} (not resolved), at {_at(spans)}") for it, spans in unresolved.items()]
            lines += [text for _, text in sorted(calls)]
        return self._bounded(lines, "Read the function for the rest.")
