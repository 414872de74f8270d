"""The `report` command."""

import click

from vuleval.cli.options import in_dataset, json_option, open_study
from vuleval.cli.scoring import print_scores


@click.command()
@in_dataset
@json_option
def report(as_json: bool) -> None:
    """Write report.html and report.md, and print the headline table."""
    from vuleval.report.study import write_report

    print_scores(write_report(open_study()).headline, as_json)
