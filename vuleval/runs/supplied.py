"""Stores a user's file of predictions as a run."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vuleval.core.display import some
from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.hashing import digest
from vuleval.core.progress import counted
from vuleval.core.records import Failure, FailureKind, Outcome, Sample, Verdict
from vuleval.core.spending import Budget
from vuleval.datasets.stages.imported import imported
from vuleval.datasets.study import Study
from vuleval.methods.cards.card import Card, HeldCard
from vuleval.metrics.names import TRIVIAL
from vuleval.metrics.thresholds import best_threshold
from vuleval.runs.planning import RunRequest, plans_for, request_for
from vuleval.runs.prediction_files import Prediction, read_predictions
from vuleval.runs.run import gather, run
from vuleval.runs.validation import judge_validation
from vuleval.store.artifacts import Artifact
from vuleval.store.dataset import DatasetFolder
from vuleval.store.tables import read_rows
from vuleval.system.files.delimited import parse_number, shown
from vuleval.tasks.base.inputs import Inputs
from vuleval.tasks.base.options import PROTOCOL, SPLIT
from vuleval.tasks.registry import DEFAULT_TASK

# The authors' layout, which `export` writes, puts the commit before our id.
_AFTER_COMMIT = re.compile(r"(?:.+_)?([0-9a-f]{20})")


@dataclass(frozen=True)
class Supplied:
    """None means the dataset's remembered setting, or none at all."""

    path: Path
    name: str
    split: str | None = None
    protocol: str | None = None
    threshold: float | None = None
    limit: int | None = None
    # The verdicts that mean vulnerable, where the file leaves that open.
    vulnerable: Sequence[str] = ()
    labels: str | None = None

    def run_of(self, *methods: Card) -> RunRequest:
        return request_for(
            DEFAULT_TASK, methods, split=self.split, protocol=self.protocol, limit=self.limit, labels=self.labels
        )


@dataclass
class _Replay:
    """Answers from the file. With a threshold, the scores decide."""

    rows: Mapping[str, Prediction]
    threshold: float | None = None
    validated: bool = False

    def notes(self) -> list[str]:
        source = " from validation" * self.validated
        return ["supplied predictions", *([] if self.threshold is None else [f"threshold {self.threshold:g}{source}"])]

    def fingerprint(self) -> Mapping[str, Any]:
        rows = {key: [row.predicted, row.score] for key, row in self.rows.items()}
        return {"predictions": digest(rows), "threshold": self.threshold, "validated": self.validated}

    def predict(self, samples: Sequence[Sample]) -> Iterator[Outcome]:
        return (self.outcome(sample.id) for sample in samples)

    def outcome(self, key: str) -> Outcome:
        if (row := self.rows.get(key)) is None:
            return Failure(key, FailureKind.MISSING, "the file has no row for it")
        if self.threshold is None and row.predicted is not None:
            return Verdict(key, bool(row.predicted), row.score)
        if self.threshold is not None and row.score is not None:
            return Verdict(key, row.score >= self.threshold, row.score)
        return Failure(key, FailureKind.EMPTY, "its row has no value")


def _lost_to_a_spreadsheet(text: str) -> bool:
    """Whether it reads like a hash that was taken for a number and then rounded, shortened or overflowed."""
    rounded = re.fullmatch(r"(?i)\d[.,]\d+e[+-]?\d+|\de[+-]\d+|\d{12,}(?:[.,]0+)?|\d{1,3}(?:[,. ]\d{3}){4,}", text)
    return bool(rounded) or text.lower() in ("inf", "#num!") or parse_number(text) == 0


def _own_ids(study: Study, source: Artifact, inputs: Inputs) -> dict[str, list[str]]:
    """The functions that each of an import's own ids may mean. Each part may count from 0, so the test part leads."""
    ids = defaultdict(list)
    for row in read_rows(source.path("origins"), ["function_id", "key"]):
        if row["key"] is not None:
            # D2A's keys begin with their part.
            for key in {row["key"], re.sub(r"^(?:train|valid|test)-(?=\d+$)", "", row["key"])}:
                ids[key].append(row["function_id"])
    tested = {row["function_id"] for row in inputs.part("test", None)}
    if shared := [key for key, same in ids.items() if len(same) > 1 and tested.intersection(same)]:
        study.progress.note(
            f"several functions share {counted(len(shared), 'id')} of the source; the test part's is meant"
        )
    return {key: [each for each in same if each in tested] or same[:1] for key, same in ids.items()}


