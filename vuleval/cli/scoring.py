"""The commands that give the scores of stored runs: `score`, `compare` and `report`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vuleval.cli.options import COUNT, flags_for, in_dataset, listed, open_study, shared
from vuleval.cli.output import print_result
from vuleval.cli.progress import TerminalProgress
from vuleval.core.choices import TRUSTED
from vuleval.core.errors import UsageError
from vuleval.documents.formats.exports import format_named
from vuleval.metrics.names import TRUSTED_GROUP
from vuleval.report.sections.options import CASES, FIGURE_FORMATS, TABLE_FORMATS, Options
from vuleval.tasks.base.options import LABELS, PROTOCOL, SPLIT
from vuleval.tasks.registry import task_named
from vuleval.tasks.scan.options import BUDGET, FILTERS
from vuleval.tasks.tables.scored import doubts

if TYPE_CHECKING:
    from vuleval.datasets.study import Study

_PREDICTIONS, _FINDINGS = "--predictions FILE", "--findings DIR"
# The options of `score` that only one of the two takes.
_OWNERS = dict.fromkeys(("threshold", "vulnerable", LABELS.name), _PREDICTIONS)
_OWNERS |= {it.name: _FINDINGS for it in (BUDGET, *FILTERS)}


def print_scores(rows: Sequence[dict[str, Any]], study: "Study", are_new: bool = False) -> None:
    """Unless the runs `are_new`, they may rest on an earlier state of the dataset."""
    from vuleval.report.analysis.leaks import leak_warning, leaks_by_run
    from vuleval.report.analysis.tables import runs_in, score_tables
    from vuleval.store.runs import on_earlier_data, stored_runs

    names = {row["run"] for row in rows}
    # Whoever gave the rows has warned of damaged runs.
    runs = [run for run in stored_runs(study.dataset, lambda _: None) if run.folder.name in names]
    leaks = {name: leak_warning(own) for name, own in leaks_by_run(study, runs, may_audit=False).items() if own}
    print_result(rows, score_tables(rows, () if are_new else on_earlier_data(study.dataset, runs), leaks))
    for text in (*dict.fromkeys(leaks.values()), *doubts(runs_in(rows))) if shared().json else ():
        TerminalProgress().warn(text)


@click.command(short_help="Score all stored runs, or your own predictions or findings.")
@click.option(
    "--predictions",
    "path",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="CSV, JSONL or parquet with function_id, and predicted or score.",
)
@click.option(
    "--findings",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A scanner's TREE_ID.sarif or TREE_ID.jsonl for each tree of 'export --format trees'.",
)
@click.option("--name", metavar="NAME", help="What tables call the method.")
@flags_for(SPLIT, PROTOCOL, LABELS)
@click.option("--threshold", type=float, metavar="T", help="A score of T or more is an alarm.")
@click.option("--vulnerable", multiple=True, metavar="VALUE", help="The verdict that means vulnerable, such as 2.")
@click.option("--limit", type=COUNT, metavar="N", help="Score on the sample that 'run --limit N' uses.")
@flags_for(BUDGET, *FILTERS)
@in_dataset
def score(path: Path | None, findings: Path | None, **options: Any) -> None:
    """Score all stored runs, or store predictions or findings as a run and score it beside the others on its sample."""
    from vuleval.runs import score as stage

    if path and findings:
        raise UsageError("give --predictions FILE or --findings DIR, not both.")
    form = _PREDICTIONS if path else _FINDINGS if findings else None
    options = {name: value for name, value in options.items() if value not in (None, (), "")}
    for name in options:
        if form not in (owners := [_OWNERS[name]] if name in _OWNERS else [_PREDICTIONS, _FINDINGS]):
            raise UsageError(f"--{name.replace('_', '-')} belongs to {' or '.join(owners)}.")
    if not form:
        study = open_study()
        print_scores(stage.score(study), study)
        return
    if not (name := options.pop("name", "")).strip():
        raise UsageError(f"{form.split()[0]} needs --name NAME, which tables show as the method.")
    if not math.isfinite(options.get("threshold", 0)):
        raise UsageError("--threshold must be a finite number.")

    from vuleval.report.analysis.tables import sample_of
    from vuleval.runs.run import baseline_runs
    from vuleval.runs.supplied import Supplied, store_predictions

    study = open_study()
    if findings:
        from vuleval.runs.scanning import scan_request, store_findings

        stored, request = store_findings(study, findings, name, options), scan_request(options)
    else:
        assert path
        supplied = Supplied(path, name, **options)
        stored, request = store_predictions(study, supplied), supplied.run_of()
    list(baseline_runs(study, request))
    rows = stage.score(study, announce=False)
    own = [row for row in rows if row["run"] == stored.folder.name]
    beside = [row for row in rows if sample_of(row) == sample_of(own[0])]
    print_scores(own if shared().json else beside, study, are_new=True)


@click.command(short_help="Test whether one run really beats another.")
@click.argument("names", nargs=2, metavar="RUN RUN")
@click.option("--group", metavar="G", help="Only this part of the sample, such as CWE-787 or lines=1-10.")
@click.option("--labels", type=click.Choice(["all", TRUSTED]), help="'trusted' is the same as --group trusted.")
@in_dataset
def compare(names: tuple[str, str], group: str | None, labels: str | None) -> None:
    """Print the first run's scores less the second's, each with a 95% interval and a p-value.

    A RUN is a name from any table, its start, or a method's name. Both must have been scored on the same sample.
    """
    from vuleval.report.analysis.tables import comparison_table
    from vuleval.runs.comparing import compare_runs
    from vuleval.runs.measuring import choose_runs
    from vuleval.runs.score import scored_runs
    from vuleval.store.runs import on_earlier_data

    if labels == TRUSTED and group not in (None, "all", TRUSTED, TRUSTED_GROUP):
        raise UsageError("--labels trusted is a group itself, and a comparison takes one. Leave one of them out.")
    study = open_study()
    first, second = choose_runs(scored_runs(study), names)
    earlier = on_earlier_data(study.dataset, [first, second])
    rows = compare_runs(study, first, second, TRUSTED_GROUP if labels == TRUSTED else group or "all")
    print_result(rows, [comparison_table(task_named(first.summary["task"]), rows, earlier)])


@click.command(short_help="Write report.html and report.md, and print the headline table.")
@click.option(
    "--export", multiple=True, metavar="FORMAT[,...]", help="Tables as md, csv or tex; figures as svg or pdf."
)
@click.option(
    "--only", multiple=True, metavar="WORDS", help="Export only what has these words in its title, such as 'by CWE'."
)
@click.option(
    "--vote", multiple=True, metavar="RUN,RUN[,...]", help="The runs or methods that vote.  [default: the best]"
)
@click.option(
    "--cases",
    type=click.IntRange(0, 200),
    default=CASES,
    metavar="N",
    help=f"Wrong verdicts to show of each run. With 0 the page holds no source code.  [default: {CASES}]",
)
@in_dataset
def report(export: tuple[str, ...], only: tuple[str, ...], vote: tuple[str, ...], cases: int) -> None:
    """Write report.html and report.md in results/NAME/, and print the headline table.

    Exported tables and figures go to results/NAME/export/, one file each. For one table of your own
    choosing, see 'vuleval table'.
    """
    from vuleval.report.writing import write_report

    formats = [format_named(name, TABLE_FORMATS + FIGURE_FORMATS) for name in listed(export)]
    if only and not formats:
        raise UsageError("--only belongs to --export. Add a format, as in --export tex.")
    study = open_study()
    print_scores(write_report(study, Options(cases, listed(vote), formats, only)).headline, study)
