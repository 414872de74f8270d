"""Tables of scores. One table never holds runs on different samples."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from vuleval.core.progress import counted
from vuleval.documents.document import Table
from vuleval.metrics.names import FEW_POSITIVES, LINE_CUTS, RETRIEVAL_CUTS
from vuleval.store.tables import Row
from vuleval.tasks.base.scored import (
    SampleKey,
    ScoredRun,
    by_sample,
    coverage_warnings,
    few_warning,
    sample_title,
    warnings_for,
)
from vuleval.tasks.base.tables import UNITS, overall, run_table
from vuleval.tasks.detection.view_tables import view_tables
from vuleval.tasks.types.tables import type_tables

_DETECTION = {"MCC": "mcc", "PR AUC": "pr_auc", "F1": "f1", "Precision": "precision", "Recall": "recall"}
_RETRIEVAL = [f"{name}@{k}" for name in ("pre", "pre_capped", "rec") for k in RETRIEVAL_CUTS]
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


def _detection_tables(runs: Sequence[ScoredRun], title: str, in_full: bool) -> list[Table]:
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
    tables += view_tables(runs, title, in_full)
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


def _retrieval_tables(runs: Sequence[ScoredRun], title: str, in_full: bool) -> list[Table]:
    facts = runs[0].facts
    related = counted(facts["positives"], "related dependency", "related dependencies")
    caption = f"{counted(facts['n'], 'query', 'queries')}, {related}. {UNITS}"
    columns = overall({metric: metric for metric in _RETRIEVAL} | {"Coverage": "coverage"})
    hard = {metric: (f"candidates>{metric.partition('@')[2]}", metric) for metric in _RETRIEVAL}
    sizes = {k: runs[0].cells[hard[f"pre@{k}"]]["n"] for k in RETRIEVAL_CUTS}
    listed = ", ".join(f"{size:,} at K={k}" for k, size in sizes.items())
    few = ", ".join(f"K={k}" for k, size in sizes.items() if size < FEW_POSITIVES)
    noisy = [f"Under {FEW_POSITIVES} queries at {few}: those scores and intervals are mostly noise."] * bool(few)
    note = "pre@K is hits over K; pre_capped@K is hits over min(K, related), as VulEval's tables compute it."
    warnings = few_warning(facts["n"], "query", "queries") + coverage_warnings(runs, "a ranking for")
    harder = run_table(runs, f"{title}: queries with more than K candidates", f"Queries: {listed}.", hard, [])
    return [
        replace(run_table(runs, title, caption, columns, [note]), warnings=warnings),
        replace(harder, warnings=noisy),
    ]


_TABLES = {
    "function": _detection_tables,
    "repo": _detection_tables,
    "dependency": _retrieval_tables,
    "type": type_tables,
}


def sample_tables(key: SampleKey, runs: Sequence[ScoredRun], remark: str = "", in_full: bool = False) -> list[Table]:
    """The main table first. `in_full` adds those that a terminal has no room for."""
    return _TABLES[key[0]](runs, sample_title(key) + (f" ({remark})" if remark else ""), in_full)


def score_tables(rows: Iterable[Row], in_full: bool = False) -> list[Table]:
    """By task and split."""
    return [table for key, runs in by_sample(rows).items() for table in sample_tables(key, runs, in_full=in_full)]
