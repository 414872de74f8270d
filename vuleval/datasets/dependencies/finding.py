"""The callers and callees of one fix's functions, as rows."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from vuleval.core.hashing import opaque_id
from vuleval.core.records import MISSING_OBJECT
from vuleval.datasets.dependencies.snapshots import Snapshot
from vuleval.languages.c.linking.files import IndexedFunction
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.linking.linker import Linker, Span
from vuleval.languages.c.linking.names import own_name
from vuleval.system.git.repository import MissingObjectError

NOT_FOUND = "the engine did not find some functions"


class Target(NamedTuple):
    """The columns of `functions` that are needed here."""

    function_id: str
    path: str
    name: str
    start_line: int
    end_line: int
    start_byte: int
    label: int
    changed_lines: Sequence[int]


class Dependency(NamedTuple):
    """A row of `dependencies`."""

    dependency_id: str
    function_id: str
    kind: str
    path: str
    name: str
    start_line: int
    code: str
    call_lines: list[int]
    related: bool


def _match(index: Index, target: Target) -> IndexedFunction | None:
    """The engine's function for a row. Another engine than the slicer's may draw its edges a little differently."""
    if not (file := index.files.get(target.path)):
        return None
    named = [IndexedFunction(file, position) for position in file.positions.get(own_name(target.name), ())]
    for function in named or file.functions():
        if function.definition.start_byte == target.start_byte:
            return function
    overlapping = [
        function
        for function in named
        if function.definition.start_line <= target.end_line and target.start_line <= function.definition.end_line
    ]
    return overlapping[0] if len(overlapping) == 1 else None


def call_lines(spans: Sequence[Span]) -> list[int]:
    return [spans[0][0]] if len(spans) == 1 else sorted({first for first, _ in spans})


class FixDependencies:
    """`snapshot` must stand at the fix's parent for as long as this is used."""

    def __init__(self, snapshot: Snapshot, targets: Sequence[Target]) -> None:
        self._snapshot = snapshot
        self._linker = Linker(snapshot.index)
        matches = [(target, _match(snapshot.index, target)) for target in targets]
        self._targets = [(target, function) for target, function in matches if function]
        self._changed = {function for target, function in self._targets if target.label}
        self.unresolved: list[dict[str, Any]] = []
        # (item, reason, detail), complete once `rows` has ended.
        self.faults = set(snapshot.faults())
        self.faults |= {(snapshot.item(target.path), NOT_FOUND, None) for target, found in matches if not found}

    def rows(self) -> Iterator[list[Dependency]]:
        """Those of each function, by id, which hints at nothing."""
        linked = {function: self._linker.links(function) for _, function in self._targets}
        callers = self._linker.callers(linked.keys(), linked)
        for target, function in self._targets:
            links = linked[function]
            rows = [
                self._row(target, "callee", callee, spans, _overlap(spans, target.changed_lines))
                for callee, spans in links.callees.items()
            ]
            rows += [
                self._row(target, "caller", caller, spans, caller in self._changed)
                for caller, spans in callers[function].items()
            ]
            yield sorted(filter(None, rows))
            self.unresolved += [
                {"function_id": target.function_id, "call_lines": call_lines(spans), **call._asdict()}
                for call, spans in sorted(links.unresolved.items())
            ]

    def _row(
        self, target: Target, kind: str, other: IndexedFunction, spans: list[Span], related: bool
    ) -> Dependency | None:
        path, definition = other.file.path, other.definition
        try:
            code = self._snapshot.code(other)
        except MissingObjectError:
            # Its summary was cached while the clone still had it.
            self.faults.add((self._snapshot.item(path), MISSING_OBJECT, None))
            return None
        own_id = opaque_id(target.function_id, kind, path, definition.start_byte)
        name, line = definition.name, definition.start_line
        return Dependency(own_id, target.function_id, kind, path, name, line, code, call_lines(spans), related)


def _overlap(spans: Iterable[Span], lines: Sequence[int]) -> bool:
    return bool(lines) and any(first <= line <= last for first, last in spans for line in lines)
