"""Tables of the function and repository tasks."""

from collections.abc import Sequence
from dataclasses import replace

from vuleval.core.progress import counted
from vuleval.documents.document import Table
from vuleval.metrics.names import LINE_CUTS
from vuleval.tasks.detection.view_tables import view_tables
from vuleval.tasks.tables.run_tables import UNITS, overall, run_table
from vuleval.tasks.tables.scored import ScoredRun, few_warning, warnings_for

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
_THRESHOLD_FREE = (
    "ranking",
    {"ROC AUC": "roc_auc", "VD-S": "vds", "VD-S, validation cut": "vds_valid", "Its false alarms": "fpr_valid"},
    "VD-S is the share missed at 0.5% false alarms; lower is better. The first takes its cut from the test labels.",
)


def detection_tables(runs: Sequence[ScoredRun], title: str, in_full: bool) -> list[Table]:
    n, positives = runs[0].facts["n"], runs[0].facts["positives"]
    caption = f"{counted(n, 'test function')}, {positives:,} vulnerable ({positives / n:.1%}). {UNITS}"
    metrics = _DETECTION | {"Coverage": "coverage"}
    notes = [_ORACLE] if any(run.is_oracle for run in runs) else []
    if any(run.value("coverage") != 1 for run in runs):
        metrics["Worst MCC"] = "mcc_worst"
        notes.append("A failed sample raises no alarm and earns no credit. Worst MCC counts every failure as wrong.")
    if any(run.value("truncated") for run in runs):
        metrics["Truncated"] = "truncated"
    if any(("all", "unstable") in run.cells for run in runs):
        metrics["Unstable"] = "unstable"
        notes.append("Unstable is the share of functions whose trials gave both verdicts; n/a with one trial.")
    tables = [replace(run_table(runs, title, caption, overall(metrics), notes), warnings=warnings_for(runs))]
    tables += view_tables(runs, title, in_full, _BY_VIEW)
    for words, further, meaning in (*_FURTHER, *((_THRESHOLD_FREE, _LINES) if in_full else ())):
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
