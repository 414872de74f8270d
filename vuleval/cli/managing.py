"""The `runs` command, which lists, names and deletes stored runs."""

from collections.abc import Mapping
from typing import Any

import click

from vuleval.cli.options import in_dataset, open_study, shared
from vuleval.cli.output import print_json, print_result, print_text
from vuleval.cli.progress import TerminalProgress
from vuleval.core.progress import counted
from vuleval.documents.document import Cell, Table, joined


def _cells(run: Mapping[str, Any]) -> list[Cell]:
    # A run's id begins with its method, as far as a folder's name can hold that.
    method = run["method"] * (run["run"].rpartition("-")[0] != run["method"])
    notes = [
        "failed" * (run["state"] == "failed"),
        "on earlier data" * run["earlier_data"],
        method,
        run["checkpoint"],
        run["retriever"] and f"{run['retriever']}, k={run['k']}",
        run["seed"] and f"seed {run['seed']}",
        *run["notes"],
    ]
    split = run["split"] + ", paper" * (run["protocol"] == "paper")
    return [run["run"], run["name"] or "", run["task"], split, run["ended"][:10], joined("; ", *notes)]


@click.group(invoke_without_command=True, subcommand_metavar="[rename|rm]", short_help="List, name or delete runs.")
@in_dataset
def runs() -> None:
    """List the dataset's stored runs, oldest first, or name or delete them.

    Wherever a command takes a RUN, give the run's id or the start of it, its name, or the name of its method.
    """
    if click.get_current_context().invoked_subcommand:
        return
    from vuleval.runs.stored import listed_runs

    study = open_study()
    if (found := listed_runs(study)) or shared().json:
        header = ["Run", "Name", "Task", "Split", "Ended", "Notes"]
        table = Table(f"{counted(len(found), 'run')} on {study.dataset.name}", header, list(map(_cells, found)))
        print_result(found, [table.without_empty_columns()])
    else:
        print_text(f"The dataset {study.dataset.name} has no runs yet. Try: vuleval run --method tfidf")


@runs.command(short_help="Give a run a name.")
@click.argument("run")
@click.argument("name")
@in_dataset
def rename(run: str, name: str) -> None:
    """Give a run a name, in place of any that it had. The name serves wherever RUN does, and tables show it."""
    from vuleval.runs.requests.naming import rename_run

    named = rename_run(open_study(), run, name)
    if shared().json:
        print_json({"run": named, "name": name})
    else:
        print_text(f"{named} is now called {name}")


@runs.command(short_help="Delete runs.")
@click.argument("names", nargs=-1, required=True, metavar="RUN...")
@in_dataset
def rm(names: tuple[str, ...]) -> None:
    """Delete runs. Paid replies and trained models are kept, so the same run can be made again from them.

    Nothing is deleted if a RUN is unknown or fits several runs, if an ensemble that stays has it as a member, or while
    another command is at work in the workspace.
    """
    from vuleval.datasets.study import Study
    from vuleval.runs.stored import delete_runs
    from vuleval.store.dataset import find_dataset

    study = Study(find_dataset(shared().workspace, shared().dataset), TerminalProgress())
    deleted = delete_runs(study, names)
    if shared().json:
        print_json([{"run": name} for name in deleted])
    else:
        for name in deleted:
            print_text(f"Deleted {name}")
    if (study.dataset.results_dir / "report.html").exists():
        study.progress.note("The report is as it was. 'vuleval report' brings it up to date.")
