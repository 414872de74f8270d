"""Reads a user's file of predictions: CSV and its kin, JSON lines, a JSON array or parquet."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from vuleval.core.errors import VulevalError
from vuleval.system.files.delimited import Column, DelimitedRow, parse_label, parse_number, read_delimited, shown
from vuleval.system.files.text_files import bare_json, open_text

# `label` and `target` are no aliases: they may hold the truth, which would score as a perfect detector.
_COLUMNS = (
    Column("function_id", ("id",)),
    Column("predicted", ("prediction", "pred", "y_pred", "predicted_label", "verdict"), required=False),
    Column("score", ("probability", "prob", "y_score"), required=False),
)
_NO_VALUE = frozenset({"", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n", "-"})
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]\ufeff]*")


@dataclass(frozen=True, slots=True)
class Prediction:
    id: str
    # A line of a text file, or a row of a parquet file.
    place: int
    predicted: int | None
    score: float | None


@dataclass(frozen=True)
class Predictions:
    rows: Sequence[Prediction]
    # What `place` counts.
    unit: str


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
    return DelimitedRow(
        path, place, {key: "" if record[at] is None else str(record[at]).strip() for key, at in fields.items()}
    )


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
    return Prediction(row["function_id"], row.line, predicted, score)


def read_predictions(path: Path) -> Predictions:
    rows, unit = _rows(path)
    found = [_prediction(row, unit) for row in rows]
    if not found:
        raise VulevalError(f"{path} has no rows. Give it one for each function of the test part.")
    if all(row.predicted is None and row.score is None for row in found):
        raise VulevalError(f"{path} has no value under 'predicted' or 'score'. Give your column one of those names.")
    return Predictions(found, unit)
