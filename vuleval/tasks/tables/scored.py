"""Runs' rows of `scores.parquet` as a table with a row for each, which every task's tables are made of."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vuleval.core.display import titled
from vuleval.core.progress import counted
from vuleval.documents.document import Amount, Cell, Marked, Score, Table
from vuleval.metrics.names import AMOUNTS, CONSTANT, FEW_POSITIVES, TRUSTED_GROUP

LOW_COVERAGE = 0.95
# From these scores up, a mistake in the study is likelier than so good a detector.
_NEAR_PERFECT = {"mcc": 0.9, "macro_f1": 0.9, "pr_auc": 0.98, "net_recall": 0.75}
USUAL_CAUSES = (
    "The usual causes are test functions or their copies in the training data, a method that sees the labels or the "
    "fix, and a shortcut such as a telling name or comment. Check those first, and run 'vuleval audit'."
)
# A run with one of these notes could have looked up the answers. Each is given with its mark.
_UNGUARDED = {"not isolated": "not isolated", "isolated, with network": "with network"}
LOOKING_UP = "could have looked up the answers"
# They read no context, whatever a run offers them.
_CONTEXT_FREE = ("always", "never", "coin", "length")
# Each maps a heading to its group and metric.
Columns = Mapping[str, tuple[str, str]]

UNITS = "In percent, with 95% intervals."
NAMING_CVE = "whose tree names its CVE"
_OF_THE_SAMPLE = re.compile(
    r"synthetic data|trusted labels|(?:limit|after|view|scope|budget|split seed|split at) \S+"
    rf"|\S+ without a known type left out|\S+ fix(?:es)? (?:without a target left out|{NAMING_CVE})"
)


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
    def is_superseded(self) -> bool:
        return bool(self.facts.get("superseded"))

    @property
    def has_low_coverage(self) -> bool:
        return (self.value("coverage") or 0) < LOW_COVERAGE

    @property
    def is_near_perfect(self) -> bool:
        """Where that calls for doubt: on real data, and in a run that is not marked as unfit already."""
        if self.is_oracle or self.is_superseded or "synthetic data" in self.facts["notes"]:
            return False
        # Where nearly all are vulnerable, any ranking has a high PR AUC.
        mixed = self.facts["positives"] < _NEAR_PERFECT["pr_auc"] * self.facts["n"]
        bounds = {metric: least for metric, least in _NEAR_PERFECT.items() if mixed or metric != "pr_auc"}
        return any((self.value(metric) or 0) >= least for metric, least in bounds.items())

    @property
    def openings(self) -> list[str]:
        """The marks that say why it could have looked up the answers."""
        return [mark for note, mark in _UNGUARDED.items() if note in self.facts["notes"]]

    @property
    def notes(self) -> list[str]:
        return [note for note in self.facts["notes"] if self.is_oracle or note != "oracle context"]

    @property
    def marks(self) -> list[str]:
        """What must stand beside the method's name wherever it is shown."""
        notes = self.facts["notes"]
        found = {
            "superseded": self.is_superseded,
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
        return [mark for mark, holds in found.items() if holds] + self.openings

    @property
    def context(self) -> str:
        facts = self.facts
        if facts["method"] in _CONTEXT_FREE:
            return ""
        return f"{facts['retriever']}, k={facts['k']}" if facts["retriever"] else facts["context"] or ""


def seed_groups(runs: Sequence[ScoredRun]) -> list[list[ScoredRun]]:
    """Runs that differ in their seed alone, together."""
    groups: dict[tuple[str, bool], list[ScoredRun]] = {}
    for run in sorted(runs, key=lambda run: run.facts["seed"]):
        groups.setdefault((run.facts["setting"], run.is_superseded), []).append(run)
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


def amount(value: float, low: float | None = None, high: float | None = None) -> Amount:
    """A small one, such as a cheap model's cost, keeps two digits."""

    def text(number: float) -> str:
        return f"{number + 0:,.{max(2, 1 - math.floor(math.log10(abs(number) or 1)))}f}"

    return Amount(value, text(value) + ("" if low is None or high is None else f" [{text(low)}, {text(high)}]"))


def shown_cell(runs: Sequence[ScoredRun], metric: str, group: str) -> Cell:
    if metric not in AMOUNTS:
        return summary_cell(runs, metric, group)
    return None if (value := mean_of(runs, metric, group)) is None else amount(value)


def few_warning(number: int, *nouns: str) -> list[str]:
    return [f"Only {counted(number, *nouns)}: scores and intervals are mostly noise."] * (number < FEW_POSITIVES)


def coverage_warnings(runs: Sequence[ScoredRun], answer: str = "a verdict on") -> list[str]:
    # Rounded down, so that a share under the bound never reads as the bound.
    return [
        f"{run.facts['run']} has low coverage: it gave {answer} {math.floor(100 * share + 1e-9)}% of the sample."
        for run in runs
        if (share := run.value("coverage") or 0) < LOW_COVERAGE
    ]


def doubts(runs: Sequence[ScoredRun]) -> list[str]:
    """Of scores that are likely wrong."""
    found = [
        f"{run.facts['run']}: no threshold on its scores gives its verdicts; the closest differs on {100 * share:.2g}% "
        "of them. PR AUC, ROC AUC and VD-S rest on the scores, and the rest on the verdicts. A score must be higher "
        "the likelier a function is vulnerable, and not the confidence in the verdict."
        for run in runs
        if not run.is_superseded and (share := run.value("off_threshold"))
    ]
    if names := [run.facts["run"] for run in runs if run.is_near_perfect]:
        found.append(f"A near-perfect score on real data is rarely right: {', '.join(names)}. {USUAL_CAUSES}")
    return found


def _unbeaten(runs: Sequence[ScoredRun], metric: str, words: str) -> Iterator[str]:
    """One sentence for each baseline that some method does not beat."""
    baselines = seed_groups([run for run in runs if run.is_baseline and run.facts["method"] != "coin"])
    settings = seed_groups([run for run in runs if not run.is_baseline])
    behind: dict[str, list[list[ScoredRun]]] = {}
    for own in settings:
        rivals = [other for other in baselines if own[0].is_oracle or not other[0].is_oracle]
        best, value = max(rivals, key=lambda other: mean_of(other, metric) or 0, default=None), mean_of(own, metric)
        if best and value is not None and value <= (mean_of(best, metric) or 0):
            behind.setdefault(best[0].facts["method"], []).append(own)
    uses = Counter(own[0].facts["method"] for own in seed_groups(runs))

    def name(own: Sequence[ScoredRun], is_listed: bool) -> str:
        facts = own[0].facts
        short = facts.get("name") or facts["method"] * (is_listed and uses[facts["method"]] == 1)
        return (short or facts["run"]) + f" (mean of {len(own)} seeds)" * (len(own) > 1)

    for baseline, losers in behind.items():
        claim = f"not beat the baseline '{baseline}' on {words}"
        if len(losers) == 1:
            yield f"{name(losers[0], False)} does {claim}."
        else:
            yield f"{len(losers)} methods do {claim}: {', '.join(sorted(name(own, True) for own in losers))}."


def warnings_for(runs: Sequence[ScoredRun], metric: str = "mcc", words: str = "MCC") -> list[str]:
    """What a reader of one detection table must not overlook."""
    found = few_warning(runs[0].facts["positives"], "vulnerable function") + doubts(runs)
    runs = [run for run in runs if not run.is_superseded]
    found += _unbeaten(runs, metric, words)
    # Run by run, as a mean would hide the one seed that collapsed.
    for run in runs:
        if run.facts["method"] not in CONSTANT and (rate := run.value("alarm_rate")) in (0, 1):
            found.append(f"{run.facts['run']} is constant: it calls {'every' if rate else 'no'} function vulnerable.")
    return found + coverage_warnings(runs)


def overall(metrics: Mapping[str, str]) -> Columns:
    return {heading: ("all", metric) for heading, metric in metrics.items()}


def headed(runs: Sequence[ScoredRun], metrics: Mapping[str, str]) -> tuple[Columns, list[str]]:
    """The columns of a main table, whose first score also stands there for trusted labels, and a note on that."""
    (heading, metric), *rest = metrics.items()
    cell = TRUSTED_GROUP, metric
    sizes = sorted({run.cells[cell]["n"] for run in runs if cell in run.cells})
    if not sizes or "trusted labels" in sample_notes(runs):
        return overall(metrics), []
    left_out = " or ".join(f"{runs[0].facts['n'] - size:,}" for size in sizes)
    note = (
        f"Trusted {heading} leaves out the vulnerable functions whose label is doubtful, of which there are {left_out}."
    )
    note += " These runs were made under different tiers, so do not compare them in that column." * (len(sizes) > 1)
    return {heading: ("all", metric), f"Trusted {heading}": cell, **overall(dict(rest))}, [note]


def sample_notes(runs: Sequence[ScoredRun]) -> list[str]:
    """What holds for the whole sample, and so is said once."""
    common = [note for note in runs[0].facts["notes"] if _OF_THE_SAMPLE.fullmatch(note)]
    return [note for note in common if all(note in run.facts["notes"] for run in runs)]


def in_title(notes: Sequence[str]) -> str:
    """The notes of a sample as the end of a title. What the sample gives away takes a sentence, and is left out."""
    short = [note for note in notes if not note.endswith(NAMING_CVE)]
    return f" ({'; '.join(short)})" if short else ""


def run_table(runs: Sequence[ScoredRun], title: str, caption: str, columns: Columns, notes: Sequence[str]) -> Table:
    """One row per setting, the best in the first column first. Oracles and superseded runs stand last."""
    group, metric = next(iter(columns.values()))
    settings = seed_groups(runs)
    settings.sort(key=lambda own: (own[0].is_oracle, -(mean_of(own, metric, group) or 0), own[0].facts["run"]))
    settings.sort(key=lambda own: own[0].is_superseded)
    common = sample_notes(runs)
    title += in_title(common)
    absent = "none" * any(run.facts["context"] for run in runs)
    # Runs that would read the same, such as one with --pairs and one without, share a row.
    names: dict[tuple[Cell, ...], list[str]] = {}
    for own in settings:
        facts, seeds = own[0].facts, [run.facts["seed"] for run in own]
        remarks = list(dict.fromkeys(note for run in own for note in run.notes if note not in common))
        remarks += [f"seed{'s' * (len(own) > 1)} {', '.join(map(str, seeds))}"] if seeds != [0] else []
        cells = [shown_cell(own, metric, group) for group, metric in columns.values()]
        method = Marked.of(facts["method"], own[0].marks, spelled=False)
        row = method, facts["checkpoint"] or "", own[0].context or absent, *cells, "; ".join(remarks)
        names.setdefault(row, []).extend(titled(run.facts["run"], run.facts.get("name")) for run in own)
    rows = [[*row, " ".join(own)] for row, own in names.items()]
    undefined: dict[str, dict[str, None]] = {}
    for name, cell in columns.items():
        for reason in filter(None, (run.cells[cell]["reason"] for run in runs if cell in run.cells)):
            undefined.setdefault(reason, {})[name] = None
    reasons = sorted(f"n/a under {', '.join(own)}: {reason}." for reason, own in undefined.items())
    spread = ["A ± b is the mean and standard deviation over seeds."] * (len(settings) < len(runs))
    header = ["Method", "Checkpoint", "Context", *columns, "Notes", "Run"]
    return Table(title, header, rows, caption, [*notes, *spread, *reasons]).without_empty_columns()
