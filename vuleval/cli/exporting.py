"""The command that hands a dataset on to other tools."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from vuleval.cli.options import COUNT, PROTOCOLS, in_dataset, open_study, shared
from vuleval.cli.output import print_json
from vuleval.core.choices import SPLITS
from vuleval.core.display import one_line
from vuleval.core.errors import UsageError
from vuleval.core.progress import counted


def _export_trees(limit: int | None, options: Mapping[str, Any]) -> None:
    from vuleval.runs.scanning import sample_job
    from vuleval.tasks.scan.outside.trees import export_trees

    if options["part"] not in (None, "test") or options["dependencies"] or options["replace"]:
        raise UsageError(
            "--format trees writes the test part's source files, and replaces nothing. "
            "Leave out --part, --dependencies and --replace."
        )
    study = open_study()
    job = sample_job(study, {"split": options["split"], "protocol": options["protocol"], "limit": limit})
    summary = export_trees(job, options["path"])
    if shared().json:
        print_json(summary)
        return
    sample = shlex.join(job.plan.flags)
    trees = f"{counted(summary['trees'], 'tree')} of {counted(summary['fixes'], 'fix', 'fixes')}"
    print(
        one_line(f"{summary['folder']} holds the {trees}. Save each one's findings as TREE_ID.sarif or TREE_ID.jsonl.")
    )
    print(f"Then: vuleval score -d {study.dataset.name} --findings DIR --name NAME {sample}")


@click.command(short_help="Write the dataset out, with or without labels.")
@click.argument("path", type=click.Path(path_type=Path))
@click.option(
    "--format",
    type=click.Choice(["jsonl", "csv", "parquet", "hf", "vuleval", "trees"]),
    help="The last three fill the folder PATH: 'hf' with a Hugging Face dataset, 'vuleval' in the authors' layout, "
    "and 'trees' with the source trees that a scan reads.  [default: by PATH's suffix]",
)
@click.option("--labels/--no-labels", default=True, help="Without, nothing that reveals a label is written.")
@click.option("--split", type=click.Choice([*SPLITS, "none"]), help="Write this split's functions, with their parts.")
@click.option("--protocol", type=PROTOCOLS, help="[default: the last split's]")
@click.option("--part", type=click.Choice(["train", "valid", "test"]), help="Write this part of the split alone.")
@click.option("--dependencies/--no-dependencies", default=None, help="[default: if the dataset has them]")
@click.option("--replace", is_flag=True, help="Replace a file that exists.")
@click.option("--limit", type=COUNT, metavar="N", help="With --format trees: the fixes that 'run --limit N' scans.")
@in_dataset
def export(limit: int | None, **options: Any) -> None:
    """Write the dataset out, one row a function.

    With labels, 'import table' or 'import vuleval' reads it back unchanged. Without, rows have the ids that
    'score --predictions' takes. With --format hf, PATH gets a file for each part and a dataset card, which
    Hugging Face's load_dataset(PATH) reads. With --format trees, PATH gets two source trees for each fix of the test
    part, and 'score --findings' takes what a scanner finds in them.
    """
    if options["format"] == "trees":
        _export_trees(limit, options)
        return
    if limit:
        raise UsageError("--limit belongs to --format trees.")
    from vuleval.datasets.stages import exporting
    from vuleval.report.dataset_card import dataset_card

    summary = exporting.export(open_study(), exporting.ExportRequest(**options), dataset_card)
    if shared().json:
        print_json(summary)
        return
    held = "dependencies and " * summary["dependencies"] + ("labels" if summary["labels"] else "no labels")
    print(one_line(f"Wrote {counted(summary['functions'], 'function')} with {held} to {', '.join(summary['files'])}"))
    if summary["left_out"]:
        print(f"The other {summary['left_out']:,} are outside the chosen parts of the {summary['split']} split.")
