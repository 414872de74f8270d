"""A run's rows of `scores.parquet`, and what a reader of them must be told."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vuleval.core.progress import counted
from vuleval.documents.document import Cell, Score
from vuleval.metrics.names import CONSTANT, FEW_POSITIVES

LOW_COVERAGE = 0.95
# They read no context, whatever a run offers them.
_CONTEXT_FREE = ("always", "never", "coin", "length")


@dataclass(frozen=True)
class ScoredRun:
    """One run's rows, by group and metric."""

    facts: dict[str, Any]
    cells: Mapping[tuple[str, str], dict[str, Any]]
    is_baseline: bool = False

    def value(self, metric: str, group: str = "all") -> float | None:
        return self.cells[group, metric]["value"] if (group, metric) in self.cells else None

    def score(self, metric: str, group: str = "all") -> Score | None:
        row = self.cells.get((group, metric))
        return Score(row["value"], row["low"], row["high"]) if row and row["value"] is not None else None

    @property
    def is_oracle(self) -> bool:
        return self.facts["context"] == "upper" and self.facts["method"] not in _CONTEXT_FREE

    @property
    def notes(self) -> list[str]:
        return [note for note in self.facts["notes"] if self.is_oracle or note != "oracle context"]

    @property
    def marks(self) -> list[str]:
        """What must stand beside the method's name wherever it is shown."""
        notes = self.facts["notes"]
        found = {
            "oracle": self.is_oracle,
            "stand-in": self.facts["stand_in"],
            "stand-in retriever": any(note.startswith("retriever stand-in") for note in notes),
            "reimplementation": "reimplementation" in notes,
            "reimplemented retriever": "retriever reimplementation" in notes,
            "vuleval's rules": any(note.startswith("vuleval's own rules") for note in notes),
            "synthetic training": any(note.startswith("trained on synthetic ") for note in notes),
            "leak": any(note.startswith("leak: ") for note in notes),
            "provisional": "provisional" in notes,
        }
        return [mark for mark, holds in found.items() if holds]

    @property
    def context(self) -> str:
        facts = self.facts
        if facts["method"] in _CONTEXT_FREE:
            return ""
        return f"{facts['retriever']}, k={facts['k']}" if facts["retriever"] else facts["context"] or ""


def seed_groups(runs: Sequence[ScoredRun]) -> list[list[ScoredRun]]:
    """Runs that differ in their seed alone, together."""
    groups: dict[str, list[ScoredRun]] = {}
    for run in sorted(runs, key=lambda run: run.facts["seed"]):
        groups.setdefault(run.facts["setting"], []).append(run)
    return list(groups.values())


def mean_of(runs: Sequence[ScoredRun], metric: str, group: str = "all") -> float | None:
    values = [value for run in runs if (value := run.value(metric, group)) is not None]
    return statistics.fmean(values) if len(values) == len(runs) else None


def summary_cell(runs: Sequence[ScoredRun], metric: str, group: str = "all") -> Cell:
    """One run's score and interval, or the mean and standard deviation over seeds."""
    if len(runs) == 1:
        return runs[0].score(metric, group)
    values = [value for run in runs if (value := run.value(metric, group)) is not None]
    return Score(statistics.fmean(values), spread=statistics.stdev(values)) if len(values) == len(runs) else None


def _named(own: Sequence[ScoredRun]) -> str:
    """One setting, which no other in its table can be taken for."""
    first = own[0].facts["run"]
    return first if len(own) == 1 else f"{first} (mean of {len(own)} seeds)"


def few_warning(number: int, *nouns: str) -> list[str]:
    return [f"Only {counted(number, *nouns)}: scores and intervals are mostly noise."] * (number < FEW_POSITIVES)


def coverage_warnings(runs: Sequence[ScoredRun], answer: str = "a verdict on") -> list[str]:
    # Rounded down, so that a share under the bound never reads as the bound.
    return [
        f"{run.facts['run']} has low coverage: it gave {answer} {math.floor(100 * share + 1e-9)}% of the sample."
        for run in runs
        if (share := run.value("coverage") or 0) < LOW_COVERAGE
    ]


def warnings_for(runs: Sequence[ScoredRun], metric: str = "mcc", words: str = "MCC") -> list[str]:
    """What a reader of one detection table must not overlook."""
    found = few_warning(runs[0].facts["positives"], "vulnerable function")
    baselines = seed_groups([run for run in runs if run.is_baseline and run.facts["method"] != "coin"])
    for own in seed_groups([run for run in runs if not run.is_baseline]):
        rivals = [other for other in baselines if own[0].is_oracle or not other[0].is_oracle]
        best, value = max(rivals, key=lambda other: mean_of(other, metric) or 0, default=None), mean_of(own, metric)
        if best and value is not None and value <= (mean_of(best, metric) or 0):
            found.append(f"{_named(own)} does not beat the baseline '{best[0].facts['method']}' on {words}.")
    # Run by run, as a mean would hide the one seed that collapsed.
    for run in runs:
        if run.facts["method"] not in CONSTANT and (rate := run.value("alarm_rate")) in (0, 1):
            found.append(f"{run.facts['run']} is constant: it calls {'every' if rate else 'no'} function vulnerable.")
    return found + coverage_warnings(runs)
