"""The `run` stage: one stored run per plan, made only if none with its key is finished, and the baselines beside it."""

import re
import shlex
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock

from vuleval.core.choices import BUILTIN
from vuleval.core.errors import VulevalError
from vuleval.core.progress import Progress
from vuleval.core.records import Failure, FailureKind
from vuleval.core.spending import dollars
from vuleval.core.version import __version__
from vuleval.datasets.study import Study, list_reasons
from vuleval.methods.llm.backends.local import local_model
from vuleval.runs.planning import RunRequest, baseline_requests, make_plans
from vuleval.store.artifacts import Artifact, Output, create_artifact, open_artifact
from vuleval.store.atomic import DamagedError, NewerVersionError
from vuleval.store.dataset import holding
from vuleval.store.in_use import at_work
from vuleval.store.runs import FAILED, FINISHED, PROVISIONAL, make_current
from vuleval.store.schemas import TIERS
from vuleval.store.tables import read_rows
from vuleval.tasks.base.job import Job, Plan
from vuleval.tasks.base.journals import Journals, SampleShard
from vuleval.tasks.base.options import LIMIT, TRAIN_LIMIT, TRAIN_ON, TRIALS
from vuleval.tasks.registry import task_named

Name = TypeVar("Name")

# Nobody asked for a baseline, so it must not take long.
_MOST_TRAINING_FUNCTIONS = 50_000


def _dates(job: Job) -> str:
    return ",".join(date.removesuffix("T00:00:00+00:00") for date in job.inputs.split.summary.get("dates") or ())


def _setup_commands(job: Job) -> list[str]:
    """They put a dataset with the same fixes into the state that the run found."""
    dataset, split = job.study.dataset, job.inputs.split.summary
    commands: list[list[Any]] = []
    if not dataset.is_imported:
        commands.append(["slice", "--include-tests" if dataset.settings["include_tests"] else "--no-include-tests"])
        commands += [["deps", "--engine", dataset.settings["engine"]]] if job.inputs.dependencies else []
    chosen = ["split", "--by", split["by"], "--protocol", split["protocol"]]
    if "seed" in split:
        commands.append([*chosen, "--seed", split["seed"]])
    elif "dates" in split:
        commands.append([*chosen, "--dates", _dates(job) or "none"])
    return [shlex.join(["vuleval", name, "-d", dataset.name, *map(str, rest)]) for name, *rest in commands]


def _notes(job: Job) -> list[str]:
    plan, inputs = job.plan, job.inputs
    notes = ["synthetic data"] if inputs.fixes.summary["synthetic"] else []
    if seed := inputs.split.summary.get("seed"):
        notes.append(f"split seed {seed}")
    if dates := _dates(job):
        notes.append(f"split at {dates}")
    notes += job.caveats() + plan.method.notes
    if job.home:
        name, _, by = plan.values[TRAIN_ON.name].partition(":")
        notes.append(f"trained on {'synthetic ' * job.home.fixes.summary['synthetic']}{name} ({by} split)")
    if plan.retriever and inputs.dependencies:
        notes += [f"retriever {note}" for note in plan.retriever.notes]
    if inputs.dependencies and (engine := job.study.dataset.settings["engine"]) != BUILTIN:
        notes.append(f"{engine} engine")
    notes += job.sample_notes() + ["trusted labels"] * inputs.trusted_only
    notes += [f"after {inputs.after}"] * bool(inputs.after)
    if plan[TRIALS] > 1:
        notes.append(f"{plan[TRIALS]} trials pooled")
    return notes + [f"{name} {n}" for name, n in (("limit", plan[LIMIT]), ("train limit", plan[TRAIN_LIMIT])) if n]


def _reply_notes(job: Job, usage: Mapping[str, Any]) -> list[str]:
    """What only the replies could show."""
    counts = {f"{option} ignored": n for option, n in usage["ignored"].items()} | usage.get("remarks", {})
    notes = [f"{what} in {n:,} of {usage['replies']:,} replies" for what, n in counts.items()]
    if usage["other_models"]:
        stand_in = "stand-in: " if job.plan.method.named else ""
        notes.insert(0, f"{stand_in}answered by {', '.join(usage['other_models'])}")
    return notes


def _execute(job: Job, journals: Journals, output: Output) -> dict[str, Any]:
    """Gives the run's summary: what every table must say of it, and the commands that repeat it."""
    for method in job.plan.methods:
        method.check_unchanged()
    started = time.monotonic()
    totals = job.execute(journals, output)
    if tiers := job.inputs.tiers:
        # A run keeps the tiers that it is scored on, as it keeps its labels.
        output.write("tiers", TIERS, read_rows(tiers.path("labels"), where=("function_id", job.inputs.ids("test"))))
    method, dataset, usage = job.plan.method, job.study.dataset, totals.get("usage")
    stand_in = method.stand_in or bool(method.named and usage and usage["other_models"])
    return {
        "method": method.card.name,
        "checkpoint": method.checkpoint,
        "stand_in": stand_in,
        # The card's date says nothing about other weights.
        "training_cutoff": None if stand_in else method.card.training_cutoff or None,
        **job.settings,
        TRAIN_ON.name: job.plan[TRAIN_ON],
        **totals,
        "notes": _notes(job) + totals.get("notes", []) + (_reply_notes(job, usage) if usage else []),
        "seconds": round(time.monotonic() - started, 2),
        "ended": datetime.now(UTC).isoformat(),
        "vuleval": __version__,
        "setup": _setup_commands(job),
        "command": job.plan.command(dataset.name),
        "dataset": {"fixes": job.inputs.fixes.summary["fixes"], "split": job.inputs.split.summary, **dataset.settings},
        "card": method.card.public,
    }


