"""A run's summary: what every table must say of it, and the commands that repeat it."""

import shlex
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from vuleval.core.choices import BUILTIN
from vuleval.core.version import __version__
from vuleval.tasks.base.job import Job
from vuleval.tasks.base.options import LIMIT, TRAIN_LIMIT, TRAIN_ON, TRIALS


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
    notes += job.sample_notes()
    if plan[TRIALS] > 1:
        notes.append(f"{plan[TRIALS]} trials pooled")
    return notes + [f"{name} {n}" for name, n in (("limit", plan[LIMIT]), ("train limit", plan[TRAIN_LIMIT])) if n]


def _reply_notes(job: Job, usage: Mapping[str, Any]) -> list[str]:
    """What only the replies could show."""
    notes = [f"{option} ignored in {n:,} of {usage['replies']:,} replies" for option, n in usage["ignored"].items()]
    if usage["other_models"]:
        stand_in = "stand-in: " if job.plan.method.named else ""
        notes.insert(0, f"{stand_in}answered by {', '.join(usage['other_models'])}")
    return notes


def summary_of(job: Job, totals: Mapping[str, Any], seconds: float) -> dict[str, Any]:
    """`totals` are those of `Job.execute`."""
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
        "seconds": round(seconds, 2),
        "ended": datetime.now(UTC).isoformat(),
        "vuleval": __version__,
        "setup": _setup_commands(job),
        "command": job.plan.command(dataset.name),
        "dataset": {"fixes": job.inputs.fixes.summary["fixes"], "split": job.inputs.split.summary, **dataset.settings},
        "card": asdict(method.card),
    }
