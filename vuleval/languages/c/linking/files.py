"""One version of one file, arranged for looking names up, and the parts of names: `ns::Pool::at`, `PREFIX(scan)`."""

from collections.abc import Collection, Iterable
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import NamedTuple

from vuleval.languages.c.paths import is_auxiliary, is_header
from vuleval.languages.c.summaries import Body, Class, Definition, FileSummary, Macro, UnreadBody
from vuleval.languages.c.words import words_in

Scope = tuple[str, ...]
# A macro's name, parameters and body.
Replacement = tuple[str, tuple[str, ...] | None, tuple[str, ...]]

_FEW_NAMES = 8
_WITHOUT_LINE = attrgetter("name", "parameters", "body")


@lru_cache(maxsize=1 << 16)
def split_name(name: str) -> tuple[Scope, str]:
    """(the namespaces and classes around it, its own name). The `::` in `operator std::string` divides nothing."""
    end = min(at for at in (name.find("("), name.find("operator "), len(name)) if at >= 0)
    *scope, own = name[:end].split("::")
    return tuple(filter(None, scope)), own + name[end:]


@lru_cache(maxsize=1 << 16)
def parts_of(name: str) -> Scope:
    """The parts of a class's or a namespace's name."""
    return tuple(filter(None, name.split("::")))


def own_name(name: str) -> str:
    return split_name(name)[1] if "::" in name else name


def made_by_macro(name: str) -> tuple[str, tuple[str, ...]] | None:
    """(the macro, its arguments) for `PREFIX(scan)`, and None for any other name."""
    macro, opening, rest = name.partition("(")
    if not opening or macro.startswith("operator"):
        return None
    return macro, tuple(argument.strip() for argument in rest.removesuffix(")").split(","))


def same_scope(one: Scope, other: Scope) -> bool:
    """Whether both can spell one scope. `using namespace` and macros hide outer namespaces, so only the ends count."""
    return all(a == b for a, b in zip(reversed(one), reversed(other), strict=False))


def shared_depth(inner: Scope, outer: Scope) -> int:
    """How much of `inner` is covered if `outer` encloses it, and otherwise -1."""
    if not outer:
        return 0
    return next((end for end in range(len(inner), 0, -1) if same_scope(inner[:end], outer)), -1)


def _names_in(body: Body | UnreadBody) -> Iterable[str]:
    if isinstance(body, UnreadBody):
        return words_in(body.code.source)
    names = {name for name, _ in body.mentions}
    for call in body.calls:
        names.add(call.name)
        if call.arguments:
            names.update(call.arguments)
        if "(" in call.name and (made := made_by_macro(call.name)):
            names.update(made[:1], made[1])
    return names


def _written(body: Body | UnreadBody, names: set[str]) -> Collection[str]:
    if not isinstance(body, UnreadBody):
        return names.intersection(_names_in(body))
    # A search for a few names is quicker than a set of words for every function, and needs no memory.
    source = body.code.source
    if len(names) < _FEW_NAMES and source.isascii() and not any(map(source.__contains__, names)):
        return ()
    return names & body.words


class SourceFile:
    def __init__(self, path: str, summary: FileSummary, previous: "SourceFile | None" = None) -> None:
        self.path = path
        self.summary = summary
        self.folders: tuple[str, ...] = previous.folders if previous else tuple(path.split("/")[:-1])
        self.auxiliary: bool = previous.auxiliary if previous else is_auxiliary(path)
        self.header = is_header(path)
        self.cpp = summary.language == "c++"
        self.positions: dict[str, list[int]] = {}
        for position, definition in enumerate(summary.definitions):
            self.positions.setdefault(own_name(definition.name), []).append(position)
        self.is_program = "main" in self.positions
        self.replacements: set[Replacement] = set(map(_WITHOUT_LINE, summary.macros))
        self.classes: dict[str, list[Class]] = {}
        for record in summary.classes:
            self.classes.setdefault(own_name(record.name), []).append(record)
        self.aliases: dict[str, list[tuple[str, str]]] = {}
        for alias in summary.aliases:
            self.aliases.setdefault(own_name(alias[0]), []).append(alias)

        self._names: set[str] | None = None
        if previous and previous._names is not None:
            # Versions of a file share most bodies, as the very same objects.
            known = {id(old.body) for old in previous.summary.definitions}
            fresh = [new.body for new in summary.definitions if id(new.body) not in known]
            self._names = previous._names
            self._names.update(*map(_names_in, fresh))

    def users(self, names: set[str]) -> list[tuple["IndexedFunction", Collection[str]]]:
        """The functions that write some of the names, each with those, and perhaps a few more."""
        if self._names is None:
            self._names = set().union(*(_names_in(each.body) for each in self.summary.definitions))
        if names.isdisjoint(self._names):
            return []
        hits = names & self._names
        written = [_written(definition.body, hits) for definition in self.summary.definitions]
        return [(IndexedFunction(self, at), found) for at, found in enumerate(written) if found]

    @cached_property
    def macros(self) -> dict[str, list[Macro]]:
        """Most versions of a file are replaced before anything is linked in them."""
        macros: dict[str, list[Macro]] = {}
        for macro in self.summary.macros:
            macros.setdefault(macro.name, []).append(macro)
        return macros

    @cached_property
    def redefined(self) -> set[str]:
        return {name for name, macros in self.macros.items() if len(macros) > 1}

    def functions(self) -> list["IndexedFunction"]:
        return [IndexedFunction(self, position) for position in range(len(self.summary.definitions))]


class IndexedFunction(NamedTuple):
    file: SourceFile
    position: int

    @property
    def definition(self) -> Definition:
        return self.file.summary.definitions[self.position]

    @property
    def scope(self) -> Scope:
        """The namespaces and classes around it."""
        name = self.definition.name
        return split_name(name)[0] if "::" in name else ()
