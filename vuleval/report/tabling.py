"""One table of chosen runs, metrics and groups, which can go into a paper as it is."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from vuleval.core.errors import UsageError
from vuleval.core.progress import counted
from vuleval.datasets.study import Study
from vuleval.documents.document import Cell, Score, Table
from vuleval.report.analysis.columns import Column, best_first, cells_of, choose_columns, table_notes, table_warnings
from vuleval.report.analysis.contests import Entrant, contests_in, setting_of
from vuleval.report.analysis.leaks import leak_warning, leaks_by_run
from vuleval.report.analysis.lineup import Pick, pick, rows_of, sample_key, shared_samples
from vuleval.report.analysis.tables import EARLIER, runs_in, split_title
from vuleval.runs.score import score, scored_runs
from vuleval.store.artifacts import Artifact
from vuleval.store.runs import on_earlier_data, superseded_by
from vuleval.store.tables import Row
from vuleval.tasks.registry import task_named
from vuleval.tasks.tables.scored import UNITS, ScoredRun, doubts, in_title, mean_of, sample_notes


@dataclass(frozen=True)
class TableRequest:
    # Each is RUN or RUN=LABEL. With none, the table has the current runs on the sample that a report leads with.
    runs: Sequence[str] = ()
    metrics: Sequence[str] = ()
    groups: Sequence[str] = ()
    # What a run must have to be chosen, such as its split. None stands for anything.
    having: Mapping[str, str | None] = field(default_factory=dict)
    caption: str = ""
    intervals: bool = True


class Tabled(NamedTuple):
    table: Table
    # One for each cell, in fractions.
    records: list[Row]


def _picks(runs: Sequence[Artifact], request: TableRequest) -> list[Pick]:
    picks = [pick(runs, text) for text in request.runs] or [Pick("", [run for run in runs if not superseded_by(run)])]
    having = {name: value for name, value in request.having.items() if value}
    for at, each in enumerate(picks):
        picks[at] = each._replace(runs=[run for run in each.runs if having.items() <= run.summary.items()])
        if not picks[at].runs:
            flags = " ".join(f"--{name} {value}" for name, value in having.items())
            whose = f" of '{each.text}'" * bool(each.text)
            raise UsageError(f"no run{whose} has {flags}. 'vuleval runs' lists them.")
    return picks


def _rows_and_columns(
    study: Study, request: TableRequest, runs: Sequence[Artifact], scored: Mapping[str, ScoredRun]
) -> tuple[list[Entrant], list[Column]]:
    """On the first sample, in a report's order, that has all the picks, metrics and groups."""
    picks = _picks(runs, request)
    contests = contests_in(list(scored.values()), runs, on_earlier_data(study.dataset, runs))
    order = {sample_key(contest.entrants[0].runs[0]): at for at, contest in enumerate(contests)}
    if not request.having.get("task"):
        # Like a report, this leaves out a run at repository level that only repeats one at function level.
        distinct = {setting_of(each.runs[0]) for contest in contests for each in contest.entrants}
        kept = {run.folder for run in runs if setting_of(run) in distinct or scored[run.folder.name].facts["name"]}
        picks = [each._replace(runs=[run for run in each.runs if run.folder in kept] or each.runs) for each in picks]
    errors = []
    for sample in sorted(shared_samples(picks), key=lambda key: (order.get(key, len(order)), key)):
        rows = rows_of(picks, sample, scored)
        own = [run for row in rows for run in row.scored]
        try:
            columns = choose_columns(task_named(sample[0]), own, request.metrics, request.groups)
        except UsageError as error:
            errors.append(error)
            continue
        if others := sum(sample_key(run) != sample for each in picks for run in each.runs):
            study.progress.warn(
                f"left out: {counted(others, 'run')} on other samples. To choose those, name them, or pass --task, "
                "--split or --protocol."
            )
        return rows if request.runs else best_first(rows, columns[0]), columns
    raise errors[0]


def _leaks(study: Study, runs: Sequence[Artifact]) -> Iterator[str]:
    audited, facts = leaks_by_run(study, runs, may_audit=True), runs[0].summary
    if leaks := max(audited.values(), key=len, default=None):
        yield leak_warning(leaks)
    elif len(audited) < len(runs):
        likely = " Such a split usually has some." * (facts["split"] == "random" or facts["protocol"] == "paper")
        yield f"The split that {'some of ' * bool(audited)}these runs used has not been audited for leaks.{likely}"


def _records(rows: Sequence[Entrant], columns: Sequence[Column], table: Table) -> Iterator[Row]:
    for row, cells in zip(rows, table.rows, strict=True):
        for column, cell in zip(columns, cells[1:], strict=True):
            found = cell if isinstance(cell, Score) else Score(0)
            yield {
                "name": row.name.bare,
                "marks": list(row.name.marks),
                "runs": [run.folder.name for run in row.runs],
                **column._asdict(),
                "value": mean_of(row.scored, column.metric, column.group),
                "low": found.low,
                "high": found.high,
                "sd": found.spread,
                "best": found.is_best,
                "table": table.title,
                "warnings": table.warnings,
            }


def make_table(study: Study, request: TableRequest) -> Tabled:
    with study.exclusively():
        scored = {run.facts["run"]: run for run in runs_in(score(study, announce=False))}
        rows, columns = _rows_and_columns(study, request, scored_runs(study, quiet=True), scored)
        runs, own = [run for row in rows for run in row.runs], [run for row in rows for run in row.scored]
        leaks = list(_leaks(study, runs))
    facts, notes = own[0].facts, sample_notes(own)
    tasks = sorted({task_named(run.facts["task"]) for run in own}, key=lambda task: task.place)
    task = tasks[0].plain
    notes += [EARLIER] * (len(on_earlier_data(study.dataset, runs)) == len(runs))
    title = " and ".join(each.title for each in tasks).capitalize()
    title += f", {split_title(facts['split'], facts['protocol'])}{in_title(notes)}"
    if given := request.caption.strip():
        title = f"{given}{'.' * (given[-1] not in '.?!:')} {title}"
    cells: list[Sequence[Cell]] = [[row.name for row in rows]]
    cells += [cells_of(column, rows, request.intervals) for column in columns]
    table = Table(
        title,
        ["Method", *(column.heading() for column in columns)],
        [list(row) for row in zip(*cells, strict=True)],
        f"{task.size(facts)}. {UNITS if request.intervals else 'In percent.'}",
        [*table_notes(task, rows, columns, request.intervals), *task.cautions(notes)],
        [*leaks, *table_warnings(task, rows, columns)],
    )
    # These are for the author to look into, and not for the paper's readers.
    for text in doubts(own):
        study.progress.warn(text)
    return Tabled(table, list(_records(rows, columns, table)))
