"""The `scan` command, which puts a method to work on the user's own code."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vuleval.cli.options import complete_method, flags_for, in_dataset, open_study, set_option, shared
from vuleval.cli.output import print_json, print_result, print_tables, print_text
from vuleval.cli.progress import TerminalProgress
from vuleval.cli.running import estimates_table
from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.resources import user_cache_dir
from vuleval.languages.c.paths import language_of
from vuleval.tasks.base.options import ISOLATE, MAX_COST
from vuleval.tasks.scan.options import BUDGET, FILTERS

if TYPE_CHECKING:
    from vuleval.datasets.study import Study


def _without_dataset() -> "Study":
    """Paid replies need a place. Outside a workspace that is the user's cache, so that their folder stays as it is."""
    from vuleval.datasets.study import Study, usable_cores
    from vuleval.store.dataset import DEFAULT_NAME, DatasetFolder, dataset_names
    from vuleval.store.in_use import at_work

    place = shared()
    is_workspace = place.workspace != Path() or dataset_names(place.workspace)
    dataset = DatasetFolder(place.workspace if is_workspace else user_cache_dir() / "scans", DEFAULT_NAME)
    if dataset_names(dataset.workspace):
        click.get_current_context().with_resource(at_work(dataset.workspace))
    return Study(dataset, TerminalProgress(), place.jobs or usable_cores())


def _check_target(file: Path) -> None:
    """Before the scan, which may be long or paid for."""
    if language_of(file.name):
        raise UsageError(f"--sarif {file} names a source file. Name one such as findings.sarif.")
    if not os.access(file if file.exists() else file.absolute().parent, os.W_OK):
        raise VulevalError(f"--sarif {file} cannot be written. Check that its folder exists, and its permissions.")


@click.command(short_help="Rank the findings of a method, or a trained run, in your own code.")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option("-m", "--method", metavar="M", help="A method that does not learn.", shell_complete=complete_method)
@click.option("--run", metavar="RUN", help="Use this run's method, with its trained model and threshold.")
@click.option("--sarif", type=click.Path(dir_okay=False, path_type=Path), help="Also write the findings as SARIF.")
@flags_for(BUDGET, *FILTERS, ISOLATE, MAX_COST)
@click.option("--dry-run", is_flag=True, help="Print the requests, tokens and cost to expect, and ask nothing.")
@set_option
@in_dataset
def scan(path: Path, sarif: Path | None, dry_run: bool, changes: dict[str, str], **given: Any) -> None:
    """Scan a folder of C or C++, or one file, and list the findings, best first.

    The list ends where a reader of each function that it names has used up the budget of lines. No labels are needed,
    and PATH is only read. The exit code is 1 if the scan failed, and 0 whether or not there are findings.
    """
    method, run = given.pop("method"), given.pop("run")
    if bool(method) == bool(run):
        raise UsageError("give either --method M or --run RUN, such as: vuleval scan PATH --method flawfinder")
    if sarif:
        _check_target(sarif)
    from vuleval.runs.run import usage_text
    from vuleval.runs.scanning import worker_of_method, worker_of_run
    from vuleval.store.dataset import dataset_names
    from vuleval.tasks.scan.outside import showing
    from vuleval.tasks.scan.outside.folders import FolderTree
    from vuleval.tasks.scan.outside.ranking import FolderScan

    study = open_study() if run else _without_dataset()
    workspace = study.dataset.workspace
    tree = FolderTree(path, [workspace / "data", workspace / "results"] if dataset_names(workspace) else [])
    worker = worker_of_run(study, run, given, changes) if run else worker_of_method(study, method, given, changes)
    if dry_run:
        found = [FolderScan(worker, tree).estimate()]
        print_result(found, [estimates_table(found)])
        return
    result = FolderScan(worker, tree).result()
    if sarif:
        sarif.write_text(json.dumps(showing.sarif_log(tree, result), indent=1) + "\n", encoding="ascii")
    if result["usage"]:
        study.progress.note(f"{result['method']}: {usage_text(result['usage'])}")
    if shared().json:
        print_json(result)
    else:
        print_text(showing.heading(result))
        print()
        print_tables(showing.tables(result))
    if failed := result["failed"]:
        reason = f"{failed['kind']}: {failed['detail'].rstrip('.')}"
        raise VulevalError(f"{result['method']} failed to scan {path} ({reason}). Mend the cause and scan again.")
    if not shared().json:
        print_text(showing.totals(result))
    else:
        (study.progress.warn if result["failures"] else study.progress.note)(showing.totals(result))
