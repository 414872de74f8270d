"""Trains a detector and sets its threshold, on the run's own dataset or on the one that `--train-on` names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from vuleval.core.errors import VulevalError
from vuleval.core.hashing import digest
from vuleval.core.interfaces import Detector
from vuleval.core.records import Failure, LabelledSample, Outcome, Sample
from vuleval.datasets.stages.split import single_class
from vuleval.metrics.thresholds import best_threshold
from vuleval.store.artifacts import Key
from vuleval.store.tables import Row
from vuleval.tasks.base.job import Job
from vuleval.tasks.base.options import LIMIT, PROTOCOL, TRAIN_LIMIT, without

PAPER_THRESHOLD = 0.5
Parts = Mapping[str, list[Row]]


def marked(job: Job, function_id: str) -> str:
    """Two datasets may hold the same id, even for different functions, so a run keeps those of another apart."""
    return f"{job.home.study.dataset.name}:{function_id}" if job.home else function_id


def unmarked(job: Job, rows: Sequence[Row]) -> Sequence[Row]:
    mark = marked(job, "")
    return [row | {"function_id": row["function_id"].removeprefix(mark)} for row in rows] if mark else rows


def _remedy(job: Job, part: str) -> str:
    limit = TRAIN_LIMIT if part == "train" else LIMIT
    if job.plan[limit] == 1:
        return f"Raise {limit.flag}."
    more = f"{(job.home or job.inputs).study.more_data}, or try another "
    more += "split after the colon of --train-on NAME:SPLIT." if job.home else "--split."
    return more + " --protocol paper needs no validation part." * (part == "valid")


def earlier_parts(job: Job) -> dict[str, list[Row]]:
    """The training and validation rows of the run's `labels` table. They are empty unless the method learns."""
    plan, source = job.plan, job.home or job.inputs
    if not plan.method.card.learns:
        return {"train": [], "valid": []}
    parts = {}
    for part, limit in (("train", plan[TRAIN_LIMIT]), ("valid", plan[LIMIT])):
        rows = source.part(part, limit)
        # Only the strict protocol picks a threshold, which takes both classes.
        needed = part == "train" or plan[PROTOCOL] == "strict"
        if needed and (problem := single_class(part, len(rows), sum(row["label"] for row in rows))):
            raise VulevalError(f"{plan.method.card.name} cannot learn: {problem}. {_remedy(job, part)}")
        parts[part] = [row | {"function_id": marked(job, row["function_id"])} for row in rows] if job.home else rows
    return parts


def _model_key(job: Job, parts: Parts) -> Key:
    """The run's key, with the rows that training sees in place of the split that they came from.

    With `--train-on` it is that of a run on the other dataset itself, so that either finds the other's model.
    """
    inputs = (job.home or job.inputs).digests
    # A retriever that learns makes the context depend on the whole training part, whatever the limit.
    if not (job.plan.retriever and job.plan.retriever.card.learns):
        del inputs["split"]
    for part in ("train", "valid"):
        inputs[part] = digest([[row["function_id"], row["label"]] for row in unmarked(job, parts[part])])
    params = without(job.settings, *(option for option in job.plan.options if not option.shapes_model))
    return replace(job.key, stage="train", inputs=inputs, params=params)


def trained(job: Job, parts: Parts, samples: Mapping[str, Sample | Failure]) -> Detector:
    """The detector, ready to predict."""
    method, study = job.plan.method, (job.home or job.inputs).study
    if not method.card.learns:
        return method.detector()
    detector = method.trainable_detector((job.home or job.inputs).model_folder(_model_key(job, parts)))
    shown = {key: sample for key, sample in samples.items() if isinstance(sample, Sample)}
    train, valid = (
        [LabelledSample(shown[key], row["label"]) for row in parts[part] if (key := row["function_id"]) in shown]
        for part in ("train", "valid")
    )
    study.progress.note(f"{method.card.name}: training on {len(train):,} functions")
    detector.fit(train, valid)
    return detector


def threshold(job: Job, valid: Sequence[Row], outcomes: Sequence[Outcome]) -> float | None:
    """None for a method that does not learn, as it keeps its own verdicts."""
    card = job.plan.method.card
    if not card.learns:
        return None
    if job.plan[PROTOCOL] == "paper":
        return PAPER_THRESHOLD
    scored = ((row["label"], getattr(outcome, "score", None)) for row, outcome in zip(valid, outcomes, strict=True))
    if (found := best_threshold(scored)) is None:
        job.study.progress.warn(f"{card.name} gives the whole validation part one score; its threshold is 0.5.")
    return PAPER_THRESHOLD if found is None else found


def leaked(job: Job, parts: Parts) -> int | None:
    """How many test functions have the text of one that was learned from. The paper protocol does not ask."""
    if job.plan[PROTOCOL] != "strict":
        return None
    if job.home is None:
        return 0
    seen = set(job.home.texts([row["function_id"] for row in unmarked(job, parts["train"] + parts["valid"])]).values())
    if count := sum(text in seen for text in job.inputs.texts([row["function_id"] for row in parts["test"]]).values()):
        job.study.progress.warn(
            f"{count:,} of {len(parts['test']):,} test functions also occur in what was learned from "
            f"{job.home.study.dataset.name}, so the scores may be too high."
        )
    return count
