"""Paired tests between entrants. For two single runs they are those of `vuleval compare`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vuleval.documents.document import Amount, Cell, Score
from vuleval.metrics.resampling import Difference, difference
from vuleval.metrics.values import Draws
from vuleval.report.analysis.comparison import LEVEL, p_text
from vuleval.report.analysis.contests import Contest, Entrant
from vuleval.store.artifacts import Artifact


def difference_cells(found: Difference) -> list[Cell]:
    """The difference, and its p-value."""
    value, _, low, high = found.value
    return [
        None if value is None else Score(value, low, high),
        None if found.p is None else Amount(found.p, p_text(found.p)),
    ]


@dataclass(frozen=True)
class Lead:
    over: Entrant
    difference: Difference
    # Whether the worst seed of the one beats the best seed of the other.
    in_every_seed: bool

    @property
    def is_real(self) -> bool:
        return self.difference.p is not None and self.difference.p < LEVEL and self.in_every_seed


class Tests:
    """Of one contest's main score."""

    def __init__(self, contest: Contest) -> None:
        self.contest = contest
        self._measured: dict[str, tuple[Draws, int]] = {}

    def _measure(self, run: Artifact) -> tuple[Draws, int]:
        contest, metric = self.contest, self.contest.metric
        if contest.task.is_binary:
            return contest.outcomes.draws(contest.outcomes.of(run).codes)[metric], contest.outcomes.clusters
        measured = contest.task.measure(run, groups=False)
        return next((found.draws[metric], found.clusters) for found in measured if metric in found.draws)

    def _mean(self, runs: Sequence[Artifact]) -> tuple[Draws, int]:
        for run in runs:
            if run.folder.name not in self._measured:
                self._measured[run.folder.name] = self._measure(run)
        own = [self._measured[run.folder.name] for run in runs]
        return Draws(np.mean([draws.values for draws, _ in own], axis=0), own[0][0].reason), own[0][1]

    def between(self, first: Entrant, second: Entrant) -> Difference:
        """Several seeds count by their mean."""
        (one, clusters), (other, _) = self._mean(first.runs), self._mean(second.runs)
        return difference(one, other, clusters)

    @cached_property
    def leads(self) -> list[Lead]:
        """The best over each of its rivals. It has to pass every one of these tests, so they need no correction."""
        if not self.contest.rivals:
            return []
        best, *others = self.contest.rivals

        def values(entrant: Entrant) -> list[float]:
            return [run.value(self.contest.metric) or 0 for run in entrant.scored]

        return [Lead(other, self.between(best, other), min(values(best)) > max(values(other))) for other in others]
