"""VulBench's tables: the paper's two means, each view, and the ablations."""

from collections.abc import Sequence
from dataclasses import replace

from vuleval.core.records import FUNCTION, PROGRAM
from vuleval.documents.document import Table
from vuleval.metrics.views import ABLATIONS, CTF, MEANS, REAL_WORLD, view_group
from vuleval.tasks.tables.run_tables import UNITS, Columns, run_table
from vuleval.tasks.tables.scored import ScoredRun

_MEANS = dict(zip(MEANS, ("CTF", "Real-world"), strict=True))
_ABLATIONS = {"ablation=reversing": "CTF: raw, reversed", "ablation=decompiling": "MAGMA: source, decompiled"}
_ALWAYS = "'always' calls everything vulnerable; a method below it has shown nothing."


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