def gather(study: Study, plan: Plan) -> Job:
    """Builds whatever the plan stands on, and gives its task's job."""
    return task_named(plan.task).job().gather(study, plan)


def usage_text(usage: Mapping[str, Any]) -> str:
    counts = usage["prompt_tokens"], usage["output_tokens"]
    tokens = "tokens not reported" if None in counts else "{:,} prompt and {:,} output tokens".format(*counts)
    return f"{usage['replies']:,} replies, {tokens}" + ("" if usage["cost"] is None else f", {dollars(usage['cost'])}")


def drop_if_done(journals: Journals, made: Artifact) -> None:
    """If nothing at all worked, the cause is more likely the set-up than the samples, so none is held against them."""
    if made.summary["state"] == FINISHED or sum(made.summary["failures"].values()) == made.summary["samples"]:
        journals.remove()


def conclude(study: Study, run: Artifact) -> None:
    """Says what failed, and raises if that leaves the run without scores."""
    summary = run.summary
    failed = sum(summary["failures"].values())
    example = f", such as: {summary['example_failure'].rstrip('.')}" if summary["example_failure"] else ""
    failures = f"{failed:,} of {summary['samples']:,} samples failed ({list_reasons(summary['failures'])}{example})"
    if usage := summary.get("usage"):
        study.progress.note(f"{summary['method']}: {usage_text(usage)}")
    if summary["state"] == FAILED:
        raise VulevalError(f"{summary['method']} has no scores: {failures}. Mend the cause and run it again.")
    if failed:
        again = " The same command tries again those that may pass." if summary["state"] == PROVISIONAL else ""
        study.progress.warn(f"{summary['method']}: {failures}.{again}")


def _folder(job: Job) -> Path:
    stem = re.sub(r"[^\w+-]+", "_", job.plan.method.card.name)[:60].strip("_")
    # With a dash in front, `compare` would take the run's name for an option.
    return job.study.dataset.results_dir / "runs" / f"{stem.lstrip('-') or 'run'}-{job.key.digest[:10]}"


@contextmanager
def writing(job: Job, shard: SampleShard | None = None, retry: bool = True, name: str = "") -> Iterator[Journals]:
    """The run's journals, of which no other process may write this one's."""
    study, name = job.study, name or _folder(job).name
    journals = Journals(study.dataset.results_dir / ".cache" / "journals", name, shard, retry, job.plan.method.secrets)
    lock, waiting = FileLock(journals.own.with_suffix(".lock")), f"Waiting for another command that is running {name}."
    with at_work(study.dataset.workspace), holding(lock, lambda: study.progress.note(waiting)):
        yield journals


def _has_unproven_failures(run: Artifact) -> bool:
    if not (run.summary.get("usage") and run.summary["failures"] and run.has("predictions")):
        return False
    rows = read_rows(run.path("predictions"), ["status", "detail"], ("status", list(run.summary["failures"])))
    return any(Failure("", FailureKind(row["status"]), row["detail"] or "").is_unproven for row in rows)


def finished_run(job: Job) -> Artifact | None:
    stored = open_artifact(_folder(job))
    return stored if stored and stored.summary["state"] == FINISHED and not _has_unproven_failures(stored) else None


def run_shard(job: Job, shard: SampleShard) -> None:
    """Judges some of the run's samples, which `run` then finds done."""
    with writing(job, shard) as journals:
        job.plan.method.check_unchanged()
        job.execute_shard(journals)


def run(job: Job, retry: bool = True) -> Artifact:
    """Raises if the run has too many failures to score; its rows are stored all the same."""
    with writing(job, retry=retry) as journals:
        if stored := finished_run(job):
            make_current(stored)
            job.study.progress.note(f"run: cache hit, {stored.folder.name}")
            return stored
        made = create_artifact(_folder(job), job.key, lambda output: _execute(job, journals, output))
        drop_if_done(journals, made)
        conclude(job.study, made)
    job.study.progress.note(f"run: {made.folder.name}")
    return made


def as_baseline(job: Job) -> Job:
    sizes = {part["part"]: part["functions"] for part in job.inputs.split.summary["parts"]}
    if not job.plan.method.card.learns or sizes.get("train", 0) <= _MOST_TRAINING_FUNCTIONS:
        return job
    return replace(job, plan=replace(job.plan, values={**job.plan.values, TRAIN_LIMIT.name: _MOST_TRAINING_FUNCTIONS}))


def baseline_runs(study: Study, request: RunRequest) -> Iterator[Artifact]:
    quiet = replace(study, progress=Progress(), announced=set())
    for plain in baseline_requests(request):
        if plain.methods[0] in request.methods and request.task == plain.task:
            continue
        try:
            (plan,) = make_plans(quiet, plain)
            job = as_baseline(gather(quiet, plan))
            with study.progress.task(f"baseline {plain.methods[0]}", 1):
                made = run(job)
        except (DamagedError, NewerVersionError):
            raise
        except VulevalError:
            # The sample has no training part, or one of a single class. Its table then shows the constant ones alone.
            continue
        yield made


def by_model(plans: Mapping[Name, Plan]) -> list[list[Name]]:
    """In their order, but those of one local language model together, so that it is loaded once for all of them."""
    groups: dict[object, list[Name]] = {}
    for place, (name, plan) in enumerate(plans.items()):
        groups.setdefault(local_model(plan.method.setup.params) or place, []).append(name)
    return list(groups.values())
