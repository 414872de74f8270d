"""The function task, and its tables: is this function vulnerable?"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from vuleval.core.progress import counted
from vuleval.core.records import FUNCTION, PROGRAM
from vuleval.documents.document import Table
from vuleval.metrics.names import ABLATIONS, BASELINES, CTF, LINE_CUTS, MEANS, REAL_WORLD, TRIVIAL, view_group
from vuleval.tasks.base import options as shared
from vuleval.tasks.base.task import Headline, JobClass, Measures, StoredRun, Task, WrongVerdicts
from vuleval.tasks.detection.options import PAIRS, PERTURB, VIEW
from vuleval.tasks.tables.papers import Paper, vulbench_paper, vuleval_detectors
from vuleval.tasks.tables.scored import UNITS, Columns, ScoredRun, few_warning, headed, overall, run_table, warnings_for

_MEANS = dict(zip(MEANS, ("CTF", "Real-world"), strict=True))
_ABLATIONS = {"ablation=reversing": "CTF: raw, reversed", "ablation=decompiling": "MAGMA: source, decompiled"}
_ALWAYS = "'always' calls everything vulnerable; a method below it has shown nothing."
_DETECTION = {"MCC": "mcc", "PR AUC": "pr_auc", "F1": "f1", "Precision": "precision", "Recall": "recall"}
_BY_VIEW = {"F1": "f1", "precision": "precision", "recall": "recall"}
_ORACLE = (
    "Oracle context comes from the fix, so merely having any hints at the label. The has_context row scores that "
    "hint alone; no real detector could be given this context."
)
# Tables for the runs that have their first metric: title, columns, and what they mean.
_FURTHER = (
    (
        "vulnerable against fixed",
        {
            "Correct": "pair_correct",
            "Both vulnerable": "pair_both_vulnerable",
            "Both safe": "pair_both_safe",
            "Reversed": "pair_reversed",
            "Failed": "pair_failed",
        },
        "Each vulnerable function and its fixed version are judged apart. A coin gets 25% correct.",
    ),
    (
        "without comments and local names",
        {"Flipped": "flip_rate", "MCC": "mcc", "MCC after": "mcc_perturbed", "Coverage after": "coverage_perturbed"},
        "Flipped is the share of verdicts that change, among functions that got both.",
    ),
)
_LINES = (
    "finding the line",
    {f"Top {k}": f"line_top@{k}" for k in LINE_CUTS},
    "The share of vulnerable functions with a changed line among the first K that the method names.",
)
_FIXES = (
    "finding each fix",
    {"Fix recall": "fix_recall", "Recall": "recall", "Flagged": "alarm_rate"},
    "Fix recall is the share of fixes with a vulnerable function found, so that a large fix counts once.",
)
_THRESHOLD_FREE = (
    "ranking",
    {"ROC AUC": "roc_auc", "VD-S": "vds", "VD-S, validation cut": "vds_valid", "Its false alarms": "fpr_valid"},
    "VD-S is the share missed at 0.5% false alarms; lower is better. The first takes its cut from the test labels.",
)


def _has(runs: Sequence[ScoredRun], group: str) -> bool:
    return (group, "coverage") in runs[0].cells


def _means(runs: Sequence[ScoredRun], title: str, metrics: dict[str, str]) -> list[Table]:
    columns: Columns = {
        f"{words} {name}": (group, metric)
        for group, words in _MEANS.items()
        if _has(runs, group)
        for name, metric in (metrics | ({"coverage": "coverage"} if _has_failures(runs) else {})).items()
    }
    note = "Each is a plain mean over views, on single functions. So F1 does not follow from precision and recall."
    return [run_table(runs, f"{title}: VulBench's means", UNITS, columns, [note, _ALWAYS])] if columns else []


def _has_failures(runs: Sequence[ScoredRun]) -> bool:
    return any(run.value("coverage") != 1 for run in runs)


def _by_view(runs: Sequence[ScoredRun], title: str, scope: str, name: str, metric: str) -> list[Table]:
    groups = {view: view_group(view, scope) for view in (*CTF, *REAL_WORLD) if _has(runs, view_group(view, scope))}
    if not groups:
        return []
    facts = {view: runs[0].cells[group, "coverage"] for view, group in groups.items()}
    sizes = ", ".join(f"{view} {row['n']:,} ({row['positives']:,})" for view, row in facts.items())
    title = f"{title}: {name} by view" + ", given all functions" * (scope == PROGRAM)
    columns = {view: (group, metric) for view, group in groups.items()}
    return [run_table(runs, title, f"Samples (vulnerable): {sizes}. {UNITS}", columns, [])]


def _ablations(runs: Sequence[ScoredRun], title: str, name: str, metric: str) -> list[Table]:
    tables = {}
    for group, (first, second) in ABLATIONS.items():
        if _has(runs, group):
            words = _ABLATIONS.get(group) or f"{first.removeprefix('view=')}: one function, all"
            columns = {"First": (first, metric), "Second": (second, metric), "Change": (group, metric)}
            tables[words] = run_table(runs, f"{title}: ablations, {name}", UNITS, columns, [])
    if not tables:
        return []
    like = next(iter(tables.values()))
    rows = [[words, *row] for words, table in tables.items() for row in table.rows]
    notes = ["The two sides hold different samples. What a change does to 'always' is due to that alone."]
    notes += dict.fromkeys(note for table in tables.values() for note in table.notes)
    return [replace(like, header=["First, second", *like.header], rows=rows, notes=notes)]


def view_tables(runs: Sequence[ScoredRun], title: str, in_full: bool, metrics: dict[str, str]) -> list[Table]:
    """Nothing for a sample without VulBench's views. `metrics` are by their headings, the paper's headline first."""
    headline = next(iter(metrics.items()))
    shown = list(metrics.items()) if in_full else [headline]
    shown += [("coverage", "coverage")] * _has_failures(runs)
    views = [table for scope in (FUNCTION, PROGRAM) for each in shown for table in _by_view(runs, title, scope, *each)]
    return [*_means(runs, title, metrics), *views, *_ablations(runs, title, *headline)]


class FunctionTask(Task):
    name = "function"
    summary = "judge each function alone"
    title = "Function level"
    place = 10
    options: Sequence[shared.Option[Any]] = (*shared.SPLITTING, shared.SEED, VIEW, *shared.JUDGING, PAIRS, PERTURB)
    baselines = BASELINES
    headline = Headline("mcc", "MCC", meaning="MCC is the Matthews correlation coefficient: 0 is chance, 100 perfect.")
    tabled: Sequence[str] = tuple(_DETECTION.values())
    is_binary = True

    def job(self) -> JobClass:
        from vuleval.tasks.detection.job import DetectionJob

        return DetectionJob

    def measure(self, run: StoredRun, groups: bool = True) -> Measures:
        from vuleval.tasks.detection.measures import measure_detection

        return measure_detection(run, groups)

    def measure_trusted(self, run: StoredRun, tiers: Mapping[str, str]) -> Measures:
        from vuleval.tasks.detection.measures import measure_trusted

        return measure_trusted(run, tiers)

    def tables(self, runs: Sequence[ScoredRun], title: str, in_full: bool) -> list[Table]:
        n, positives = runs[0].facts["n"], runs[0].facts["positives"]
        caption = f"{counted(n, 'test function')}, {positives:,} vulnerable ({positives / n:.1%}). {UNITS}"
        metrics = _DETECTION | {"Coverage": "coverage"}
        notes = [_ORACLE] if any(run.is_oracle for run in runs) else []
        if _has_failures(runs):
            metrics["Worst MCC"] = "mcc_worst"
            notes.append(
                "A failed sample raises no alarm and earns no credit. Worst MCC counts every failure as wrong."
            )
        if any(run.value("truncated") for run in runs):
            metrics["Truncated"] = "truncated"
        if any(("all", "unstable") in run.cells for run in runs):
            metrics["Unstable"] = "unstable"
            notes.append("Unstable is the share of functions whose trials gave both verdicts; n/a with one trial.")
        columns, trusted = headed(runs, metrics)
        tables = [replace(run_table(runs, title, caption, columns, notes + trusted), warnings=warnings_for(runs))]
        tables += view_tables(runs, title, in_full, _BY_VIEW)
        for words, further, meaning in (*_FURTHER, *((_FIXES, _THRESHOLD_FREE, _LINES) if in_full else ())):
            first = "all", next(iter(further.values()))
            having = [run for run in runs if first in run.cells]
            # A repository table borrows function-level runs. Alone, they stand under their own level.
            if any(run.facts["task"] == runs[0].facts["task"] for run in having):
                sizes = " or ".join(sorted({f"{run.cells[first]['n']:,}" for run in having}))
                caption = f"Over {sizes} functions. {UNITS}"
                few = few_warning(min(run.cells[first]["positives"] for run in having), "vulnerable function")
                table = run_table(having, f"{title}: {words}", caption, overall(further), [meaning])
                tables.append(replace(table, warnings=few))
        return tables

    def size(self, scores: Mapping[str, Any]) -> str:
        return f"{counted(scores['n'], 'test function')}, {scores['positives']:,} vulnerable"

    def evidence(self, scores: Mapping[str, Any]) -> tuple[int, Sequence[str]]:
        return scores["positives"], ["vulnerable function"]

    def is_baseline(self, method: str) -> bool:
        return method in TRIVIAL

    def paper(self, split: str, groups: Collection[str]) -> Paper:
        has_views = any(group.startswith("view=") for group in groups)
        return vulbench_paper("detectors", "binary") if has_views else vuleval_detectors(split)

    def mistakes(self, run: StoredRun, most: int) -> WrongVerdicts:
        from vuleval.tasks.detection.verdicts import wrong_verdicts

        return wrong_verdicts(run, most)


TASK = FunctionTask()
