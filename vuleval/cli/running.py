"""The `run` command."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from vuleval.cli import completion
from vuleval.cli.options import COUNT, PROTOCOLS, SEED, SPLITS, in_dataset, json_option, open_study
from vuleval.cli.output import print_json, print_tables
from vuleval.cli.scoring import print_scores
from vuleval.core.choices import CONTEXTS, TASKS
from vuleval.core.errors import UsageError
from vuleval.core.spending import dollars
from vuleval.documents.document import Cell, Table

if TYPE_CHECKING:
    from vuleval.datasets.study import Study
    from vuleval.runs.planning import RunRequest


def method_names(given: Sequence[str]) -> list[str]:
    # A comma separates plain names only, as a command or a path may hold one.
    plain = re.compile(r"(?:[\w,-]|\.(?=\d))+")
    return [name for text in given for name in (text.split(",") if plain.fullmatch(text) else [text]) if name]


def _seeds(given: Sequence[str]) -> list[int]:
    try:
        return [SEED.convert(int(text), None, None) for each in given for text in each.split(",")] or [0]
    except (ValueError, click.BadParameter):
        raise UsageError(f"--seed {','.join(given)}: give whole numbers from 0 to {SEED.max}, such as 1,2,3.") from None


def parse_changes(given: Sequence[str]) -> dict[str, str]:
    for text in given:
        if "=" not in text:
            raise UsageError(f"--set {text}: write it as KEY=VALUE.")
    return {key.strip(): value for key, _, value in (text.partition("=") for text in given)}


def _print_estimates(study: "Study", request: "RunRequest", as_json: bool) -> None:
    from vuleval.runs.planning import make_plans
    from vuleval.tasks.base.inputs import gather
    from vuleval.tasks.detection.detect import estimate

    if request.task == "dependency":
        raise UsageError("--dry-run belongs to detectors. Leave it out, or change the task.")
    found = [estimate(study, plan, gather(study, plan)) for plan in make_plans(study, request)]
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


@click.command(short_help="Run detectors or retrievers, and print their scores.")
@click.option("--task", type=click.Choice(TASKS), default="function", show_default=True)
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
@click.option(
    "--split",
    type=click.Choice([*SPLITS, "none"]),
    help="'none' tests on everything.  [default: the last made, or time]",
)
@click.option("--protocol", type=PROTOCOLS, help="[default: the last split's, or strict]")
@click.option("--context", type=click.Choice(CONTEXTS), help="'upper' is an oracle.  [default: predicted]")
@click.option(
    "--retriever",
    metavar="R",
    help="What picks the context.  [default: jaccard]",
    shell_complete=completion.retriever_names,
)
@click.option("-k", type=COUNT, metavar="N", help="Dependencies to give as context.  [default: 3]")
@click.option(
    "--seed",
    "seeds",
    multiple=True,
    metavar="N[,N...]",
    help="The method's seeds, one run each. The split keeps its own.  [default: 0]",
)
@click.option("--train-on", metavar="NAME[:SPLIT]", help="Train, and choose the threshold, on another dataset.")
@click.option("--limit", type=COUNT, metavar="N", help="Sample the test and validation parts down to N each.")
@click.option("--train-limit", type=COUNT, metavar="N", help="Sample the training part down to N.")
@click.option(
    "--trials", type=COUNT, default=1, metavar="N", help="Judge each function N times, and pool the verdicts."
)
@click.option("--view", "views", multiple=True, metavar="V", help="Only these views of VulBench, such as ctf_ida,d2a.")
@click.option("--scope", type=click.Choice(["function", "program"]), help="For --task type.  [default: both]")
@click.option("--preset", metavar="NAME", help="A paper's prompt, sampling and trials: vulbench-2shot, vulbench-5shot.")
@click.option("--pairs", is_flag=True, help="Also judge each vulnerable function's fixed version.")
@click.option("--perturb", is_flag=True, help="Also judge each function without its comments and local names.")
@click.option("--no-baselines", is_flag=True, help="Do not add the trivial baselines to the table.")
@click.option("--max-cost", type=float, metavar="DOLLARS", help="Stop before this command could spend more.")
@click.option("--dry-run", is_flag=True, help="Print the requests, tokens and cost to expect, and ask nothing.")
@click.option(
    "--set", "changes", multiple=True, metavar="KEY=VALUE", help="Change a card's parameter; METHOD.KEY for one method."
)
@in_dataset
@json_option
def run(
    methods: tuple[str, ...],
    more_methods: tuple[str, ...],
    changes: tuple[str, ...],
    seeds: tuple[str, ...],
    as_json: bool,
    dry_run: bool,
    no_baselines: bool,
    preset: str | None,
    **options: Any,
) -> None:
    """Train each method if it learns, run it on the test part, and print its scores.

    \b
    function    judge each function alone
    dependency  rank a vulnerable function's callers and callees
    repo        judge each function with its callers and callees
    type        name each function's type of vulnerability
    """
    from vuleval.runs.planning import RunRequest
    from vuleval.runs.presets import with_preset
    from vuleval.runs.requests import run_request

    options["seed"], *options["more_seeds"] = _seeds(seeds)
    request = RunRequest(methods=method_names(methods + more_methods), changes=parse_changes(changes), **options)
    if preset is not None:
        trials = click.get_current_context().get_parameter_source("trials")
        request = with_preset(request, preset, keep_trials=trials is not click.core.ParameterSource.DEFAULT)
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
