"""The `run` stage: one stored run per plan, made only if none with its key is finished."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from filelock import FileLock

from vuleval.core.engines import BUILTIN
from vuleval.core.errors import VulevalError
from vuleval.core.hashing import digest
from vuleval.core.progress import counted
from vuleval.core.spending import dollars
from vuleval.core.type_table import type_table
from vuleval.core.version import __version__
from vuleval.datasets.study import Study, list_reasons
from vuleval.runs.planning import ORACLE_CONTROL, Plan
from vuleval.runs.repeating import setup_commands, split_notes
from vuleval.store.artifacts import Artifact, Output, create_artifact, open_artifact
from vuleval.store.dataset import holding
from vuleval.store.in_use import at_work
from vuleval.store.keys import Key
from vuleval.store.runs import FAILED, FINISHED, PROVISIONAL
from vuleval.tasks.base.inputs import Inputs
from vuleval.tasks.base.journals import Journals, SampleShard

VERSION = 1


def _settings(plan: Plan) -> dict[str, Any]:
    return {
        "task": plan.task,
        "split": plan.split,
        "protocol": plan.protocol,
        "context": plan.context,
        "retriever": plan.retriever.card.name if plan.retriever else None,
        "k": plan.k,
        "seed": plan.seed,
        "limit": plan.limit,
        "train_limit": plan.train_limit,
        "trials": plan.trials,
        "pairs": plan.pairs,
        "perturb": plan.perturb,
        **plan.selection.settings,
    }


def run_key(plan: Plan, inputs: Mapping[str, str], home: Mapping[str, str] | None = None) -> Key:
    methods = {"method": plan.method.identity, "retriever": plan.retriever.identity if plan.retriever else None}
    # A key's inputs are this dataset's own tables, so those of another count among its parameters.
    elsewhere = {"train_on": [str(plan.train_on), home]} if plan.train_on else {}
    if plan.selection.typed:
        methods["types"] = {"table": digest(asdict(type_table()))}
    return Key("run", VERSION, inputs, _settings(plan) | elsewhere, methods)


def _notes(study: Study, plan: Plan, inputs: Inputs) -> list[str]:
    notes = ["synthetic data"] if inputs.fixes.summary["synthetic"] else []
    notes += split_notes(inputs)
    if plan.context == "upper":
        notes.append("oracle control" if plan.method.card.name == ORACLE_CONTROL else "oracle context")
    notes += plan.method.notes
    if plan.train_on and inputs.home:
        synthetic = "synthetic " if inputs.home.inputs.fixes.summary["synthetic"] else ""
        notes.append(f"trained on {synthetic}{plan.train_on.dataset} ({plan.train_on.split} split)")
    if plan.retriever and plan.reads_context:
        notes += [f"retriever {note}" for note in plan.retriever.notes]
    if inputs.dependencies and (engine := study.dataset.settings["engine"]) != BUILTIN:
        notes.append(f"{engine} engine")
    notes += [f"{name} {value}" for name, value in plan.selection.settings.items()]
    if untyped := inputs.untyped():
        notes.append(f"{untyped:,} without a known type left out")
    if plan.trials > 1:
        notes.append(f"{plan.trials} trials pooled")
    limits = {"limit": plan.limit, "train limit": plan.train_limit}
    return notes + [f"{name} {value}" for name, value in limits.items() if value is not None]


def _reply_notes(plan: Plan, usage: Mapping[str, Any]) -> list[str]:
    """What only the replies could show."""
    notes = [f"{option} ignored in {n:,} of {usage['replies']:,} replies" for option, n in usage["ignored"].items()]
    if usage["other_models"]:
        stand_in = "stand-in: " if plan.method.named else ""
        notes.insert(0, f"{stand_in}answered by {', '.join(usage['other_models'])}")
    return notes


def _usage_text(usage: Mapping[str, Any]) -> str:
    counts = usage["prompt_tokens"], usage["output_tokens"]
    tokens = "tokens not reported" if None in counts else "{:,} prompt and {:,} output tokens".format(*counts)
    return f"{usage['replies']:,} replies, {tokens}" + ("" if usage["cost"] is None else f", {dollars(usage['cost'])}")


def _execute(study: Study, plan: Plan, inputs: Inputs, key: Key, journals: Journals, output: Output) -> dict[str, Any]:
    from vuleval.tasks.detection.detect import detect
    from vuleval.tasks.retrieval.retrieve import retrieve

    for method in filter(None, (plan.method, plan.retriever)):
        method.check_unchanged()
    started = time.monotonic()
    if plan.task == "dependency":
        result = retrieve(study, plan, inputs, output)
    else:
        result = detect(study, plan, inputs, key, journals, output)
    usage = result.get("usage")
    leak = [f"leak: {result['leaked']:,} of the test functions seen in training"] if result.get("leaked") else []
    unscored = [f"{counted(n, 'verdict')} without a score, so no curves"] if (n := result.get("unscored")) else []
    stand_in = plan.method.stand_in or bool(plan.method.named and usage and usage["other_models"])
    return {
        "method": plan.method.card.name,
        "checkpoint": plan.method.checkpoint,
        "stand_in": stand_in,
        # The card's date says nothing about other weights.
        "training_cutoff": None if stand_in else plan.method.card.training_cutoff or None,
        **_settings(plan),
        "train_on": plan.train_on and str(plan.train_on),
        "notes": _notes(study, plan, inputs) + leak + unscored + (_reply_notes(plan, usage) if usage else []),
        **result,
        "seconds": round(time.monotonic() - started, 2),
        "ended": datetime.now(UTC).isoformat(),
        "vuleval": __version__,
        "setup": setup_commands(study, inputs),
        "command": plan.command(study.dataset.name),
        "dataset": {"fixes": inputs.fixes.summary["fixes"], "split": inputs.split.summary, **study.dataset.settings},
        "card": asdict(plan.method.card),
    }


def _conclude(study: Study, run: Artifact, journals: Journals) -> None:
    summary = run.summary
    failed = sum(summary["failures"].values())
    example = f", such as: {summary['example_failure'].rstrip('.')}" if summary["example_failure"] else ""
    failures = f"{failed:,} of {summary['samples']:,} samples failed ({list_reasons(summary['failures'])}{example})"
    if usage := summary.get("usage"):
        study.progress.note(f"{summary['method']}: {_usage_text(usage)}")
    # If nothing at all worked, the cause is more likely the set-up than the samples, so none is held against them.
    if summary["state"] == FINISHED or failed == summary["samples"]:
        journals.remove()
    if summary["state"] == FAILED:
        raise VulevalError(f"{summary['method']} has no scores: {failures}. Mend the cause and run it again.")
    if failed:
        again = " The same command tries again those that may pass." if summary["state"] == PROVISIONAL else ""
        study.progress.warn(f"{summary['method']}: {failures}.{again}")


def _named(plan: Plan, inputs: Inputs) -> tuple[Key, str]:
    key = run_key(plan, inputs.digests, inputs.home.inputs.digests if inputs.home else None)
    stem = re.sub(r"[^\w+-]+", "_", plan.method.card.name)[:60].strip("_")
    # With a dash in front, `compare` would take the run's name for an option.
    return key, f"{stem.lstrip('-') or 'run'}-{key.digest[:10]}"


@contextmanager
def _writing(study: Study, name: str, shard: SampleShard | None = None, retry: bool = True) -> Iterator[Journals]:
    """The run's journals, of which no other process may write this one's."""
    journals = Journals(study.dataset.results_dir / ".cache" / "journals", name, shard, retry)
    lock, waiting = FileLock(journals.own.with_suffix(".lock")), f"Waiting for another command that is running {name}."
    with at_work(study.dataset.workspace), holding(lock, lambda: study.progress.note(waiting)):
        yield journals


def finished_run(study: Study, plan: Plan, inputs: Inputs) -> Artifact | None:
    stored = open_artifact(study.dataset.results_dir / "runs" / _named(plan, inputs)[1])
    return stored if stored and stored.summary["state"] == FINISHED else None


def run_shard(study: Study, plan: Plan, inputs: Inputs, shard: SampleShard) -> None:
    """Judges some of the run's samples, which `run` then finds done."""
    from vuleval.tasks.detection.detect import detect_shard

    with _writing(study, _named(plan, inputs)[1], shard) as journals:
        plan.method.check_unchanged()
        detect_shard(study, plan, inputs, journals)


def run(study: Study, plan: Plan, inputs: Inputs, retry: bool = True) -> Artifact:
    """Raises if the run has too many failures to score; its rows are stored all the same."""
    key, name = _named(plan, inputs)
    folder = study.dataset.results_dir / "runs" / name
    with _writing(study, name, retry=retry) as journals:
        if stored := finished_run(study, plan, inputs):
            study.progress.note(f"run: cache hit, {name}")
            return stored
        made = create_artifact(folder, key, lambda output: _execute(study, plan, inputs, key, journals, output))
        _conclude(study, made, journals)
    study.progress.note(f"run: {name}")
    return made
