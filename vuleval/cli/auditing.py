"""The `audit` command."""

import click

from vuleval.cli.options import PROTOCOLS, SPLITS, in_dataset, json_option, open_study
from vuleval.cli.output import print_json, print_tables
from vuleval.core.errors import UsageError, VulevalError
from vuleval.datasets.auditing.checks import CAUTION, CHECKS, NOT_CHECKED

_LEVELS = {"caution": CAUTION, "not-checked": NOT_CHECKED}


@click.command(short_help="Look for leaks, copies and shortcuts to the label.")
@click.option("--fail", is_flag=True, help="Exit 1 if there is a leak.")
@click.option(
    "--fail-on",
    "also",
    multiple=True,
    type=click.Choice([*_LEVELS, *CHECKS]),
    metavar="WHAT",
    help="As --fail, and also on any 'caution', on any 'not-checked', or unless the named check is clean.",
)
@click.option("--allow", multiple=True, type=click.Choice(list(CHECKS)), metavar="CHECK", help="Never fail on this.")
@click.option("--split", "by", type=click.Choice([*SPLITS, "none"]), help="[default: every stored split]")
@click.option("--protocol", type=PROTOCOLS, help="[default: that of each stored split]")
@in_dataset
@json_option
def audit(
    fail: bool, also: tuple[str, ...], allow: tuple[str, ...], by: str | None, protocol: str | None, as_json: bool
) -> None:
    """Look for leaks, copies and shortcuts to the label in the dataset's splits.

    A leak makes scores on the split unsound. A caution is a trait that real datasets have too, to keep in mind
    when you read scores. A check that the data cannot support says why.
    """
    from vuleval.datasets.stages import audit as stage
    from vuleval.report.sections.audit import audit_tables

    if allow and not (fail or also):
        raise UsageError("--allow belongs to --fail or --fail-on.")
    rows = stage.audit(open_study(), by, protocol)
    if as_json:
        print_json(rows)
    else:
        print_tables(audit_tables(rows))
    if (fail or also) and (failed := stage.failing(rows, [_LEVELS.get(what, what) for what in also], allow)):
        listed = ", ".join(f"{row['check']} ({row['level']}, {row['split']} split)" for row in failed)
        raise VulevalError(f"the audit fails on {listed}. Apply the remedies, or accept a check with --allow.")
