"""The `report` command."""

from collections.abc import Sequence

import click

from vuleval.cli.options import in_dataset, json_option, open_study
from vuleval.cli.scoring import print_scores
from vuleval.core.errors import unknown_name
from vuleval.report.sections.options import CASES, FIGURE_FORMATS, TABLE_FORMATS, Options

_SPELLED = {"markdown": "md", "latex": "tex"}


def _listed(texts: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(word.strip() for text in texts for word in text.split(",") if word.strip()))


@click.command(short_help="Write report.html and report.md, and print the headline table.")
@click.option(
    "--export", multiple=True, metavar="FORMAT[,...]", help="Tables as md, csv or tex; figures as svg or pdf."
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
@json_option
def report(export: tuple[str, ...], vote: tuple[str, ...], cases: int, as_json: bool) -> None:
    """Write report.html and report.md in results/NAME/, and print the headline table.

    Exported tables and figures go to results/NAME/export/, one file each.
    """
    from vuleval.report.writing import write_report

    formats = [_SPELLED.get(name.lower(), name.lower()) for name in _listed(export)]
    if unknown := [name for name in formats if name not in TABLE_FORMATS + FIGURE_FORMATS]:
        raise unknown_name("format", unknown[0], TABLE_FORMATS + FIGURE_FORMATS)
    print_scores(write_report(open_study(), Options(cases, _listed(vote), formats)).headline, as_json)
