"""The `score` command."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from vuleval.cli.options import COUNT, flags_for, in_dataset, json_option, open_study
from vuleval.cli.output import print_json, print_tables
from vuleval.core.errors import UsageError
from vuleval.tasks.base.options import PROTOCOL, SPLIT


def print_scores(rows: Sequence[dict[str, Any]], as_json: bool) -> None:
    from vuleval.report.analysis.tables import score_tables

    if as_json:
        print_json(rows)
    else:
        print_tables(score_tables(rows))


@click.command(short_help="Score all stored runs, or a file of your own predictions.")
@click.option(
    "--predictions",
    "path",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="CSV, JSONL or parquet with function_id, and predicted or score.",
)
@click.option("--name", metavar="NAME", help="What tables call the file's method.")
@flags_for(SPLIT, PROTOCOL)
@click.option("--threshold", type=float, metavar="T", help="A score of T or more is an alarm.")
@click.option("--limit", type=COUNT, metavar="N", help="Score on the sample that 'run --limit N' uses.")
@in_dataset
@json_option
def score(path: Path | None, as_json: bool, **options: Any) -> None:
    """Score all stored runs, or store a file of predictions as a run and score it beside the others on its sample."""
    from vuleval.runs import score as stage

    if path is None:
        for name in (name for name, value in options.items() if value is not None):
            raise UsageError(f"--{name} belongs to --predictions FILE.")
        print_scores(stage.score(open_study()), as_json)
        return
    if not (options["name"] or "").strip():
        raise UsageError("--predictions needs --name NAME, which tables show as the method.")
    if not math.isfinite(options["threshold"] or 0):
        raise UsageError("--threshold must be a finite number.")

    from vuleval.report.analysis.tables import sample_of
    from vuleval.runs.evaluating import baseline_runs
    from vuleval.runs.supplied import Supplied, store_predictions

    study, request = open_study(), Supplied(path, **options)
    stored = store_predictions(study, request)
    list(baseline_runs(study, request.run_of()))
    rows = stage.score(study, announce=False)
    own = [row for row in rows if row["run"] == stored.folder.name]
    beside = [row for row in rows if sample_of(row) == sample_of(own[0])]
    print_scores(own if as_json else beside, as_json)
