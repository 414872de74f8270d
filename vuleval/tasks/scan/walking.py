"""Walks through a tree's findings as a reader would: best first, and reading each function that one names."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vuleval.core.scans import LEVELS, Alarm
from vuleval.store.schemas import FLAG, FLOAT, INT, INTS, TEXT, TEXTS, table
from vuleval.tasks.scan.outlines import Span, number_of
from vuleval.tasks.scan.pairs import Place, Target

Mask = NDArray[np.bool_]
# How close a finding comes to a target, the closest first.
MATCHES = ("line", "function", "near")
# A finding in a target is a `line` match this near to a changed line.
_NEAR_LINES = 5
_ODD = np.uint64(0x9E3779B97F4A7C15)

ALARMS = table(
    path=TEXT, line=INT, score=FLOAT, cwe=TEXT, message=TEXT, rule=TEXT, level=TEXT,
    trace_paths=TEXTS, trace_lines=INTS,
)  # fmt: skip
# The numbers stand for the file, for the function or else the line, and for all functions of that name in the file.
_PLACE = table(function=TEXT, length=INT, file=INT, unit=INT, namesakes=INT, judged=FLAG)
PLACED = pa.unify_schemas([ALARMS, _PLACE])


def _columns(rows: Sequence[Sequence[Any]], schema: pa.Schema) -> list[pa.Array]:
    return [pa.array([row[at] for row in rows], field.type) for at, field in enumerate(schema)]


def _valid(line: int | None) -> int | None:
    return line if line and 0 < line < 2**31 else None


def alarms_table(alarms: Sequence[Alarm]) -> pa.Table:
    def cells(alarm: Alarm) -> tuple[Any, ...]:
        trace = [(path, _valid(line)) for path, line in alarm.trace]
        return alarm.path, _valid(alarm.line), *alarm[2:-1], *(zip(*trace, strict=True) if trace else (None, None))

    return pa.Table.from_arrays(_columns(list(map(cells, alarms)), ALARMS), schema=ALARMS)


def _unit(path: str | None, span: Span) -> int:
    return number_of(path, span.name, span.ordinal)


def placed(alarms: pa.Table, spans: Iterable[Span | None], judged: bool = False) -> pa.Table:
    """With the function that each lies in. If that one was `judged`, it lies in no other that shares its line."""
    known: dict[tuple[str | None, Span | int | None], tuple[Any, ...]] = {}
    rows = []
    for path, line, span in zip(alarms["path"].to_pylist(), alarms["line"].to_pylist(), spans, strict=True):
        if (key := (path, span or line)) not in known:
            name, length = (span.name, span.last - span.first + 1) if span else (None, 0)
            unit = _unit(path, span) if span else number_of(path, None, line)
            known[key] = name, length, number_of(path), unit, number_of(path, name), judged
        rows.append(known[key])
    return pa.Table.from_arrays([*alarms.columns, *_columns(rows, _PLACE)], schema=PLACED)


def _numbers(found: pa.Table, column: str, absent: float = 0) -> NDArray[Any]:
    return found[column].fill_null(absent).to_numpy()


@dataclass(frozen=True)
class Sieve:
    """Which findings count. Rules are patterns in lower case. A finding without a level passes any."""

    rules: Sequence[str] = ()
    skipped_rules: Sequence[str] = ()
    level: str = LEVELS[0]

    def _passes(self, rule: str | None) -> bool:
        wanted, skipped = (
            any(fnmatchcase((rule or "").lower(), pattern) for pattern in patterns)
            for patterns in (self.rules or ["*"], self.skipped_rules)
        )
        return wanted and not skipped

    def kept(self, found: pa.Table, files: Collection[str]) -> Mask:
        """With a hint of `files`, findings elsewhere cost the reader nothing."""
        rules = pa.array(filter(self._passes, found["rule"].unique().to_pylist()), TEXT)
        too_low = pa.array(LEVELS[: LEVELS.index(self.level)], TEXT)
        kept = pc.and_not(pc.is_in(found["rule"], rules), pc.is_in(found["level"], too_low)).to_numpy()
        return kept & np.isin(_numbers(found, "file"), [number_of(path) for path in files]) if files else kept


class Walk(NamedTuple):
    """The findings in the order of reading, and then those that do not count."""

    findings: pa.Table
    # For each one that counts, how many lines have been read when its turn comes.
    lines_read: NDArray[np.int64]


def walk(found: pa.Table, counted: Mask, seed: int, former: Mapping[Place, Place] | None = None) -> Walk:
    """Ties are shuffled by the functions' `former` names. So a method that cannot see the fix has one order."""
    units = _numbers(found, "unit")
    names = units.copy()
    for (path, span), (old_path, old_span) in (former or {}).items():
        if (path, span.name, span.ordinal) != (old_path, old_span.name, old_span.ordinal):
            names[units == _unit(path, span)] = _unit(old_path, old_span)
    shuffled = (names ^ np.int64(seed)).view(np.uint64) * _ODD
    shuffled = (shuffled ^ (shuffled >> np.uint64(31))) * _ODD
    order = np.lexsort((_numbers(found, "line"), shuffled, -_numbers(found, "score", -np.inf), ~counted))
    read = order[: counted.sum()]
    firsts, charges = np.unique(units[read], return_index=True)[1], np.zeros(len(read), dtype=np.int64)
    charges[firsts] = _numbers(found, "length")[read[firsts]]
    return Walk(found.take(order), np.cumsum(charges) - charges)


def _traced(found: pa.Table, target: Target) -> Mask:
    paths, lines = (found[column].combine_chunks() for column in ("trace_paths", "trace_lines"))
    numbers = lines.flatten().fill_null(0).to_numpy()
    inside = pc.equal(paths.flatten(), target.path).fill_null(False).to_numpy(zero_copy_only=False)
    inside &= (target.span.first <= numbers) & (numbers <= target.span.last)
    traced = np.zeros(len(found), dtype=bool)
    traced[pc.list_parent_indices(paths).to_numpy()[inside]] = True
    return traced


def matched(
    done: Walk, targets: Sequence[Target], neighbours: Iterable[tuple[str, str]], misplaced: Mask
) -> tuple[NDArray[Any], list[Mask]]:
    """For each finding that counts, its match as a place in `MATCHES` or -1. For each target, the findings in it."""
    found = done.findings.slice(0, len(done.lines_read))
    lines, files = _numbers(found, "line"), _numbers(found, "file")
    units, by_line = _numbers(found, "unit"), ~found["judged"].to_numpy()
    near = np.isin(_numbers(found, "namesakes"), [number_of(*neighbour) for neighbour in neighbours])
    close, inside = np.zeros_like(near), []
    for target in targets:
        within = (files == number_of(target.path)) & (target.span.first <= lines) & (lines <= target.span.last)
        inside.append(within & (by_line | (units == _unit(target.path, target.span))))
        reach = range(-_NEAR_LINES, _NEAR_LINES + 1)
        close |= inside[-1] & np.isin(lines, [line + step for line in target.changes for step in reach])
        near |= _traced(found, target)
    return np.select([close, np.any(inside, axis=0), near & ~misplaced[: len(found)]], range(len(MATCHES)), -1), inside
