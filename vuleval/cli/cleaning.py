"""The `clean` command."""

from dataclasses import asdict

import click

from vuleval.cli.options import Place, in_dataset, json_option
from vuleval.cli.output import print_json, print_tables
from vuleval.core.errors import UsageError
from vuleval.documents.document import Cell, Table


def _size_text(size: int) -> str:
    units = ((1 << 30, "GiB"), (1 << 20, "MiB"))
    return next((f"{size / unit:.1f} {name}" for unit, name in units if size >= unit), f"{size / 1024:.0f} KiB")


@click.command(short_help="Show and free the space that caches take.")
@click.option("--dry-run", is_flag=True, help="Show the space, and remove nothing.")
@click.option("--unfinished", is_flag=True, help="Also remove the outcomes that unfinished runs would resume from.")
@click.option("--models", is_flag=True, help="Also remove trained models.")
@click.option("--replies", is_flag=True, help="Also remove language models' replies, which may have been paid for.")
@click.option("--clones", is_flag=True, help="Also remove the clones that vuleval made, for all your workspaces.")
@in_dataset
@json_option
@click.pass_obj
def clean(place: Place, /, dry_run: bool, as_json: bool, **flags: bool) -> None:
    """Show and free the space that caches take, for every dataset or the one named with -d.

    Results, a dataset's current tables, its claims and an import's own tables are never removed.
    """
    from vuleval.store import cleaning

    also = [kind for kind, given in flags.items() if given]
    for kind in (kind for kind in also if place.dataset and kind in ("replies", "clones")):
        raise UsageError(f"all datasets share their {kind}. Leave out -d or --{kind}.")
    spaces = cleaning.clean(place.workspace, place.dataset, also, dry_run)
    if as_json:
        print_json([asdict(space) | {"dry_run": dry_run} for space in spaces])
        return
    done = "would be freed" if dry_run else "freed"
    rows: list[list[Cell]] = [
        [cleaning.WORDS[space.kind], _size_text(space.bytes), done if space.freed else f"kept; see --{space.kind}"]
        for space in spaces
        if space.bytes
    ]
    total = f"{_size_text(sum(space.bytes for space in spaces if space.freed))} {done}."
    if rows:
        print_tables([Table("Caches", ["What", "Size", "Outcome"], rows, notes=[total])])
    else:
        print("The caches hold nothing to free.")
