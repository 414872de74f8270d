"""One version of one file, arranged for looking names up."""

from functools import cached_property
from typing import NamedTuple

from vuleval.core.paths import is_auxiliary
from vuleval.core.summaries import Definition, FileSummary, Macro
from vuleval.corpus.linking.names import made_by_macro, own_name


def _names_in(definition: Definition) -> frozenset[str]:
    names = {mention[0] for mention in definition.mentions}
    for call in definition.calls:
        names.add(call.name)
        if call.arguments:
            names.update(call.arguments)
        if "(" in call.name and (made := made_by_macro(call.name)):
            names.update(made[:1], made[1])
    return frozenset(names)


class SourceFile:
    def __init__(self, path: str, summary: FileSummary, previous: "SourceFile | None" = None) -> None:
        self.path = path
        self.summary = summary
        self.folders: tuple[str, ...] = previous.folders if previous else tuple(path.split("/")[:-1])
        self.auxiliary: bool = previous.auxiliary if previous else is_auxiliary(path)
        self.header = path.rpartition(".")[2].lower() not in ("c", "cc", "cp", "cpp", "cxx", "c++")
        self.cpp = summary.language == "c++"
        self.positions: dict[str, list[int]] = {}
        for position, definition in enumerate(summary.definitions):
            self.positions.setdefault(own_name(definition.name), []).append(position)
        self.macros: dict[str, list[Macro]] = {}
        for macro in summary.macros:
            self.macros.setdefault(macro.name, []).append(macro)

        # Versions of a file share most bodies, as the very same objects.
        known = dict(zip(previous._bodies(), previous.names_by_position, strict=True)) if previous else {}
        self.names_by_position: list[frozenset[str]] = [
            known.get(body) or _names_in(definition)
            for body, definition in zip(self._bodies(), summary.definitions, strict=True)
        ]

    def _bodies(self) -> list[tuple[int, int]]:
        return [(id(definition.calls), id(definition.mentions)) for definition in self.summary.definitions]

    @cached_property
    def names(self) -> frozenset[str]:
        """Every name that its functions use."""
        return frozenset().union(*self.names_by_position)

    @property
    def is_program(self) -> bool:
        return "main" in self.positions

    def functions(self) -> list["Function"]:
        return [Function(self, position) for position in range(len(self.summary.definitions))]


class Function(NamedTuple):
    file: SourceFile
    position: int

    @property
    def definition(self) -> Definition:
        return self.file.summary.definitions[self.position]

    @property
    def place(self) -> tuple[str, int]:
        """For sorting."""
        return self.file.path, self.position
