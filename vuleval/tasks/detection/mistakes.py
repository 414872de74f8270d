"""Picks a few wrong verdicts of a run. A failure is no verdict, and so is never one of them."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest

import numpy as np

from vuleval.core.progress import counted
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row
from vuleval.tasks.base.measured import Mistake, Mistakes
from vuleval.tasks.detection.outcomes import Outcomes


def one_per_fix(ranked: Iterable[tuple[str, Mistake]]) -> Iterator[Mistake]:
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


def _label(function: Row) -> str:
    return ", ".join(["vulnerable", *filter(None, function["types"] or ())]) if function["label"] else "safe"


def wrong_verdicts(run: Artifact, most: int) -> Mistakes:
    """As many misses as false alarms, those that the method was surest of first."""
    outcomes = Outcomes(run)
    verdicts = outcomes.of(run)
    missed, false = ((outcomes.labels == label) & (verdicts.codes == 1 - label) for label in (1, 0))

    def ranked(kind: str, wrong: np.ndarray, sign: int) -> Iterator[tuple[str, Mistake]]:
        trials, functions = np.nonzero(wrong)
        doubt = np.zeros(len(functions)) if verdicts.scores is None else verdicts.scores[trials, functions]
        for at in np.argsort(sign * doubt, kind="stable"):
            function = int(functions[at])
            yield outcomes.fixes[function], Mistake(kind, outcomes.ids[function].as_py(), int(trials[at]))

    chosen = _in_turn(map(one_per_fix, [ranked("Missed", missed, 1), ranked("False alarm", false, -1)]), most)
    totals = f"{counted(int(missed.sum()), 'miss', 'misses')} and {counted(int(false.sum()), 'false alarm')}"
    return Mistakes(chosen, totals, _label, lambda row: "vulnerable" if row["predicted"] else "safe")
