"""The `compare` command."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from vuleval.cli.options import in_dataset, json_option, open_study
from vuleval.cli.output import print_json, print_tables
from vuleval.core.errors import UsageError, unknown_name
from vuleval.tasks.registry import task_named

if TYPE_CHECKING:
    from vuleval.store.artifacts import Artifact


def _named(runs: Sequence["Artifact"], text: str) -> list["Artifact"]:
    """A run's name, its start or its folder, or the name of a method."""
    text = text.rstrip("/").rpartition("/runs/")[2]
    found = [run for run in runs if text in (run.folder.name, run.summary["method"])]
    if found := found or [run for run in runs if run.folder.name.startswith(text)]:
        return found
    raise unknown_name("run", text, [run.folder.name for run in runs])


def _choose(runs: Sequence["Artifact"], texts: Sequence[str]) -> list["Artifact"]:
    """A name that fits several runs means the one on the other's sample, if there is just one."""
    sides = [_named(runs, text) for text in texts]
    shared = set.intersection(*({run.summary["sample"] for run in side} for side in sides))
    chosen = []
    for text, side in zip(texts, sides, strict=True):
        side = [run for run in side if run.summary["sample"] in shared] or side
        if len(side) > 1:
            raise UsageError(f"'{text}' fits several runs. Name one: {', '.join(run.folder.name for run in side)}.")
        chosen.append(side[0])
    return chosen


@click.command(short_help="Test whether one run really beats another.")
@click.argument("names", nargs=2, metavar="RUN RUN")
@in_dataset
@json_option
def compare(names: tuple[str, str], as_json: bool) -> None:
    """Print the first run's scores less the second's, each with a 95% interval and a p-value.

    A RUN is a name from any table, its start, or a method's name. Both must have been scored on the same sample.
    """
    from vuleval.report.analysis.leads import comparison_table
    from vuleval.runs.measuring import compare_runs
    from vuleval.runs.score import scored_runs

    first, second = _choose(scored_runs(open_study()), names)
    rows = compare_runs(first, second)
    if as_json:
        print_json(rows)
    else:
        print_tables([comparison_table(task_named(first.summary["task"]), rows)])
