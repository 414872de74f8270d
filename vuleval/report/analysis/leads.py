"""Paired tests: between the entrants of a contest, and between the two runs of `vuleval compare`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vuleval.core.progress import counted
from vuleval.documents.document import Amount, Cell, Score, Table
from vuleval.metrics.names import FEW_POSITIVES
from vuleval.metrics.resampling import Difference, Draws, difference
from vuleval.report.analysis.contests import Contest, Entrant
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row
from vuleval.tasks.base.task import Task
from vuleval.tasks.detection.verdicts import Judged

LEVEL = 0.05


def p_text(p: float | None) -> str:
    return "n/a" if p is None else "<0.01" if p < 0.01 else f"{p:.2f}" if abs(p - LEVEL) > 0.01 else f"{p:.3f}"


def conclusion(row: Row) -> str:
    if row["p"] is None:
        return f"The runs cannot be compared on {row['metric']}: {row['reason'] or 'the sample has too few fixes'}."
    if row["p"] >= LEVEL:
        return f"The difference in {row['metric']} could be chance (p {p_text(row['p'])})."
    leader = row["first"] if row["difference"] > 0 else row["second"]
    return f"{leader} leads in {row['metric']}, by more than chance on this sample (p {p_text(row['p'])})."


def comparison_table(task: Task, rows: Sequence[Row]) -> Table:
    main = next(row for row in rows if row["metric"] == task.headline.metric)
    cells: list[list[Cell]] = [
        [
            row["metric"],
            row["first_value"],
            row["second_value"],
            None if row["difference"] is None else Score(row["difference"], row["low"], row["high"]),
            p_text(row["p"]),
        ]
        for row in rows
    ]
    notes = [conclusion(main), "Among this many metrics, one may pass 0.05 by chance: choose yours beforehand."]
    notes += [
        f"{main[side]}: {'; '.join(main[f'{side}_notes'])}." for side in ("first", "second") if main[f"{side}_notes"]
    ]
    size, nouns = task.evidence(main)
    warnings = [f"With only {counted(size, *nouns)}, intervals and p-values are themselves rough."]
    caption = "In percent, with 95% intervals from resampling whole fixes."
    header = ["Metric", main["first"], main["second"], "Difference", "p"]
    title = f"{main['first']} against {main['second']}"
    return Table(title, header, cells, caption, notes, warnings * (size < FEW_POSITIVES))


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
            return Judged(run).draws()[metric], contest.outcomes.clusters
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
