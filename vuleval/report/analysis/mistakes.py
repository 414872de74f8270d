"""Picks a few wrong verdicts of a run. A failure is no verdict, and so is never one of them."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np

from vuleval.core.type_table import NO_VULNERABILITY
from vuleval.report.analysis.contests import TYPES, Contest
from vuleval.store.artifacts import Artifact
from vuleval.tasks.detection.verdicts import Judged

MISS, FALSE_ALARM, WRONG_TYPE = "Missed", "False alarm", "Wrong type"


class Mistake(NamedTuple):
    kind: str
    function_id: str
    trial: int


class Mistakes(NamedTuple):
    chosen: list[Mistake]
    # How many verdicts are wrong, by kind. Each trial counts.
    totals: dict[str, int]


def _varied(ranked: Iterable[tuple[str, Mistake]]) -> Iterator[Mistake]:
    """The first of each fix, as the functions of one fix tend to fail alike."""
    seen = set()
    for fix, mistake in ranked:
        if fix not in seen:
            seen.add(fix)
            yield mistake


def _in_turn(kinds: Iterable[Iterator[Mistake]], most: int) -> list[Mistake]:
    lists = [list(islice(kind, most)) for kind in kinds]
    taken = set(islice(filter(None, chain.from_iterable(zip_longest(*lists))), most))
    return [mistake for own in lists for mistake in own if mistake in taken]


def _wrong_types(run: Artifact, most: int) -> Mistakes:
    judged, wrong = Judged(run), []
    for row, at in zip(judged.rows, judged.function_of.tolist(), strict=True):
        function = judged.functions[at]
        if row["predicted_type"] and row["predicted_type"] not in (function["types"] or [NO_VULNERABILITY]):
            fix = function["fix_id"] or row["function_id"]
            wrong.append((fix, Mistake(WRONG_TYPE, row["function_id"], row["trial"])))
    return Mistakes(_in_turn([_varied(sorted(wrong, key=lambda pair: pair[1]))], most), {WRONG_TYPE: len(wrong)})


def mistakes_of(contest: Contest, run: Artifact, most: int) -> Mistakes:
    """As many misses as false alarms, those that the method was surest of first."""
    if contest.kind == TYPES:
        return _wrong_types(run, most)
    outcomes = contest.outcomes
    verdicts, totals = outcomes.of(run), {}

    def ranked(kind: str, label: int) -> Iterator[tuple[str, Mistake]]:
        trials, functions = np.nonzero((outcomes.labels == label) & (verdicts.codes == 1 - label))
        totals[kind] = len(functions)
        doubt = np.zeros(len(functions)) if verdicts.scores is None else verdicts.scores[trials, functions]
        for at in np.argsort(doubt if label else -doubt, kind="stable"):
            function = int(functions[at])
            yield outcomes.fixes[function], Mistake(kind, outcomes.ids[function].as_py(), int(trials[at]))

    return Mistakes(_in_turn([_varied(ranked(MISS, 1)), _varied(ranked(FALSE_ALARM, 0))], most), totals)