def _by_id(
    path: Path, found: list[Prediction], known: Collection[str], own: Mapping[str, list[str]], dataset: DatasetFolder
) -> dict[str, Prediction]:
    """Stops at unknown or repeated ids, as the file may then be for other data, or may join two runs."""
    rows: dict[str, list[Prediction]] = defaultdict(list)
    unknown: list[Prediction] = []
    for row in found:
        key = ours[1] if (ours := _AFTER_COMMIT.fullmatch(row.id.lower())) else row.id
        meant = [key] if key in known else own.get(re.sub(r"^(\d+)[.,]0+$", r"\1", row.id), [])
        if len(meant) > 1:
            raise VulevalError(
                f"{path}, {row.unit} {row.place}: {len(meant):,} test functions have the id {shown(row.id)} in the "
                "source. Use the function_id column of origins.parquet, which tells them apart."
            )
        (rows[meant[0]] if meant else unknown).append(row)
    problems = []
    origins = " The source's own ids serve too, as the key column of origins.parquet has them." * bool(own)
    numbers = [row for row in unknown if _lost_to_a_spreadsheet(row.id)]
    others = [row for row in unknown if not _lost_to_a_spreadsheet(row.id)]
    use_ours = f"Use the function_id column of its functions.parquet.{origins}"
    for group, what, remedy in (
        (numbers, "turned into a number, as spreadsheets do", "Write the file again with the ids kept as text."),
        (others, f"unknown in the dataset '{dataset.name}'", use_ours),
    ):
        if group:
            named = some([f"{shown(row.id)} ({row.unit} {row.place})" for row in group])
            problems.append(f"{counted(len(group), 'id')} {what}: {named}. {remedy}")
    repeated = [
        f"{shown(same[0].id)} ({same[0].unit}s {some([str(row.place) for row in same])})"
        for same in rows.values()
        if len(same) > 1
    ]
    if repeated:
        problems.append(f"{counted(len(repeated), 'id')} repeated: {some(repeated)}. Keep one row for each.")
    if problems:
        raise VulevalError(f"{path}: {' '.join(problems)}")
    return {key: same[0] for key, same in rows.items()}


def _validation_threshold(study: Study, request: Supplied, inputs: Inputs, rows: Mapping[str, Prediction]) -> float:
    scored = [
        (row["label"], rows[row["function_id"]].score if row["function_id"] in rows else None)
        for row in inputs.part("valid", request.limit)
    ]
    given = [label for label, score in scored if score is not None]
    if not given:
        raise UsageError(f"{request.path} has scores alone. Pass --threshold, or add rows for the validation part.")
    if len(set(given)) < 2 or (threshold := best_threshold(scored)) is None:
        raise VulevalError(f"{request.path}: its validation rows have one class or one score. Pass --threshold.")
    if len(given) < len(scored):
        study.progress.warn(f"the threshold rests on {len(given):,} of the {len(scored):,} validation functions.")
    return threshold


def _check_coverage(study: Study, request: Supplied, inputs: Inputs, replay: _Replay) -> None:
    tested = [row["function_id"] for row in inputs.part("test", request.limit)]
    missing = [key for key in tested if key not in replay.rows]
    if tested and missing == tested:
        name = inputs.split.summary["name"]
        raise VulevalError(f"{request.path} has no row for the test part of the {name} split. Check --split.")
    failed = [key for key in tested if key in replay.rows and isinstance(replay.outcome(key), Failure)]
    empty = [f"{key} ({replay.rows[key].unit} {replay.rows[key].place})" for key in failed]
    for named, lack in ((missing, "no row"), (empty, "no value")):
        if named:
            study.progress.warn(
                f"{request.path} has {lack} for {counted(len(named), 'test function')}: {some(named)}. "
                "Each counts as a failure, and lowers coverage."
            )
    if others := len(replay.rows) - len(tested) + len(missing):
        study.progress.note(f"{request.path}: {counted(others, 'row')} outside the test sample, and so not scored")


def check_name(name: str) -> None:
    if name in TRIVIAL:
        raise UsageError(f"--name {name} is a baseline's, which every table compares with. Choose another.")


def store_predictions(study: Study, request: Supplied) -> Artifact:
    check_name(request.name)
    source = imported(study)
    id_name = source.manifest["key"]["params"]["columns"].get("id") if source else None
    found = read_predictions(request.path, request.vulnerable, id_name)
    replay = _Replay({}, request.threshold)
    if request.threshold is not None and all(row.score is None for row in found):
        raise UsageError(f"--threshold needs a 'score' column, and {request.path} has none.")
    card = HeldCard(request.name, "predictions", make_adapter=lambda _: replay)
    (plan,) = plans_for(study, request.run_of(card), Budget())
    # The key holds the file's rows, and so is not asked for before they are known.
    job = gather(study, plan)
    inputs = job.inputs
    known = {row["function_id"] for row in read_rows(inputs.functions.path("functions"), ["function_id"])}
    own = _own_ids(study, source, inputs) if source and any(row.id not in known for row in found) else {}
    replay.rows = _by_id(request.path, found, known, own, study.dataset)
    if request.threshold is None and all(row.predicted is None for row in found):
        replay.threshold = _validation_threshold(study, request, inputs, replay.rows)
        replay.validated = True
    _check_coverage(study, request, inputs, replay)

    options: dict[str, object] = {"-d": study.dataset.name, "--predictions": request.path, "--name": request.name}
    options |= {"--split": plan[SPLIT], "--protocol": plan[PROTOCOL]}
    options |= {"--threshold": request.threshold, "--limit": request.limit, "--labels": request.labels}
    words = [word for flag, value in options.items() if value is not None for word in (flag, str(value))]
    words += [f"--vulnerable={value}" for value in request.vulnerable]
    made = run(replace(job, plan=replace(plan, repeated_by=shlex.join(["vuleval", "score", *words]))))
    # A stack needs these rows, and the file may be gone by then.
    if any(row["function_id"] in replay.rows for row in inputs.part("valid", request.limit)):
        judge_validation(job, made)
    return made
