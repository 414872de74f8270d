"""Tables of the type task: macro scores and confusion matrices."""

from collections.abc import Sequence
from dataclasses import replace

from vuleval.core.progress import counted
from vuleval.core.type_table import NO_VULNERABILITY
from vuleval.documents.document import Cell, Table
from vuleval.metrics.names import NO_ANSWER
from vuleval.tasks.detection.tables import view_tables
from vuleval.tasks.tables.scored import UNITS, ScoredRun, overall, run_table, warnings_for

_METRICS = {
    "Macro F1": "macro_f1",
    "Precision": "macro_precision",
    "Recall": "macro_recall",
    "Accuracy": "accuracy",
    "Coverage": "coverage",
}
_BY_VIEW = {"macro F1": "macro_f1", "precision": "macro_precision", "recall": "macro_recall"}
_MEANING = f"Means are over the true types that occur, {NO_VULNERABILITY} among them. A failure is a miss."

# The count of each answer, by true type.
Counts = dict[str, dict[str, int]]


def _confusions(run: ScoredRun) -> dict[str, Counts]:
    """By view, and under the empty name for the whole sample."""
    found: dict[str, Counts] = {}
    for (group, metric), row in run.cells.items():
        if metric.startswith("said="):
            view, _, truth = group.rpartition("truth=")
            answers = found.setdefault(view.rstrip(","), {}).setdefault(truth, {})
            answers[metric.removeprefix("said=")] = round(row["value"] * row["n"])
    return found


def _initials(name: str) -> str:
    return name if name == NO_ANSWER else "".join(word[0] for word in name.split("-"))


def _matrix(run: ScoredRun, title: str, counts: Counts) -> Table:
    occurring = {*counts, *(said for answers in counts.values() for said in answers)}
    names = sorted(occurring, key=lambda name: (name == NO_ANSWER, name == NO_VULNERABILITY, name.lower()))
    rows: list[list[Cell]] = [
        [f"{truth} ({_initials(truth)})", *(counts[truth].get(said, 0) for said in names)]
        for truth in names
        if truth in counts
    ]
    notes = [f"{_initials(name)} is {name}." for name in names if name not in (*counts, NO_ANSWER)]
    notes += filter(None, ["; ".join(filter(None, [run.facts["checkpoint"], *run.facts["notes"]]))])
    caption = "A row for each true type, and a column for each answer. Trials are pooled."
    return Table(title, ["Truth", *map(_initials, names)], rows, caption, [" ".join(notes)] if notes else [])


def type_tables(runs: Sequence[ScoredRun], title: str, in_full: bool) -> list[Table]:
    facts = runs[0].facts
    caption = f"{counted(facts['n'], 'test sample')}, {facts['positives']:,} vulnerable. {UNITS}"
    metrics = _METRICS | ({"Truncated": "truncated"} if any(run.value("truncated") for run in runs) else {})
    main = run_table(runs, title, caption, overall(metrics), [_MEANING])
    tables = [replace(main, warnings=warnings_for(runs, "macro_f1", "macro F1"))]
    tables += view_tables(runs, title, in_full, _BY_VIEW)
    for run in (run for run in runs if not run.is_baseline):
        for view, counts in _confusions(run).items():
            if in_full or not view:
                tables.append(_matrix(run, f"Confusion of {run.facts['run']}" + f", {view}" * bool(view), counts))
    return tables
