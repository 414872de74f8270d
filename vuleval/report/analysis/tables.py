"""Gathers scores by the sample that runs share. One table never holds runs on different samples."""

from collections.abc import Iterable, Sequence

from vuleval.documents.document import Table
from vuleval.store.tables import Row
from vuleval.tasks.registry import task_named
from vuleval.tasks.tables.scored import ScoredRun

SampleKey = tuple[str, str, str, str]


def sample_of(row: Row) -> SampleKey:
    return row["task"], row["split"], row["protocol"], row["sample"]


def split_title(split: str, protocol: str) -> str:
    return f"{'no' if split == 'none' else split} split, {protocol} protocol"


def runs_in(rows: Iterable[Row]) -> list[ScoredRun]:
    cells: dict[str, dict[tuple[str, str], Row]] = {}
    for row in rows:
        cells.setdefault(row["run"], {})[row["group"], row["metric"]] = row
    firsts = [(own["all", "coverage"], own) for own in cells.values()]
    return [ScoredRun(row, own, task_named(row["task"]).is_baseline(row["method"])) for row, own in firsts]


def _has_variants(run: ScoredRun) -> bool:
    return any(("all", metric) in run.cells for metric in ("pair_correct", "flip_rate"))


def by_sample(rows: Iterable[Row]) -> dict[SampleKey, list[ScoredRun]]:
    """The runs of each table, by task and split. A task's table borrows the baselines of its plain task."""
    samples: dict[SampleKey, list[ScoredRun]] = {}
    for run in runs_in(rows):
        samples.setdefault(sample_of(run.facts), []).append(run)
    for key in [key for key in samples if task_named(key[0]).plain is not task_named(key[0])]:
        task = task_named(key[0])
        alone = samples.get(plain := (task.plain.name, *key[1:]), [])
        baselines = [run for run in alone if run.facts["method"] in task.baselines]
        shown = {run.facts["method"] for run in samples[key] if run.is_baseline}
        samples[key] += [run for run in baselines if run.facts["method"] not in shown]
        if alone and alone == baselines and not any(map(_has_variants, alone)):
            # That table would only repeat these rows.
            del samples[plain]
    order = sorted(
        samples, key=lambda k: (task_named(k[0]).place, k[1] != "time", *k[1:3], -samples[k][0].facts["n"], k)
    )
    return {key: samples[key] for key in order}


def sample_tables(key: SampleKey, runs: Sequence[ScoredRun], remark: str = "", in_full: bool = False) -> list[Table]:
    task = task_named(key[0])
    return task.tables(runs, f"{task.title}, {split_title(*key[1:3])}" + (f" ({remark})" if remark else ""), in_full)


def score_tables(rows: Iterable[Row]) -> list[Table]:
    """By task and split."""
    return [table for key, runs in by_sample(rows).items() for table in sample_tables(key, runs)]
