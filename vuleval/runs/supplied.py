"""Reads a user's file of predictions (CSV and its kin, JSON lines, a JSON array or parquet), and stores it as a run."""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.hashing import digest
from vuleval.core.progress import counted
from vuleval.core.records import Failure, FailureKind, Outcome, Sample, Verdict
from vuleval.core.spending import Budget
from vuleval.datasets.study import Study
from vuleval.methods.cards.card import Card, HeldCard
from vuleval.metrics.names import TRIVIAL
from vuleval.metrics.thresholds import best_threshold
from vuleval.runs.planning import RunRequest, plans_for, request_for
from vuleval.runs.run import gather, run
from vuleval.store.artifacts import Artifact
from vuleval.store.dataset import DatasetFolder
from vuleval.store.tables import read_rows
from vuleval.system.files.delimited import Column, DelimitedRow, parse_label, parse_number, read_delimited, shown
from vuleval.system.files.text_files import bare_json, open_text
from vuleval.tasks.base.inputs import Inputs
from vuleval.tasks.base.options import PROTOCOL, SPLIT
from vuleval.tasks.registry import DEFAULT_TASK

# `label` and `target` are no aliases: they may hold the truth, which would score as a perfect detector.
_COLUMNS = (
    Column("function_id", ("id",)),
    Column("predicted", ("prediction", "pred", "y_pred", "predicted_label", "verdict"), required=False),
    Column("score", ("probability", "prob", "y_score"), required=False),
)
_NO_VALUE = frozenset({"", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n", "-"})
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]\ufeff]*")
_NAMED = 5
# The authors' layout, which `export` writes, puts the commit before our id.
_AFTER_COMMIT = re.compile(r"(?:.+_)?([0-9a-f]{20})")


@dataclass(frozen=True, slots=True)
class Prediction:
    id: str
    # What `place` counts: a "line" of a text file, or a "row" of a parquet file.
    unit: str
    place: int
    predicted: int | None
    score: float | None


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


def _fields(names: Iterable[str], where: str) -> dict[str, str]:
    """The file's name for each wanted column that it has."""
    names, found = list(names), {}
    for column in _COLUMNS:
        for wanted in map(_key, (column.name, *column.aliases)):
            matches = [name for name in names if _key(name) == wanted]
            if len(matches) > 1:
                raise VulevalError(f"{where}: two fields are named '{column.name}'. Rename one.")
            if matches:
                found[column.name] = matches[0]
                break
    if "function_id" not in found:
        raise VulevalError(f"{where}: no field named 'function_id' among {', '.join(map(shown, names[:12]))}.")
    return found


def _row(path: Path, place: int, record: Mapping[str, Any], fields: Mapping[str, str]) -> DelimitedRow:
    cells = {key: str(record[at]).strip() for key, at in fields.items() if record[at] is not None}
    return DelimitedRow(path, place, cells)


def _json_rows(path: Path) -> Iterator[DelimitedRow]:
    with open_text(path) as file:
        text = bare_json(file.read().replace("\r\n", "\n").replace("\r", "\n"))
    # Numbers stay as written, so that an id made of digits keeps them all.
    decoder = json.JSONDecoder(object_pairs_hook=tuple, parse_int=str, parse_float=str, parse_constant=str)
    line, counted, end = 1, 0, 0
    while (start := end + len(_BETWEEN_RECORDS.match(text, end)[0])) < len(text):  # type: ignore[index]
        line, counted = line + text.count("\n", counted, start), start
        try:
            pairs, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise VulevalError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}. Mend that line.") from None
        if not isinstance(pairs, tuple):
            raise VulevalError(f'{path}, line {line}: write an object such as {{"function_id": "...", "score": 0.9}}.')
        yield _row(path, line, dict(pairs), _fields((name for name, _ in pairs), f"{path}, line {line}"))


def _parquet_rows(path: Path) -> Iterator[DelimitedRow]:
    try:
        with pq.ParquetFile(path) as file:
            fields = _fields(file.schema_arrow.names, str(path))
            records = file.read(list(fields.values())).to_pylist()
    except (OSError, pa.ArrowException) as error:
        raise VulevalError(f"{path} is not a readable parquet file ({error}). Save it again.") from None
    return (_row(path, place, record, fields) for place, record in enumerate(records, 1))


def _rows(path: Path) -> tuple[Iterator[DelimitedRow], str]:
    """The content tells the format, whatever the file is called."""
    if path.exists() and not path.is_file():
        raise VulevalError(f"{path} is not a plain file. Name a CSV, JSONL or parquet file.")
    if path.is_file():
        with path.open("rb") as raw:
            if raw.read(4) == b"PAR1":
                return _parquet_rows(path), "row"
    with open_text(path) as file:
        is_json = re.match(r"\s*(?:\[\s*)?\{", bare_json(file.read(4096)))
    return _json_rows(path) if is_json else read_delimited(path, _COLUMNS), "line"


def _prediction(row: DelimitedRow, unit: str) -> Prediction:
    where = f"{row.path}, {unit} {row.line}"
    if not row["function_id"]:
        raise VulevalError(f"{where}: function_id is empty. Fill it in, or remove the row.")
    predicted, score = parse_label(row["predicted"]), parse_number(row["score"])
    if predicted is None and row["predicted"].lower() not in _NO_VALUE:
        remedy = "Write 1 or 0, true or false, yes or no. A probability belongs in a column named 'score'."
        raise VulevalError(f"{where}: predicted is {shown(row['predicted'])}. {remedy}")
    if score is None and row["score"].lower() not in _NO_VALUE:
        raise VulevalError(f"{where}: score is {shown(row['score'])}. Write a plain number such as 0.25.")
    return Prediction(row["function_id"], unit, row.line, predicted, score)


