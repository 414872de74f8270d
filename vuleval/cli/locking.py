"""The `lock` command, and what `collect` prints for a lock file."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from vuleval.cli.options import in_dataset, json_option, open_study
from vuleval.cli.output import print_json, print_tables
from vuleval.core.errors import VulevalError
from vuleval.documents.document import Cell, Table

if TYPE_CHECKING:
    from vuleval.datasets.locking.comparing import Comparison

_MOST_SHOWN = 20


def _tables(found: "Comparison", path: Path) -> list[Table]:
    rows: list[list[Cell]] = [
        [row["table"], row["locked_rows"], row["rows"] or 0, "identical" if row["identical"] else "differs"]
        for row in found.tables
    ]
    notes = [f"The dataset is identical to {path}."] if found.identical else found.causes
    tables = [Table(f"Against {path}", ["Table", "Locked rows", "Rows here", "Content"], rows, notes=notes)]
    if found.differences:
        shown, more = found.differences[:_MOST_SHOWN], len(found.differences) - _MOST_SHOWN
        rows = [[one.table, one.repo or "", (one.commit or "")[:12], one.locked, one.here] for one in shown]
        notes = [f"And {more:,} more; --json lists them all."] if more > 0 else []
        header = ["Table", "Repository", "Commit", "Locked", "Here"]
        tables.append(Table("What differs", header, rows, notes=notes).without_empty_columns())
    return tables


def conclude(found: "Comparison", path: Path, as_json: bool) -> None:
    if as_json:
        print_json({"identical": found.identical, **asdict(found)})
    else:
        print_tables(_tables(found, path))
    if not found.identical:
        raise VulevalError(f"the dataset differs from {path}. It can be used, but scores on it are not comparable.")


@click.command(short_help="Write the small file from which others rebuild this dataset.")
@click.argument("path", required=False, type=click.Path(dir_okay=False, path_type=Path), metavar="[FILE]")
@click.option("--check", is_flag=True, help="Compare the dataset with FILE, and exit 1 if they differ.")
@in_dataset
@json_option
def lock(path: Path | None, check: bool, as_json: bool) -> None:
    """Write the dataset's commits, settings and digests to FILE, by default NAME.lock.json in the workspace.

    'vuleval collect FILE' rebuilds the dataset from it, and says whether the result is identical.
    """
    from vuleval.datasets.locking import lock as stage

    study = open_study()
    path = path or click.get_current_context().obj.workspace / f"{study.dataset.name}.lock.json"
    if check:
        conclude(stage.check(study, path), path, as_json)
        return
    written = stage.lock_dataset(study, path)
    if local := [repo for repo in written["repositories"] if repo.startswith("./")]:
        study.progress.warn(f"whoever rebuilds this needs these local repositories beside the file: {', '.join(local)}")
    if as_json:
        print_json({"file": str(path), **{name: written[name] for name in ("tables", "splits")}})
        return
    rows: list[list[Cell]] = [[name, table["rows"], table["digest"][:12]] for name, table in written["tables"].items()]
    rows += [
        [f"splits/{name}", sum(split["parts"].values()), split["digest"][:12]]
        for name, split in written["splits"].items()
    ]
    notes = [] if "dependencies" in written["tables"] else ["Dependencies are not built, and so are not locked."]
    print_tables([Table(f"Locked in {path}", ["Table", "Rows", "Digest"], rows, notes=notes)])
