"""The tables of scores and of `vuleval compare`. One table never holds runs on different samples."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from vuleval.core.display import titled
from vuleval.core.progress import counted
from vuleval.documents.document import Cell, Score, Table
from vuleval.metrics.names import AMOUNTS, FEW_POSITIVES
from vuleval.store.tables import Row
from vuleval.tasks.base.task import Task
from vuleval.tasks.registry import task_named
from vuleval.tasks.tables.scored import ScoredRun, amount

LEVEL = 0.05
# What a comparison has left of 80 columns for a metric and the names of its two runs.
_ROOM = 45
EARLIER = "on an earlier state of the dataset or its split"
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
        has_variants = any(("all", metric) in run.cells for run in alone for metric in ("pair_correct", "flip_rate"))
        if alone and alone == baselines and not has_variants:
            # That table would only repeat these rows.
            del samples[plain]
    order = sorted(
        samples, key=lambda k: (task_named(k[0]).place, k[1] != "time", *k[1:3], -samples[k][0].facts["n"], k)
    )
    return {key: samples[key] for key in order}


def sample_tables(
    key: SampleKey, runs: Sequence[ScoredRun], earlier: Collection[str] = (), in_full: bool = False
) -> list[Table]:
    """`earlier` names the runs on an earlier state of the dataset."""
    task = task_named(key[0])
    is_earlier = all(run.facts["run"] in earlier for run in runs if sample_of(run.facts) == key)
    return task.tables(runs, f"{task.title}, {split_title(*key[1:3])}" + f" ({EARLIER})" * is_earlier, in_full)


def score_tables(
    rows: Iterable[Row], earlier: Collection[str] = (), warnings: Mapping[str, str] | None = None
) -> list[Table]:
    """By task and split. `warnings` are by run, and stand with the first table of its sample."""
    tables, warnings = [], warnings or {}
    for key, runs in by_sample(rows).items():
        main, *others = sample_tables(key, runs, earlier)
        own = dict.fromkeys(warnings[run.facts["run"]] for run in runs if run.facts["run"] in warnings)
        tables += [replace(main, warnings=[*own, *main.warnings]), *others]
    return tables


def p_text(p: float | None) -> str:
    return "n/a" if p is None else "<0.01" if p < 0.01 else f"{p:.2f}" if abs(p - LEVEL) > 0.01 else f"{p:.3f}"


def _conclusion(row: Row) -> str:
    if row["p"] is None:
        return f"The runs cannot be compared on {row['metric']}: {row['reason'] or 'the sample has too few fixes'}."
    if row["p"] >= LEVEL:
        return f"The difference in {row['metric']} could be chance (p {p_text(row['p'])})."
    leader = row["first"] if row["difference"] > 0 else row["second"]
    return f"{leader} leads in {row['metric']}, by more than chance on this sample (p {p_text(row['p'])})."


def _compared(row: Row) -> list[Cell]:
    values, lead = [row["first_value"], row["second_value"]], (row["difference"], row["low"], row["high"])
    if row["metric"] in AMOUNTS:
        values = [None if value is None else amount(value) for value in values]
    shown = None if lead[0] is None else amount(*lead) if row["metric"] in AMOUNTS else Score(*lead)
    return [row["metric"], *values, shown, p_text(row["p"])]


def comparison_table(task: Task, rows: Sequence[Row], earlier: Collection[str] = ()) -> Table:
    main = next((row for row in rows if row["metric"] == task.headline.metric), rows[0])
    title = " against ".join(titled(main[side], main.get(f"{side}_name")) for side in ("first", "second"))
    title += f", on {main['group']}" * (main["group"] != "all")
    title += f" ({EARLIER})" * (main["first"] in earlier and main["second"] in earlier)
    main = main | {side: main.get(f"{side}_name") or main[side] for side in ("first", "second")}
    cells = [_compared(row) for row in rows if row["metric"] in task.compared or not task.compared]
    notes = [_conclusion(main), "Among this many metrics, one may pass 0.05 by chance: choose yours beforehand."]
    notes += [
        f"{main[side]}: {'; '.join(main[f'{side}_notes'])}." for side in ("first", "second") if main[f"{side}_notes"]
    ]
    notes += [f"--json has {len(rows) - len(cells)} more metrics."] * (len(cells) < len(rows))
    size, nouns = task.evidence(main)
    warnings = [f"With only {counted(size, *nouns)}, intervals and p-values are themselves rough."]
    caption = f"{task.size(main)}. In percent, with 95% intervals from resampling whole fixes."
    if amounts := [row["metric"] for row in rows if row["metric"] in AMOUNTS]:
        caption += f" Not in percent: {', '.join(amounts)}."
    sides = [main["first"], main["second"]]
    fits = max(len(str(row[0])) for row in cells) + len("".join(sides)) <= _ROOM
    header = ["Metric", *(sides if fits else ("First", "Second")), "Difference", "p"]
    return Table(title, header, cells, caption, notes, warnings * (size < FEW_POSITIVES))
