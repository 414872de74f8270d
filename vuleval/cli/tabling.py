"""The `table` command."""

import sys
from typing import Any

import click

from vuleval.cli.options import PROTOCOLS, in_dataset, listed, open_study, shared
from vuleval.cli.output import print_result
from vuleval.core.choices import SPLITS
from vuleval.core.errors import UsageError
from vuleval.documents.formats.exports import FORMATS, format_named, table_as
from vuleval.documents.formats.latex import check_label
from vuleval.tasks.registry import all_tasks


@click.command(short_help="Print one table of chosen runs, ready for a paper.")
@click.argument("runs", nargs=-1, metavar="[RUN[=LABEL]]...")
@click.option("--metric", "metrics", multiple=True, metavar="M", help="Such as mcc or f1.  [default: the task's own]")
@click.option("--group", "groups", multiple=True, metavar="G", help="Such as trusted or CWE-787.  [default: all]")
@click.option("--format", "format_", default="text", metavar=f"[{'|'.join(FORMATS)}]", help="[default: text]")
@click.option("--caption", default="", metavar="TEXT", help="Plain text to open the caption with.")
@click.option("--label", metavar="KEY", help="For LaTeX's \\label.  [default: made from the caption]")
@click.option("--no-intervals", is_flag=True, help="Leave out intervals and standard deviations.")
@click.option("--task", type=click.Choice(list(all_tasks())), help="Only runs of this task.")
@click.option("--split", type=click.Choice([*SPLITS, "none"]), help="Only runs on this split.")
@click.option("--protocol", type=PROTOCOLS, help="Only runs under this protocol.")
@in_dataset
def table(runs: tuple[str, ...], format_: str, caption: str, label: str | None, **given: Any) -> None:
    """Print one table, with a row for each RUN in the order given, and the best of each column marked.

    All must have been scored on the same sample. With no RUN, the table has every current run on the sample that the
    report leads with, best first. RUN=LABEL says what the table calls a run. Repeat --metric and --group for more
    columns.
    """
    from vuleval.report.tabling import TableRequest, make_table

    format_ = format_named(format_, FORMATS)
    check_label(label)
    if shared().json and format_ != "text":
        raise UsageError("give --json or --format, not both.")
    metrics, groups, intervals = listed(given.pop("metrics")), given.pop("groups"), not given.pop("no_intervals")
    made = make_table(open_study(), TableRequest(runs, metrics, groups, given, caption, intervals))
    if format_ == "text":
        print_result(made.records, [made.table])
    else:
        sys.stdout.write(table_as(made.table, format_, label))
