"""The `score` command."""

from collections.abc import Sequence
from typing import Any

import click

from vuleval.cli.options import in_dataset, json_option, open_study
from vuleval.cli.output import print_json, print_tables


def print_scores(rows: Sequence[dict[str, Any]], as_json: bool) -> None:
    from vuleval.report.scores import score_tables

    if as_json:
        print_json(rows)
    else:
        print_tables(score_tables(rows))


@click.command()
@in_dataset
@json_option
def score(as_json: bool) -> None:
    """Score all stored runs."""
    from vuleval.stages import score as stage

    print_scores(stage.score(open_study()), as_json)
