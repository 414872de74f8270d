"""The type task: which type of vulnerability does this function have, if any?"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from vuleval.core.errors import UsageError
from vuleval.core.interfaces import Setup
from vuleval.core.progress import counted
from vuleval.core.type_table import NO_VULNERABILITY
from vuleval.documents.document import Cell, Table
from vuleval.methods.cards.card import Card
from vuleval.metrics.names import NO_ANSWER
from vuleval.tasks.base.options import JUDGING, SEED, SPLITTING, Values
from vuleval.tasks.base.task import Headline, JobClass, Measures, StoredRun, WrongVerdicts
from vuleval.tasks.detection.options import VIEW
from vuleval.tasks.detection.task import FunctionTask, view_tables
from vuleval.tasks.tables.papers import Paper, vulbench_paper
from vuleval.tasks.tables.scored import UNITS, ScoredRun, headed, run_table, warnings_for
from vuleval.tasks.types.options import SCOPE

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


class TypeTask(FunctionTask):
    name = "type"
    summary = "name each function's type of vulnerability"
    title = "Type of vulnerability"
    place = 40
    qualifier = "type task, "
    options = (*SPLITTING, SEED, VIEW, SCOPE, *JUDGING)
    headline = Headline(
        "macro_f1",
        "macro F1",
        meaning="Macro F1 weighs precision and recall, with every type counted alike: 100 is perfect.",
    )
    tabled = ("macro_f1", "macro_precision", "macro_recall", "accuracy")
    is_binary = False

    def check(self, values: Values, card: Card) -> None:
        if card.learns:
            raise UsageError(f"{card.name} learns to say yes or no, and cannot name a type. Use --task function.")

    def told(self, setup: Setup) -> Setup:
        return replace(setup, names_types=True)

    def job(self) -> JobClass:
        from vuleval.tasks.types.job import TypeJob

        return TypeJob

    def measure(self, run: StoredRun, groups: bool = True) -> Measures:
        from vuleval.tasks.types.measures import measure_types

        return measure_types(run, groups)

    def measure_trusted(self, run: StoredRun, tiers: Mapping[str, str]) -> Measures:
        from vuleval.tasks.types.measures import measure_trusted

        return measure_trusted(run, tiers)

    def tables(self, runs: Sequence[ScoredRun], title: str, in_full: bool) -> list[Table]:
        facts = runs[0].facts
        caption = f"{counted(facts['n'], 'test sample')}, {facts['positives']:,} vulnerable. {UNITS}"
        metrics = _METRICS | ({"Truncated": "truncated"} if any(run.value("truncated") for run in runs) else {})
        columns, trusted = headed(runs, metrics)
        main = run_table(runs, title, caption, columns, [_MEANING, *trusted])
        tables = [replace(main, warnings=warnings_for(runs, "macro_f1", "macro F1"))]
        tables += view_tables(runs, title, in_full, _BY_VIEW)
        for run in (run for run in runs if not run.is_baseline):
            for view, counts in _confusions(run).items():
                if in_full or not view:
                    tables.append(_matrix(run, f"Confusion of {run.facts['run']}" + f", {view}" * bool(view), counts))
        return tables

    def paper(self, split: str, groups: Collection[str]) -> Paper:
        return vulbench_paper("type task", "multiclass", "macro_")

    def mistakes(self, run: StoredRun, most: int) -> WrongVerdicts:
        from vuleval.tasks.types.measures import wrong_types

        return wrong_types(run, most)


TASK = TypeTask()
