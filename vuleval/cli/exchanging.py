"""The commands that bring a dataset in and write one out."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from vuleval.cli.options import PROTOCOLS, SPLITS, in_dataset, json_option, open_study
from vuleval.cli.output import print_json, print_result
from vuleval.core.display import one_line
from vuleval.core.errors import UsageError
from vuleval.core.progress import counted
from vuleval.documents.document import Cell, Table

_COUNTS = {
    "functions": "Functions",
    "vulnerable": "Vulnerable",
    "pairs": "Pairs",
    "fixes": "Commits",
    "repositories": "Projects",
    "cves": "CVEs",
    "dependencies": "Dependencies",
    "related": "Related",
}


def _columns(given: Sequence[str]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for text in given:
        field, sign, name = (part.strip() for part in text.partition("="))
        if not sign or (not name and field in ("code", "label")) or columns.setdefault(field, name) != name:
            raise UsageError(f"--column {text}: give each field once, as FIELD=NAME, such as code=func.")
    return columns


def _import_table(summary: Mapping[str, Any]) -> Table:
    rows: list[list[Cell]] = [
        [words, summary[key]] for key, words in _COUNTS.items() if summary[key] or key == "vulnerable"
    ]
    for key, words in (("parts", "Published part"), ("notes", "Noted"), ("skipped", "Skipped")):
        rows += [[f"{words}: {what}", number] for what, number in summary[key].items()]
    notes = [f"Runs use --split {summary['split']} --protocol {summary['protocol']} unless they name another."]
    if (summary["split"], summary["protocol"]) == ("published", "strict"):
        notes.append("That removes copies. To check a published number, keep every row with --protocol paper.")
    title = f"Dataset {summary['dataset']}{' (synthetic)' * summary['synthetic']}"
    return Table(title, ["What", "Count"], rows, summary["labels"], notes)


def _view_tables(summary: Mapping[str, Any]) -> list[Table]:
    header = ["View", "Scope", "Samples", "Vulnerable"]
    rows: list[list[Cell]] = [[view[name.lower()] for name in header] for view in summary["views"]]
    return [Table("Views", header, rows, "Only --task type asks about whole programs.")] if rows else []


@click.command("import", short_help="Bring a published dataset or a table in.")
@click.argument("format_", metavar="FORMAT")
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="PATH...")
@click.option(
    "--column", "columns", multiple=True, metavar="FIELD=NAME", help="Read a field from the column NAME, or from none."
)
@click.option("--language", "languages", multiple=True, metavar="NAME", help="Also keep this language, or 'all'.")
@click.option("--replace", is_flag=True, help="Replace the import that the dataset holds.")
@click.option(
    "--max-unpacked", type=float, metavar="GIB", help="Refuse an archive that unpacks to more.  [default: 64]"
)
@in_dataset
@json_option
def import_(
    format_: str,
    paths: tuple[Path, ...],
    columns: tuple[str, ...],
    languages: tuple[str, ...],
    replace: bool,
    max_unpacked: float | None,
    as_json: bool,
) -> None:
    """Bring a published dataset or a table in.

    FORMAT is vuleval, reposvul, primevul, bigvul, devign, diversevul, reveal, megavul, cvefixes, d2a, vulbench, or
    table for any CSV, JSON or parquet. A PATH is a file, a folder or an archive, compressed or not. Files with train,
    valid or test in their names make the published split. Without a PATH, vulbench clones its authors' repository.
    """
    from vuleval.datasets.stages.importing import ImportRequest, import_dataset
    from vuleval.store.dataset import DEFAULT_NAME
    from vuleval.system.files.archives import GIB, MOST_UNPACKED_BYTES

    if max_unpacked is not None and not 0 < max_unpacked < math.inf:
        raise UsageError("--max-unpacked takes a size in GiB, such as 100.")
    most = MOST_UNPACKED_BYTES if max_unpacked is None else int(max_unpacked * GIB)
    study = open_study(create=DEFAULT_NAME)
    made = import_dataset(study, ImportRequest(format_.lower(), paths, _columns(columns), languages, replace, most))
    settings = study.dataset.settings
    summary = {"dataset": study.dataset.name, **made.summary, "split": settings["by"], "protocol": settings["protocol"]}
    print_result(summary, [_import_table(summary), *_view_tables(summary)], as_json)


@click.command(short_help="Write the dataset out, with or without labels.")
@click.argument("path", type=click.Path(path_type=Path))
@click.option(
    "--format",
    type=click.Choice(["jsonl", "csv", "parquet", "vuleval"]),
    help="'vuleval' fills the folder PATH in the authors' layout.  [default: by PATH's suffix]",
)
@click.option("--labels/--no-labels", default=True, help="Without, nothing that reveals a label is written.")
@click.option("--split", type=click.Choice([*SPLITS, "none"]), help="Write this split's functions, with their parts.")
@click.option("--protocol", type=PROTOCOLS, help="[default: the last split's]")
@click.option("--part", type=click.Choice(["train", "valid", "test"]), help="Write this part of the split alone.")
@click.option("--dependencies/--no-dependencies", default=None, help="[default: if the dataset has them]")
@click.option("--replace", is_flag=True, help="Replace a file that exists.")
@in_dataset
@json_option
def export(as_json: bool, **options: Any) -> None:
    """Write the dataset out, one row a function.

    With labels, 'import table' or 'import vuleval' reads it back unchanged. Without, rows have the ids that
    'score --predictions' takes.
    """
    from vuleval.datasets.stages import exporting

    summary = exporting.export(open_study(), exporting.ExportRequest(**options))
    if as_json:
        print_json(summary)
        return
    held = "dependencies and " * summary["dependencies"] + ("labels" if summary["labels"] else "no labels")
    print(one_line(f"Wrote {counted(summary['functions'], 'function')} with {held} to {', '.join(summary['files'])}"))
    if summary["left_out"]:
        print(f"The other {summary['left_out']:,} are outside the chosen parts of the {summary['split']} split.")
