"""The callers and callees of the functions that fixes were cut into, as rows."""

from collections.abc import Iterable, Sequence
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

from vuleval.core.hashing import opaque_id
from vuleval.core.records import MISSING_OBJECT
from vuleval.datasets.dependencies.snapshots import Fault, Snapshot
from vuleval.languages.c.linking.files import IndexedFunction, own_name
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.linking.linker import MOST_CALLERS, Linker, Span
from vuleval.languages.c.words import C_KEYWORDS
from vuleval.store.tables import Row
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


def _called(index: Index, function: IndexedFunction) -> Iterable[str]:
    plain = index.plain(function)
    return plain.applied - C_KEYWORDS if plain else [call.name for call in index.body(function).calls]


def call_lines(spans: Sequence[Span]) -> list[int]:
    return sorted({first for first, _ in spans})


def place_of(function: IndexedFunction) -> Row:
    return {"path": function.file.path, "name": function.definition.name, "start_line": function.definition.start_line}


class DependencyFinder:
    """Gathers the rows of one fix after another."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.dependencies: list[Row] = []
        self.unresolved: list[Row] = []
        # How many functions have more callers than are kept.
        self.limited = 0
        self.faults: set[Fault] = set()

    def add_fix(self, parent: str, targets: Sequence[Target]) -> None:
        snapshot = self._snapshot
        snapshot.move_to(parent)
        matches = [(target, _match(snapshot.index, target)) for target in targets]
        self.faults |= {(snapshot.item(target.path), NOT_FOUND, None) for target, function in matches if not function}
        found = [(target, function) for target, function in matches if function]
        changed = {function for target, function in found if target.label}
        linker = Linker(snapshot.index)
        linked = {function: linker.links(function) for _, function in found}
        callers = linker.callers(linked.keys(), linked, MOST_CALLERS + 1)
        for target, function in found:
            rows = []
            for callee, spans in linked[function].callees.items():
                related = any(first <= line <= last for first, last in spans for line in target.changed_lines or ())
                rows.append(self._row(target, "callee", callee, spans, related))
            for caller, spans in islice(callers[function].items(), MOST_CALLERS):
                rows.append(self._row(target, "caller", caller, spans, caller in changed))
            # By id, which hints at nothing.
            kept = sorted(filter(None, rows), key=itemgetter("dependency_id"))
            for row in kept if len(callers[function]) > MOST_CALLERS else ():
                row["caller_limit"] = MOST_CALLERS
            self.dependencies += kept
            self.limited += len(callers[function]) > MOST_CALLERS
            self.unresolved += [
                {"function_id": target.function_id, "call_lines": call_lines(spans), **call._asdict()}
                for call, spans in sorted(linked[function].unresolved.items())
            ]
        paths = {it.file.path for one in linked for it in (*linked[one].callees, *callers[one])}
        called = {name for one in linked for name in _called(snapshot.index, one) if name not in one.file.positions}
        public = [one for one in linked if not linker.is_private(one) and len(callers[one]) <= MOST_CALLERS]
        calling = {own_name(one.definition.name) for one in public}
        self.faults.update(snapshot.faults(paths.union(target.path for target in targets), called, calling))

    def _row(self, target: Target, kind: str, other: IndexedFunction, spans: list[Span], related: bool) -> Row | None:
        try:
            code = self._snapshot.code(other)
        except MissingObjectError:
            # Its summary was cached while the clone still had it.
            self.faults.add((self._snapshot.item(other.file.path), MISSING_OBJECT, None))
            return None
        return {
            "dependency_id": opaque_id(target.function_id, kind, other.file.path, other.definition.start_byte),
            "function_id": target.function_id,
            "kind": kind,
            **place_of(other),
            "code": code,
            "call_lines": call_lines(spans),
            "related": related,
        }
