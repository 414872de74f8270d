"""Functions that a macro writes whole, as `GETTER(size)` may outside any function.

All that one use of a macro defines count as one function, whose text is that use. It is a caller like any other. It is
a callee only within its own file, since nothing but its expansion tells its names.
"""

from collections.abc import Callable, Container, Iterator
from functools import cached_property

from vuleval.languages.c.linking.files import IndexedFunction, SourceFile, parts_of
from vuleval.languages.c.linking.macros import Expander
from vuleval.languages.c.summaries import Body, Call, Definition, arguments_in


class Generated:
    """Those of one file. `expander` gives the macros that a line sees."""

    def __init__(self, file: SourceFile, expander: Callable[[int], Expander]) -> None:
        self._file, self._expander = file, expander
        self._names: dict[int, list[str]] = {}

    def functions(self, macros: Container[str] | None = None) -> Iterator[IndexedFunction]:
        """All, or those that these macros write."""
        summary = self._file.summary
        for position, use in enumerate(summary.macro_uses, len(summary.definitions)):
            if macros is None or use[1] in macros:
                if position not in self._names:
                    self._define(position, *use)
                yield from [IndexedFunction(self._file, position)] * bool(self._names[position])

    def _define(
        self, position: int, scope: str, macro: str, group: str, first: int, last: int, start: int, end: int
    ) -> None:
        arguments, expander = arguments_in(group), self._expander(first)
        names = self._names[position] = list(dict.fromkeys(expander.defined_by(macro, arguments)))
        if names:
            owner = "".join(f"{part}::" for part in parts_of(names[0])[:-1])
            name = f"{owner}{macro}({', '.join(filter(None, arguments))})" if names[1:] else names[0]
            call = Call(macro, 0, last - first, arguments, written=group)
            body = Body((call,), tuple([(each, (0,)) for each in arguments if each.isidentifier()]))
            self._file.generated[position] = Definition(scope + name, first, last, start, end, False, (0, -1), body)

    @cached_property
    def by_name(self) -> dict[str, list[IndexedFunction]]:
        found: dict[str, list[IndexedFunction]] = {}
        for function in self.functions():
            for name in self._names[function.position]:
                found.setdefault(name.rpartition("::")[2], []).append(function)
        return found
