"""Functions that a macro writes whole, as `GETTER(size)` may outside any function.

All that one use of a macro defines count as one function, whose text is that use. It is a caller like any other, and a
callee in its own file. In C++ the file's includers see it too, and in C `neighbours` says who does.
"""

from collections.abc import Callable, Container, Iterable, Iterator
from functools import cached_property

from vuleval.languages.c.linking.files import IndexedFunction, SourceFile, parts_of
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.linking.macros import Expander, fields_made, macro_homes
from vuleval.languages.c.linking.templates import heads_of
from vuleval.languages.c.summaries import INCLUDED, Body, Call, Definition, arguments_in

ByName = dict[str, list[IndexedFunction]]


def merged(tables: Iterable[ByName]) -> ByName:
    found: ByName = {}
    for table in tables:
        found |= {name: found.get(name, []) + functions for name, functions in table.items()}
    return found


def made_fields(index: Index, file: SourceFile, owner: str) -> dict[str, str]:
    """Those that macros declare in a class, or in a table that it includes."""
    found: dict[str, str] = {}
    for _, name, group, line, *_ in [use for use in file.summary.macro_uses if use[0] == f"{owner}::"]:
        rows = [(name, group)]
        if name == INCLUDED:
            tables = [it for it in sorted(index.includes.unit(file.path)) if f"/{it}".endswith(f"/{group}")]
            rows = [row[1:3] for path in tables[:1] for row in index.files[path].summary.macro_uses]
        for macro, arguments in rows:
            above = [each for each in file.macros.get(macro, ()) if each.line < line]
            above = above or [
                it for home in sorted(macro_homes(index, file, macro)) for it in index.files[home].macros[macro]
            ]
            found.update(fields_made(above[-1], arguments) if above else ())
    return found


class Generated:
    """Those of one file. `expander` gives the macros that a line sees."""

    def __init__(self, index: Index, file: SourceFile, expander: Callable[[int], Expander]) -> None:
        self._index, self._file, self._expander = index, file, expander
        self._names: dict[int, list[str]] = {}

    def functions(self, macros: Container[str] | None = None) -> Iterator[IndexedFunction]:
        """All, or those that these macros write."""
        summary = self._file.summary
        for position, use in enumerate(summary.macro_uses, len(summary.definitions)):
            if macros is None or use[1] in macros:
                yield from [IndexedFunction(self._file, position)] * bool(self.names_at(position))

    def names_at(self, position: int) -> list[str]:
        if position not in self._names:
            summary = self._file.summary
            self._define(position, *summary.macro_uses[position - len(summary.definitions)])
        return self._names[position]

    def consulted_at(self, position: int) -> Iterable[str]:
        """At least the macros that the names at this position rest on."""
        summary = self._file.summary
        return self._expander(summary.macro_uses[position - len(summary.definitions)][3]).consulted

    def _define(
        self, position: int, scope: str, macro: str, group: str, first: int, last: int, start: int, end: int
    ) -> None:
        arguments = arguments_in(group)
        heads = list(self._expander(first).defined_by(macro, arguments))
        names = self._names[position] = list(dict.fromkeys(name for name, _ in heads))
        if names:
            scope = scope or self._scope_of_row(macro)
            owner = "".join(f"{part}::" for part in parts_of(names[0])[:-1])
            name = f"{owner}{macro}({', '.join(filter(None, arguments))})" if names[1:] else names[0]
            call = Call(macro, 0, last - first, arguments, written=group)
            body = Body((call,), tuple([(each, (0,)) for each in arguments if each.isidentifier()]))
            # In a class, `static` hides nothing from other files.
            static = not scope and all(is_static for _, is_static in heads)
            self._file.generated[position] = Definition(scope + name, first, last, start, end, static, (0, -1), body)

    def _scope_of_row(self, macro: str) -> str:
        """The class or namespace in which a table is included while its macro writes functions."""
        name = self._file.path.rpartition("/")[2]
        homes = sorted(macro_homes(self._index, self._file, macro)) if self._file.is_table else []
        for home in map(self._index.files.__getitem__, homes):
            for scope, kind, path, line, *_ in home.summary.macro_uses:
                if kind == INCLUDED and path.rpartition("/")[2] == name:
                    above = [each for each in home.macros[macro] if each.line < line]
                    if above and heads_of(above[-1].parameters, above[-1].body):
                        return scope
        return ""

    @cached_property
    def by_name(self) -> ByName:
        found: ByName = {}
        for function in self.functions():
            for name in self._names[function.position]:
                found.setdefault(name.rpartition("::")[2], []).append(function)
        return found
