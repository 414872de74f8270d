"""Has a stack's members judge the validation part. Their answers are kept beside their runs, which never change."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.progress import counted
from vuleval.core.spending import Budget, dollars
from vuleval.datasets.stages.split import single_class
from vuleval.datasets.study import Study, list_reasons
from vuleval.methods.binding import changes_for
from vuleval.methods.cards.card import backend_of
from vuleval.runs.rebuilding import card_of, job_of
from vuleval.runs.run import drop_if_done, usage_text, writing
from vuleval.store.artifacts import Artifact, Key, Output, create_artifact, open_artifact
from vuleval.store.runs import FAILED, FINISHED
from vuleval.store.tables import Row, read_rows
from vuleval.system.gpu import free_gpu
from vuleval.system.workers import resident
from vuleval.tasks.base.job import Job
from vuleval.tasks.base.journals import tally
from vuleval.tasks.base.options import LIMIT, TRAIN_ON
from vuleval.tasks.detection.job import DetectionJob
from vuleval.tasks.detection.rows import write_rows

VERSION = 1


def _folder(run: Artifact) -> Path:
    return run.folder.parents[1] / ".cache" / "validation" / run.folder.name


def _key(run: Artifact) -> Key:
    return Key("validation", VERSION, params={"run": run.folder.name})


def _stored(run: Artifact) -> Artifact | None:
    """What has the `validation` and `labels` tables of that part. With --train-on, a run's own are of another's."""
    if run.rows("validation") and not run.summary.get(TRAIN_ON.name):
        return run
    found = open_artifact(_folder(run))
    is_whole = found and found.manifest["key"] == _key(run).as_json() and found.summary["state"] == FINISHED
    return found if is_whole else None


def _rows(job: Job) -> list[Row]:
    return job.inputs.part("valid", job.plan[LIMIT])


def judge_validation(job: Job, run: Artifact) -> Artifact:
    """`job` is that of the run."""
    assert isinstance(job, DetectionJob)
    rows = _rows(job)
    with writing(job, name=f"validation-{run.folder.name}") as journals:

        def build(output: Output) -> dict[str, Any]:
            job.plan.method.check_unchanged()
            answers = job.judge(rows, journals)
            parts = {"train": [], "valid": rows, "test": []}
            usage = write_rows(output, parts, answers, {}, run.summary["threshold"])["usage"]
            return tally(list(answers.values())) | {"usage": usage}

        made = create_artifact(_folder(run), _key(run), build)
        drop_if_done(journals, made)
    return made


def unjudged(
    study: Study, members: Sequence[Artifact], changes: Mapping[str, Any], budget: Budget
) -> list[tuple[Artifact, DetectionJob]]:
    """The members that have yet to judge the part. Whatever would stop one of them is found before any begins."""
    found = []
    for run in (run for run in members if not _stored(run)):
        if run.summary["split"] == "none":
            raise UsageError("a stack learns, and --split none has no validation part. Use vote:, or another split.")
        rows = ", or score a file that has rows for that part" * (run.summary["card"]["entry"] == "predictions")
        card = card_of(run, f"judge the validation part with. Use vote:{rows or ', or leave it out'}")
        unkeyed = {name: value for name, value in changes_for(card, changes).items() if name in card.unkeyed}
        job = job_of(study, run, card, unkeyed, budget)
        assert isinstance(job, DetectionJob)
        check_classes([row["label"] for row in _rows(job)], study.more_data)
        found.append((run, job))
    return found


def check_classes(labels: Sequence[int], remedy: str) -> None:
    if problem := single_class("valid", len(labels), sum(labels)):
        raise VulevalError(f"a stack cannot learn: {problem}. {remedy}, or use vote:.")


def estimate(run: Artifact, job: DetectionJob) -> Row:
    """A run does not keep its prices. Without them, the cost of its own replies is the guide."""
    found, usage = job.estimate(_rows(job)), run.summary.get("usage")
    if found["likely_cost"] is None and found["requests"] is not None and usage and usage["cost"] is not None:
        found["likely_cost"] = usage["cost"] / run.summary["samples"] * found["requests"]
    return found


def _ask_before_paying(study: Study, waiting: Sequence[tuple[Artifact, DetectionJob]], allowed: bool) -> None:
    bills = []
    for run, job in waiting:
        if backend_of(job.plan.method.setup.params) == "endpoint" and (found := estimate(run, job))["requests"] != 0:
            cost = "at an unknown price" if found["likely_cost"] is None else f"about {dollars(found['likely_cost'])}"
            bills.append(f"{run.folder.name} would send {counted(found['requests'], 'request')}, {cost}")
    text = f"to judge the validation part for the stack, {'; '.join(bills)}"
    if bills and allowed:
        study.progress.note(f"stack: {text}")
    elif bills and not study.progress.agrees(f"T{text[1:]}. Go on?"):
        raise VulevalError(f"{text}. Nothing was sent. Allow it with --yes, or up to a limit with --max-cost DOLLARS.")


def validations(
    study: Study, members: Sequence[Artifact], changes: Mapping[str, Any], budget: Budget, yes: bool
) -> list[Artifact]:
    """For each member, what holds its answers on the validation part."""
    waiting, judged = unjudged(study, members, changes, budget), {}
    known = [validation_labels(found) for found in map(_stored, members) if found]
    known += [{row["function_id"]: row["label"] for row in _rows(job)} for _, job in waiting]
    if any(labels != known[0] for labels in known):
        raise VulevalError(
            "the members have one test sample but different validation parts. Run them all on the dataset as it now "
            "is, with the same --split and --limit."
        )
    _ask_before_paying(study, waiting, yes or budget.limit is not None)
    for run, job in waiting:
        study.progress.note(f"stack: {run.folder.name} judges the validation part")
        with resident.released():
            judged[run.folder.name] = made = judge_validation(job, run)
        free_gpu()
        facts = made.summary
        if facts["usage"]:
            study.progress.note(f"{run.summary['method']}: {usage_text(facts['usage'])}")
        if facts["state"] == FAILED:
            raise VulevalError(
                f"{run.folder.name} failed on the validation part ({list_reasons(facts['failures'])}, such as: "
                f"{facts['example_failure'].rstrip('.')}). Mend the cause and run the stack again."
            )
    return [found for run in members if (found := judged.get(run.folder.name) or _stored(run))]


def validation_labels(source: Artifact) -> dict[str, int]:
    rows = read_rows(source.path("labels"), ["function_id", "label"], ("part", ["valid"]))
    return {row["function_id"]: row["label"] for row in rows}
