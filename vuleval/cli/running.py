"""The `run` command."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from vuleval.cli import completion
from vuleval.cli.options import flags_for, in_dataset, json_option, open_study, set_option
from vuleval.cli.output import print_json, print_tables
from vuleval.cli.scoring import print_scores
from vuleval.core.choices import SEEDS
from vuleval.core.errors import UsageError
from vuleval.core.spending import dollars
from vuleval.documents.document import Cell, Table
from vuleval.tasks.base.options import SEED
from vuleval.tasks.registry import DEFAULT_TASK, all_tasks, run_options, task_named

if TYPE_CHECKING:
    from vuleval.datasets.study import Study
    from vuleval.runs.request import RunRequest


def method_names(given: Sequence[str]) -> list[str]:
    # A comma separates plain names only, as a command or a path may hold one.
    plain = re.compile(r"(?:[\w,-]|\.(?=\d))+")
    return [name for text in given for name in (text.split(",") if plain.fullmatch(text) else [text]) if name]


def _seeds(given: Sequence[str]) -> list[int]:
    with suppress(ValueError):
        seeds = [int(text) for each in given for text in each.split(",")]
        if all(seed in SEEDS for seed in seeds):
            return seeds or [SEED.default]
    raise UsageError(f"--seed {','.join(given)}: give whole numbers from 0 to {SEEDS[-1]}, such as 1,2,3.")


def _print_estimates(study: "Study", request: "RunRequest", as_json: bool) -> None:
    from vuleval.runs.planning import make_plans
    from vuleval.runs.run import gather

    if task_named(request.task).method_kind != "detector":
        raise UsageError("--dry-run belongs to detectors. Leave it out, or change the task.")
    found = [gather(study, plan).estimate() for plan in make_plans(study, request)]
    if as_json:
        print_json(found)
        return
    counts = {
        "samples": "Samples",
        "cached": "Stored replies",
        "requests": "Requests",
        "prompt_tokens": "Prompt tokens",
        "most_output_tokens": "Output tokens, at most",
    }
    rows: list[list[Cell]] = [
        [
            row["method"],
            row["checkpoint"] or "",
            *(row[name] for name in counts),
            "n/a" if row["most_cost"] is None else dollars(row["most_cost"]),
        ]
        for row in found
    ]
    header = ["Method", "Checkpoint", *counts.values(), "Cost with longest replies"]
    note = "A cost needs --set input_price=N --set output_price=N, in dollars per million tokens."
    notes = [note] * any(row["requests"] is not None and row["most_cost"] is None for row in found)
    print_tables([Table("Estimate", header, rows, "Nothing was asked.", notes).without_empty_columns()])


_HELP = "Train each method if it learns, run it on the test part, and print its scores.\n\n\b\n" + "\n".join(
    f"{task.name:<11} {task.summary}" for task in all_tasks().values()
)


@click.command(short_help="Run detectors or retrievers, and print their scores.", help=_HELP)
@click.option("--task", type=click.Choice(list(all_tasks())), default=DEFAULT_TASK, show_default=True)
@click.option(
    "-m",
    "--method",
    "methods",
    multiple=True,
    required=True,
    metavar="M...",
    help="See 'vuleval methods'.",
    shell_complete=completion.method_names,
)
@click.argument("more_methods", nargs=-1, metavar="", shell_complete=completion.method_names)
@flags_for(*run_options().values())
@click.option("--no-baselines", is_flag=True, help="Do not add the trivial baselines to the table.")
@click.option("--dry-run", is_flag=True, help="Print the requests, tokens and cost to expect, and ask nothing.")
@set_option
@in_dataset
@json_option
def run(
    task: str,
    methods: tuple[str, ...],
    more_methods: tuple[str, ...],
    changes: dict[str, str],
    as_json: bool,
    dry_run: bool,
    no_baselines: bool,
    **given: Any,
) -> None:
    from vuleval.runs.evaluating import run_request
    from vuleval.runs.request import request_for

    given[SEED.name], *more_seeds = _seeds(given[SEED.name])
    request = replace(request_for(task, method_names(methods + more_methods), changes, **given), more_seeds=more_seeds)
    study = open_study()
    if dry_run:
        _print_estimates(study, request, as_json)
        return
    done = run_request(study, request, baselines=not no_baselines)
    if done.rows:
        print_scores(done.rows, as_json)
    for error in done.errors[:-1]:
        study.progress.note(f"Error: {error}")
    if done.errors:
        raise done.errors[-1]
