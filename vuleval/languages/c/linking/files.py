"""One version of one file, arranged for looking names up, and the parts of names: `ns::Pool::at`, `PREFIX(scan)`."""

from collections.abc import Set
from functools import cached_property, lru_cache
from typing import NamedTuple

from vuleval.languages.c.linking.survey import word_of
from vuleval.languages.c.paths import is_header, may_be_table
from vuleval.languages.c.summaries import Body, Class, Definition, FileSummary, Macro, UnreadBody, arguments_in

Scope = tuple[str, ...]

_FEW_NAMES = 8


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


def _names_in(body: Body) -> set[str]:
    names = {name for name, _ in body.mentions}
    for call in body.calls:
        names.add(word_of(call.name))
        if call.arguments:
            names.update(call.arguments)
        if "(" in call.name and (made := made_by_macro(call.name)):
            names.update(made[:1], made[1])
    return names


def names_of(body: Body | UnreadBody) -> Set[str]:
    """All that it writes, or at least those that could be calls, macros or their arguments."""
    return body.words if isinstance(body, UnreadBody) else _names_in(body)


def _written(body: Body | UnreadBody, names: Set[str]) -> Set[str]:
    # A search for a few names is quicker than a set of words for every function, and needs no memory.
    if isinstance(body, UnreadBody) and len(names) < _FEW_NAMES:
        source = body.code.source
        if not any(map(source.__contains__, names)) and source.isascii():
            return frozenset()
    return names & names_of(body)


class SourceFile:
    def __init__(self, path: str, summary: FileSummary, folders: tuple[str, ...], auxiliary: bool) -> None:
        self.path = path
        # What looks like a function in a table is more often Perl, Tcl or a manual's example.
        self.summary = summary = summary._replace(definitions=()) if may_be_table(path) else summary
        self.folders, self.auxiliary = folders, auxiliary
        self.header = is_header(path)
        # Its macros' uses are its rows, and each includer gives them a meaning of its own.
        self.is_table = self.header and bool(summary.macro_uses) and not summary.definitions
        self.cpp = summary.language == "c++"
        self.positions: dict[str, list[int]] = {}
        for position, definition in enumerate(summary.definitions):
            self.positions.setdefault(own_name(definition.name), []).append(position)
        self.is_program = "main" in self.positions
        self.classes: dict[str, list[Class]] = {}
        for record in summary.classes:
            self.classes.setdefault(own_name(record.name), []).append(record)
        self.aliases: dict[str, list[tuple[str, str, str]]] = {}
        for alias in summary.aliases:
            self.aliases.setdefault(own_name(alias[0]), []).append(alias)
        # What macros write, by positions that follow those of the definitions. A linker fills it in.
        self.generated: dict[int, Definition] = {}
        self.type_names = self.classes.keys() | self.aliases.keys()
        # About how many bytes it keeps alive once it has been searched.
        code = sum(each.end_byte - each.start_byte for each in summary.definitions)
        self.weight = 2000 + 5 * code + 1500 * len(summary.definitions) + 600 * len(summary.macros)

    def users(self, names: Set[str]) -> list[tuple["IndexedFunction", Set[str]]]:
        """The functions that write some of the names, each with those."""
        written = [_written(definition.body, names) for definition in self.summary.definitions]
        return [(IndexedFunction(self, at), found) for at, found in enumerate(written) if found]

    @cached_property
    def macros(self) -> dict[str, list[Macro]]:
        macros: dict[str, list[Macro]] = {}
        for macro in self.summary.macros:
            macros.setdefault(macro.name, []).append(macro)
        return macros

    @cached_property
    def declarations(self) -> dict[str, list[tuple[Scope, str]]]:
        """The C++ variables and prototypes outside classes, each with its namespace, and its type or signature."""
        found: dict[str, list[tuple[Scope, str]]] = {}
        for name, text in self.summary.variables + self.summary.prototypes:
            scope, own = split_name(name)
            found.setdefault(own, []).append((scope, text))
        return found

    @cached_property
    def uses_given(self) -> dict[str, list[int]]:
        """The positions of the macros' uses, by each of their arguments."""
        found: dict[str, list[int]] = {}
        for position, use in enumerate(self.summary.macro_uses, len(self.summary.definitions)):
            for argument in arguments_in(use[2]):
                found.setdefault(argument, []).append(position)
        return found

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
        definitions = self.file.summary.definitions
        return definitions[self.position] if self.position < len(definitions) else self.file.generated[self.position]

    @property
    def scope(self) -> Scope:
        """The namespaces and classes around it."""
        name = self.definition.name
        return split_name(name)[0] if "::" in name else ()