def read_predictions(path: Path) -> list[Prediction]:
    rows, unit = _rows(path)
    found = [_prediction(row, unit) for row in rows]
    if not found:
        raise VulevalError(f"{path} has no rows. Give it one for each function of the test part.")
    if all(row.predicted is None and row.score is None for row in found):
        raise VulevalError(f"{path} has no value under 'predicted' or 'score'. Give your column one of those names.")
    return found


@dataclass(frozen=True)
class Supplied:
    """None means the dataset's remembered setting, or none at all."""

    path: Path
    name: str
    split: str | None = None
    protocol: str | None = None
    threshold: float | None = None
    limit: int | None = None

    def run_of(self, *methods: Card) -> RunRequest:
        return request_for(DEFAULT_TASK, methods, split=self.split, protocol=self.protocol, limit=self.limit)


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


def _some(items: Sequence[str]) -> str:
    return ", ".join(items[:_NAMED]) + (f" and {len(items) - _NAMED:,} more" if len(items) > _NAMED else "")


def _lost_to_a_spreadsheet(text: str) -> bool:
    """Whether it reads like a hash that was taken for a number and then rounded, shortened or overflowed."""
    rounded = re.fullmatch(r"(?i)\d[.,]\d+e[+-]?\d+|\de[+-]\d+|\d{12,}(?:[.,]0+)?|\d{1,3}(?:[,. ]\d{3}){4,}", text)
    return bool(rounded) or text.lower() in ("inf", "#num!") or parse_number(text) == 0


def _by_id(
    path: Path, found: list[Prediction], known: Collection[str], dataset: DatasetFolder
) -> dict[str, Prediction]:
    """Stops at unknown or repeated ids, as the file may then be for other data, or may join two runs."""
    rows: dict[str, list[Prediction]] = defaultdict(list)
    unknown: list[Prediction] = []
    for row in found:
        key = ours[1] if (ours := _AFTER_COMMIT.fullmatch(row.id.lower())) else row.id
        (rows[key] if key in known else unknown).append(row)
    problems = []
    origins = " The source's own ids are the key column of origins.parquet beside it." * dataset.is_imported
    numbers = [row for row in unknown if _lost_to_a_spreadsheet(row.id)]
    others = [row for row in unknown if not _lost_to_a_spreadsheet(row.id)]
    use_ours = f"Use the function_id column of its functions.parquet.{origins}"
    for group, what, remedy in (
        (numbers, "turned into a number, as spreadsheets do", "Write the file again with the ids kept as text."),
        (others, f"unknown in the dataset '{dataset.name}'", use_ours),
    ):
        if group:
            named = _some([f"{shown(row.id)} ({row.unit} {row.place})" for row in group])
            problems.append(f"{counted(len(group), 'id')} {what}: {named}. {remedy}")
    repeated = [
        f"{shown(key)} ({same[0].unit}s {_some([str(row.place) for row in same])})"
        for key, same in rows.items()
        if len(same) > 1
    ]
    if repeated:
        problems.append(f"{counted(len(repeated), 'id')} repeated: {_some(repeated)}. Keep one row for each.")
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
                f"{request.path} has {lack} for {counted(len(named), 'test function')}: {_some(named)}. "
                "Each counts as a failure, and lowers coverage."
            )
    if others := len(replay.rows) - len(tested) + len(missing):
        study.progress.note(f"{request.path}: {counted(others, 'row')} outside the test sample, and so not scored")


def store_predictions(study: Study, request: Supplied) -> Artifact:
    if request.name in TRIVIAL:
        raise UsageError(f"--name {request.name} is a baseline's, which every table compares with. Choose another.")
    found = read_predictions(request.path)
    replay = _Replay({}, request.threshold)
    if request.threshold is not None and all(row.score is None for row in found):
        raise UsageError(f"--threshold needs a 'score' column, and {request.path} has none.")
    card = HeldCard(request.name, "predictions", make_adapter=lambda _: replay)
    (plan,) = plans_for(study, request.run_of(card), Budget())
    # The key holds the file's rows, and so is not asked for before they are known.
    job = gather(study, plan)
    inputs = job.inputs
    known = {row["function_id"] for row in read_rows(inputs.functions.path("functions"), ["function_id"])}
    replay.rows = _by_id(request.path, found, known, study.dataset)
    if request.threshold is None and all(row.predicted is None for row in found):
        replay.threshold = _validation_threshold(study, request, inputs, replay.rows)
        replay.validated = True
    _check_coverage(study, request, inputs, replay)

    options: dict[str, object] = {"-d": study.dataset.name, "--predictions": request.path, "--name": request.name}
    options |= {"--split": plan[SPLIT], "--protocol": plan[PROTOCOL]}
    options |= {"--threshold": request.threshold, "--limit": request.limit}
    words = [word for flag, value in options.items() if value is not None for word in (flag, str(value))]
    return run(replace(job, plan=replace(plan, repeated_by=shlex.join(["vuleval", "score", *words]))))
