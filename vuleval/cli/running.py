"""The commands that carry out runs: `run`, and `sweep` for a grid of them."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from vuleval.cli.options import complete_method, flags_for, in_dataset, open_study, set_option, shared
from vuleval.cli.output import print_json, print_result, print_tables
from vuleval.cli.progress import TerminalProgress
from vuleval.cli.scoring import print_scores
from vuleval.core.choices import SEEDS
from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.progress import counted
from vuleval.core.spending import Budget, dollars
from vuleval.documents.document import Cell, Score, Table
from vuleval.tasks.base.options import LIMIT, MAX_COST, SEED, TRAIN_LIMIT
from vuleval.tasks.registry import DEFAULT_TASK, all_tasks, run_options, task_named
from vuleval.tasks.tables.scored import few_warning

if TYPE_CHECKING:
    from vuleval.runs.sweeps.sweep import Endings, Sweep

Row = dict[str, Any]
_METRICS = {"prevalence": "Vulnerable", "roc_auc": "ROC AUC", "pr_auc": "PR AUC", "f1": "F1", "mcc": "MCC"}


def _method_names(given: Sequence[str]) -> list[str]:
    # A comma separates plain names only, as a command or a path may hold one.
    plain = re.compile(r"(?:[\w,-]|\.(?=\d))+")
    return [name for text in given for name in (text.split(",") if plain.fullmatch(text) else [text]) if name]


def _seeds(given: Sequence[str]) -> list[int]:
    with suppress(ValueError):
        seeds = [int(text) for each in given for text in each.split(",")]
        if all(seed in SEEDS for seed in seeds):
            return seeds or [SEED.default]
    raise UsageError(f"--seed {','.join(given)}: give whole numbers from 0 to {SEEDS[-1]}, such as 1,2,3.")


def estimates_table(found: Sequence[dict[str, Any]]) -> Table:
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
            *("n/a" if row[name] is None else dollars(row[name]) for name in ("likely_cost", "most_cost")),
        ]
        for row in found
    ]
    header = ["Method", "Checkpoint", *counts.values(), "Likely cost", "Cost with longest replies"]
    note = "A cost needs --set input_price=N --set output_price=N, in dollars per million tokens."
    notes = [note] * any(row["requests"] is not None and row["most_cost"] is None for row in found)
    guess = "With no stored reply to go by, a model that thinks may cost far more. Run it with --limit 20 first."
    notes += [guess] * any(row["most_cost"] and not row["cached"] for row in found)
    return Table("Estimate", header, rows, "Nothing was asked.", notes).without_empty_columns()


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
    help="See 'vuleval methods'. vote:RUN,RUN and stack:RUN,RUN combine stored runs.",
    shell_complete=complete_method,
)
@click.argument("more_methods", nargs=-1, metavar="", shell_complete=complete_method)
@flags_for(*run_options().values())
@click.option("--name", metavar="NAME", help="A name for the run, which serves wherever RUN does.")
@click.option("--yes", is_flag=True, help="Let a stack's paid members judge the validation part without asking.")
@click.option("--no-baselines", is_flag=True, help="Do not add the trivial baselines to the table.")
@click.option("--dry-run", is_flag=True, help="Print the requests, tokens and cost to expect, and ask nothing.")
@set_option
@in_dataset
def run(task: str, changes: dict[str, str], dry_run: bool, no_baselines: bool, **given: Any) -> None:
    from vuleval.runs.planning import request_for
    from vuleval.runs.requests.batch import ensembles_of, plans_of, run_request
    from vuleval.runs.run import gather

    name, yes = given.pop("name"), given.pop("yes")
    given[SEED.name], *more_seeds = _seeds(given[SEED.name])
    methods = _method_names(given.pop("methods") + given.pop("more_methods"))
    request = replace(request_for(task, methods, changes, **given), more_seeds=more_seeds)
    study = open_study()
    if dry_run:
        if task_named(task).method_kind != "detector":
            raise UsageError("--dry-run belongs to detectors. Leave it out, or change the task.")
        budget = Budget(request[MAX_COST])
        found = [gather(study, plan).estimate() for plan in plans_of(study, request, budget)]
        found += [row for ensemble in ensembles_of(study, request) for row in ensemble.estimates(budget)]
        print_result(found, [estimates_table(found)])
        return
    rows, errors = run_request(study, request, not no_baselines, name, yes)
    if rows:
        print_scores(rows, study, are_new=True)
    for error in errors[:-1]:
        study.progress.note(f"Error: {error}")
    if errors:
        raise errors[-1]


def _print_builtin() -> None:
    from vuleval.runs.sweeps.files import builtin_sweeps, read_sweep

    paths = builtin_sweeps()
    found = [{"name": name, "summary": read_sweep(name).summary, "path": str(path)} for name, path in paths.items()]
    rows: list[list[Cell]] = [[each["name"], each["summary"]] for each in found]
    note = f"To change one, copy it from {next(iter(paths.values())).parent}."
    print_result(found, [Table("Built-in sweeps", ["Name", "What it runs"], rows, notes=[note])])


def _run_rows(endings: "Endings") -> list[Row]:
    return [
        {"dataset": cell.dataset, "method": cell.method, **cell.options, "setting": cell.setting}
        | {"state": ending.state, "detail": ending.detail, "run": ending.run}
        | {"optional": cell.optional, "baseline": cell.baseline}
        for cell, ending in endings.items()
    ]


def _runs_table(title: str, shown: Sequence[Row], every: Sequence[Row]) -> Table:
    """A long reason is given once, under the table."""
    reasons = list(dict.fromkeys(row["detail"] for row in shown if len(row["detail"]) > 40))
    rows: list[list[Cell]] = [
        [
            *(row[name] for name in ("dataset", "method", "setting")),
            row["state"] + " (optional)" * (row["optional"] and row["state"] == "cannot run"),
            f"see {reasons.index(row['detail']) + 1}"
            if row["detail"] in reasons
            else row["detail"] or row["run"] or "",
        ]
        for row in shown
    ]
    notes = [*(f"{number}. {text}" for number, text in enumerate(reasons, 1)), _counts(every)]
    return Table(title, ["Dataset", "Method", "Setting", "State", "Detail"], rows, notes=notes)


def _counts(runs: Sequence[Row]) -> str:
    states = Counter(row["state"] for row in runs)
    return f"{counted(len(runs), 'run')}: {', '.join(f'{number:,} {state}' for state, number in states.items())}."


def _score(facts: Mapping[str, Any], key: str) -> Score | None:
    return None if facts[key] is None else Score(facts[key], facts["low"], facts["high"])


def _contrast_tables(rows: Sequence[Row]) -> Iterator[Table]:
    grouped: dict[str, dict[tuple[str, ...], dict[str, Row]]] = {}
    for row in rows:
        pair = tuple(row[side][key] for side in ("first", "second") for key in ("run", "setting"))
        grouped.setdefault(f"{row['contrast']} ({row['dataset']})", {}).setdefault(pair, {})[row["metric"]] = row
    for title, pairs in grouped.items():
        lines: list[list[Cell]] = []
        notes: dict[str, None] = {}
        for found in pairs.values():
            some = found["prevalence"]
            for side in ("first", "second"):
                scores = [_score(found[name][side], "value") if name in found else None for name in _METRICS]
                lines.append([some[side]["method"], some[side]["setting"], some[side]["n"], *scores])
                notes |= {f"{some[side]['method']}, {some[side]['setting']}: {n}": None for n in some[side]["notes"]}
            leads = [_score(found[name], "difference") if name in found else None for name in _METRICS]
            lines.append(["", "difference", some["first"]["n"] - some["second"]["n"], *leads])
        caption = (
            "Percent, with 95% intervals from resampling fixes. PR AUC, F1 and MCC move with the vulnerable share."
        )
        fewest = min(found["prevalence"][side]["positives"] for found in pairs.values() for side in ("first", "second"))
        header = ["Method", "Setting", "Functions", *_METRICS.values()]
        yield Table(title, header, lines, caption, list(notes), few_warning(fewest, "vulnerable function"))


def _conclude(planned: "Sweep", endings: "Endings") -> None:
    from vuleval.report.writing import write_report
    from vuleval.runs.score import score
    from vuleval.runs.sweeps.sweep import contrast_rows, unfinished

    runs = _run_rows(endings)
    names = dict.fromkeys(row["dataset"] for row in runs if row["run"])
    reports = {name: write_report(planned.site.study(name)) for name in names}
    contrasts = list(contrast_rows(planned, endings))
    if shared().json:
        written = [{"dataset": name, "html": str(r.html), "markdown": str(r.markdown)} for name, r in reports.items()]
        print_json({"runs": runs, "contrasts": contrasts, "reports": written})
    else:
        for name in names:
            own = {row["run"] for row in runs if row["dataset"] == name}
            study = planned.site.study(name)
            scores = [row for row in score(study, announce=False) if row["run"] in own]
            click.echo(f"Dataset {name}\n\n" * (len(names) > 1), nl=False)
            print_scores(scores, study, are_new=True)
        print_tables(_contrast_tables(contrasts))
        if missing := [row for row in runs if not row["run"]]:
            print_tables([_runs_table("Runs without scores", missing, runs)])
    planned.site.progress.note(f"sweep: {_counts(runs)}")
    if lacking := unfinished(endings):
        raise VulevalError(
            f"{len(lacking):,} of {counted(len(runs), 'run')} did not finish, and the same command tries again. "
            f"The first is {lacking[0]}: {endings[lacking[0]].detail}"
        )


@click.command(short_help="Carry out a grid of runs, on this machine or a cluster.")
@click.argument("name", required=False, metavar="[FILE.toml|NAME]")
@click.option("--dry-run", is_flag=True, help="List what is cached, what would run and what cannot run here.")
@click.option("--scheduler", metavar="ADDRESS", help="Give the work to this Dask scheduler's workers.")
@click.option("--wait", type=float, metavar="MINUTES", help="How long to wait for a fitting worker.  [default: 10]")
@click.option("-m", "--method", "methods", multiple=True, metavar="M[,M...]", help="Only the runs of these methods.")
@flags_for(LIMIT, TRAIN_LIMIT, MAX_COST)
@set_option
@in_dataset
def sweep(name: str | None, dry_run: bool, scheduler: str | None, wait: float | None, **given: Any) -> None:
    """Build the datasets that a sweep describes, carry out its runs, and write the report.

    NAME is a built-in sweep; without one they are listed. One failed run does not stop the rest, and the same command
    goes on wherever an earlier one was interrupted. With -d, the sweep runs on that dataset as it is.
    The limits hold for every run, and --max-cost for all of them together.
    """
    if name is None:
        _print_builtin()
        return
    if wait is not None and (scheduler is None or not wait >= 0):
        raise UsageError("--wait belongs to --scheduler, and takes minutes, such as 30.")
    from vuleval.datasets.study import usable_cores
    from vuleval.runs.sweeps.files import read_sweep
    from vuleval.runs.sweeps.grid import Overrides
    from vuleval.runs.sweeps.sweep import forecast, plan_sweep, run_sweep
    from vuleval.runs.sweeps.work import Site
    from vuleval.store.cleaning import tidy
    from vuleval.store.in_use import at_work
    from vuleval.system.workers.cluster import connect

    place, file = shared(), read_sweep(name)
    site = Site(place.workspace.absolute(), TerminalProgress(), place.jobs or usable_cores())
    methods, changes = _method_names(given.pop("methods")), given.pop("changes")
    values = {name: value for name, value in given.items() if value is not None}
    planned = plan_sweep(file, site, place.dataset, Overrides(methods, changes, values))
    if not dry_run:
        tidy(site.workspace)
        click.get_current_context().with_resource(at_work(site.workspace))
    patience_s = 60 * (wait if wait is not None else 0 if dry_run else 10)
    cache = site.workspace / "data" / ".cache"
    with nullcontext() if scheduler is None else connect(scheduler, cache, site.progress, patience_s) as cluster:
        endings = forecast(planned, cluster) if dry_run else run_sweep(planned, cluster, place.jobs or 1)
    if dry_run:
        runs = _run_rows(endings)
        print_result({"runs": runs}, [_runs_table(f"Sweep {file.name}: nothing was run", runs, runs)])
    else:
        _conclude(planned, endings)
