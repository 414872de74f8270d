"""The `run` stage: one stored run per plan, made only if none with its key is finished."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from vuleval.core.errors import VulevalError
from vuleval.core.spending import dollars
from vuleval.datasets.study import Study, list_reasons
from vuleval.runs.describing import summary_of
from vuleval.store.artifacts import Artifact, Output, create_artifact, open_artifact
from vuleval.store.dataset import holding
from vuleval.store.in_use import at_work
from vuleval.store.runs import FAILED, FINISHED, PROVISIONAL
from vuleval.tasks.base.job import Job, Plan
from vuleval.tasks.base.journals import Journals, SampleShard
from vuleval.tasks.registry import task_named


def gather(study: Study, plan: Plan) -> Job:
    """Builds whatever the plan stands on, and gives its task's job."""
    return task_named(plan.task).job().gather(study, plan)


def _usage_text(usage: Mapping[str, Any]) -> str:
    counts = usage["prompt_tokens"], usage["output_tokens"]
    tokens = "tokens not reported" if None in counts else "{:,} prompt and {:,} output tokens".format(*counts)
    return f"{usage['replies']:,} replies, {tokens}" + ("" if usage["cost"] is None else f", {dollars(usage['cost'])}")


def _execute(job: Job, journals: Journals, output: Output) -> dict[str, Any]:
    for method in job.plan.methods:
        method.check_unchanged()
    started = time.monotonic()
    totals = job.execute(journals, output)
    return summary_of(job, totals, time.monotonic() - started)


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


def _folder(job: Job) -> Path:
    stem = re.sub(r"[^\w+-]+", "_", job.plan.method.card.name)[:60].strip("_")
    # With a dash in front, `compare` would take the run's name for an option.
    return job.study.dataset.results_dir / "runs" / f"{stem.lstrip('-') or 'run'}-{job.key.digest[:10]}"


@contextmanager
def _writing(job: Job, shard: SampleShard | None = None, retry: bool = True) -> Iterator[Journals]:
    """The run's journals, of which no other process may write this one's."""
    study, name = job.study, _folder(job).name
    journals = Journals(study.dataset.results_dir / ".cache" / "journals", name, shard, retry)
    lock, waiting = FileLock(journals.own.with_suffix(".lock")), f"Waiting for another command that is running {name}."
    with at_work(study.dataset.workspace), holding(lock, lambda: study.progress.note(waiting)):
        yield journals


def finished_run(job: Job) -> Artifact | None:
    stored = open_artifact(_folder(job))
    return stored if stored and stored.summary["state"] == FINISHED else None


def run_shard(job: Job, shard: SampleShard) -> None:
    """Judges some of the run's samples, which `run` then finds done."""
    with _writing(job, shard) as journals:
        job.plan.method.check_unchanged()
        job.execute_shard(journals)


def run(job: Job, retry: bool = True) -> Artifact:
    """Raises if the run has too many failures to score; its rows are stored all the same."""
    with _writing(job, retry=retry) as journals:
        if stored := finished_run(job):
            job.study.progress.note(f"run: cache hit, {stored.folder.name}")
            return stored
        made = create_artifact(_folder(job), job.key, lambda output: _execute(job, journals, output))
        _conclude(job.study, made, journals)
    job.study.progress.note(f"run: {made.folder.name}")
    return made
