"""The columns of the table that `vuleval table` prints, and what a reader must know of its rows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from vuleval.core.errors import UsageError
from vuleval.documents.document import Cell, Score, percent
from vuleval.metrics.names import AMOUNTS, TRUSTED_GROUP
from vuleval.report.analysis.contests import Entrant
from vuleval.store.tables import Row
from vuleval.tasks.base.task import Task
from vuleval.tasks.tables.headings import direction, group_heading, group_named, metric_heading, metric_named
from vuleval.tasks.tables.scored import (
    LOOKING_UP,
    LOW_COVERAGE,
    ScoredRun,
    coverage_warnings,
    few_warning,
    sample_notes,
    shown_cell,
)

_ALL = "all"
_MEANINGS = {
    "oracle": "An oracle is given context that comes from the fix, which no real detector has.",
    "stand-in": "A stand-in ran on other weights than the method's own, so its scores are not that method's.",
    "reimplement": "A reimplementation is vuleval's code for a published method, and not its authors'.",
    "leak": "A method marked as a leak was trained on some of the test functions.",
    "superseded": "A newer run of the same method has replaced a superseded one.",
    "provisional": "A provisional run has failures that may not recur.",
    "not isolated": f"A method that was not isolated {LOOKING_UP}.",
    "with network": f"A method with network {LOOKING_UP}.",
}


class Column(NamedTuple):
    group: str
    metric: str

    def stored(self, runs: Sequence[ScoredRun]) -> list[Row]:
        return [run.cells[self.group, self.metric] for run in runs if (self.group, self.metric) in run.cells]

    def heading(self) -> str:
        if self.group == TRUSTED_GROUP:
            return "Trusted " + re.sub("^[A-Z](?=[a-z])", lambda first: first[0].lower(), metric_heading(self.metric))
        return metric_heading(self.metric) + f", {group_heading(self.group)}" * (self.group != _ALL)


def choose_columns(
    task: Task, runs: Sequence[ScoredRun], metrics: Sequence[str], groups: Sequence[str]
) -> list[Column]:
    """Each metric on each group that has it. Coverage is added where a run has failures."""
    known = {Column(*cell) for run in runs for cell in run.cells}
    chosen = list(dict.fromkeys(group_named(text, {each.group for each in known}) for text in groups)) or [_ALL]
    names = [metric_named(text, {each.metric for each in known}) for text in metrics]
    wanted = dict.fromkeys(names or task.tabled or [task.headline.metric])
    columns = [Column(group, metric) for group in chosen for metric in wanted if Column(group, metric) in known]
    for group in chosen:
        own = sorted(each.metric for each in known if each.group == group)
        lacking = {*wanted} if wanted.keys().isdisjoint(own) else {*names} - {each.metric for each in columns}
        if lacking:
            raise UsageError(f"the group {group} has no {', '.join(sorted(lacking))}. Choose from {', '.join(own)}.")
    trusted = Column(TRUSTED_GROUP, task.headline.metric)
    if not metrics and not groups and trusted in known and "trusted labels" not in sample_notes(runs):
        columns.insert(1, trusted)
    for group in chosen:
        coverage = Column(group if Column(group, "coverage") in known else _ALL, "coverage")
        # Beside the whole sample's, a group's own has something to tell only where it is low.
        enough = LOW_COVERAGE if _ALL in chosen and group != _ALL else 1
        if coverage not in columns and any((row["value"] or 0) < enough for row in coverage.stored(runs) if row["n"]):
            columns.append(coverage)
    return columns


def _sizes(column: Column, rows: Sequence[Entrant]) -> dict[tuple[int, int], Row]:
    """There are several where the runs' groups differ, as those after each model's own cut-off do."""
    return {(cell["n"], cell["positives"]): cell for row in rows for cell in column.stored(row.scored)}


def _may_win(row: Entrant) -> bool:
    return not row.is_oracle and not row.scored[0].is_superseded


def cells_of(column: Column, rows: Sequence[Entrant], intervals: bool) -> list[Cell]:
    """Values that read the same are equally good."""
    cells = [shown_cell(row.scored, column.metric, column.group) for row in rows]
    sign = direction(column.metric, column.group) * (len(_sizes(column, rows)) == 1)
    scores = {at: cell for at, cell in enumerate(cells) if isinstance(cell, Score)}
    ranks = {at: sign * float(percent(score.value)) for at, score in scores.items() if sign and _may_win(rows[at])}
    for at, score in scores.items():
        is_best = len(ranks) > 1 and ranks.get(at) == max(ranks.values())
        cells[at] = replace(score if intervals else Score(score.value), is_best=is_best)
    return cells


def best_first(rows: Sequence[Entrant], column: Column) -> list[Entrant]:
    def rank(row: Entrant) -> tuple[object, ...]:
        value = row.value(column.metric, column.group)
        return not _may_win(row), value is None, -(direction(column.metric, column.group) or 1) * (value or 0)

    return sorted(rows, key=rank)


def _by_group(columns: Sequence[Column]) -> list[Column]:
    """The first column of each part of the sample."""
    groups = dict.fromkeys(column.group for column in columns if column.group != _ALL)
    return [next(column for column in columns if column.group == group) for group in groups]


def _subject(column: Column) -> str:
    if column.group == TRUSTED_GROUP:
        return "The part with trusted labels"
    return f"The group {group_heading(column.group)}"


def table_notes(task: Task, rows: Sequence[Entrant], columns: Sequence[Column], intervals: bool) -> Iterator[str]:
    for column in _by_group(columns):
        sizes = " or ".join(map(task.size, _sizes(column, rows).values()))
        yield f"{_subject(column)}: {sizes}."
    if amounts := dict.fromkeys(metric_heading(each.metric) for each in columns if each.metric in AMOUNTS):
        yield f"Not in percent: {', '.join(amounts)}."
    if lower := dict.fromkeys(metric_heading(each.metric) for each in columns if direction(each.metric, _ALL) < 0):
        yield f"Lower is better in {', '.join(lower)}."
    if seeded := [f"{row.name.bare} ({len(row.runs)})" for row in rows if len(row.runs) > 1]:
        yield f"The mean{' ± the standard deviation' * intervals} over several seeds: {', '.join(seeded)}."
    marks = [mark for row in rows for mark in row.name.marks]
    yield from (meaning for start, meaning in _MEANINGS.items() if any(mark.startswith(start) for mark in marks))
    reasons = {
        run.cells[column]["reason"] if column in run.cells else "the run has no such score": None
        for row in rows
        for run in row.scored
        for column in columns
        if run.value(column.metric, column.group) is None
    }
    yield from [f"n/a: {'; '.join(map(str, reasons))}."] * bool(reasons)


def _is_above_zero(row: Entrant, metric: str) -> bool:
    """A trivial baseline could be only by luck."""
    return not row.is_baseline and all((score := run.score(metric)) and (score.low or 0) > 0 for run in row.scored)


def table_warnings(task: Task, rows: Sequence[Entrant], columns: Sequence[Column]) -> Iterator[str]:
    size, nouns = task.evidence(rows[0].scored[0].facts)
    yield from (few := few_warning(size, *nouns))
    for column in () if few else _by_group(columns):
        size, nouns = min(map(task.evidence, _sizes(column, rows).values()))
        yield from (f"{_subject(column)} has o{text[1:]}" for text in few_warning(size, *nouns))
    if task.headline.needs_proof and not any(_is_above_zero(row, task.headline.metric) for row in rows):
        yield f"No method is shown to have a {task.headline.words} above 0, so their order may be chance."
    if uneven := [column.heading() for column in columns if len(_sizes(column, rows)) > 1]:
        yield f"The methods were scored on different samples under {'; '.join(uneven)}, so none is marked as the best."
    for row in rows:
        worst = min(row.scored, key=lambda run: run.value("coverage") or 0)
        yield from coverage_warnings([replace(worst, facts=worst.facts | {"run": row.name.bare})], "an answer on")
