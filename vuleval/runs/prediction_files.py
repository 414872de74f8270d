"""Reads a user's file of predictions: CSV and its kin with or without a header, JSON or parquet."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from vuleval.core.errors import VulevalError
from vuleval.system.files.delimited import Column, DelimitedRow, parse_number, read_delimited, shown
from vuleval.system.files.labels import label_key, label_meanings, parse_label
from vuleval.system.files.nested import rows_under
from vuleval.system.files.text_files import FENCE, bare_json, open_text

# `label` and `target` are no aliases: they may hold the truth, which would score as a perfect detector.
_COLUMNS = (
    Column("function_id", ("id", "idx", "key", "index")),
    Column("predicted", ("prediction", "pred", "y_pred", "predicted_label", "verdict"), required=False),
    Column("score", ("probability", "prob", "y_score"), required=False),
)
_NO_VALUE = frozenset({"", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n", "-"})
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]\ufeff]*")


@dataclass(frozen=True, slots=True)
class Prediction:
    id: str
    # What `place` counts: a "line" of a text file, a "row" of a parquet file, or a "record" among those under keys.
    unit: str
    place: int
    predicted: int | None
    score: float | None


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


def _fields(names: Iterable[str], columns: Sequence[Column], where: str) -> dict[str, str]:
    """The file's name for each wanted column that it has."""
    names, found = list(names), {}
    for column in columns:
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


class _Object(dict[str, Any]):
    """A JSON object whose items keep a repeated key, which must be told."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self._pairs = pairs

    def items(self) -> Any:
        return self._pairs


def _json_objects(path: Path) -> Iterator[tuple[int, _Object]]:
    with open_text(path) as file:
        text = bare_json(file.read().replace("\r\n", "\n").replace("\r", "\n"))
    # Numbers stay as written, so that an id made of digits keeps them all.
    decoder = json.JSONDecoder(object_pairs_hook=_Object, parse_int=str, parse_float=str, parse_constant=str)
    line, counted, end = 1, 0, 0
    while (start := end + len(_BETWEEN_RECORDS.match(text, end)[0])) < len(text):  # type: ignore[index]
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise VulevalError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}. Mend that line.") from None
        except RecursionError:
            raise VulevalError(f"{path}, line {line}: brackets nest too deeply. Mend that line.") from None
        if not isinstance(value, _Object):
            raise VulevalError(f'{path}, line {line}: write an object such as {{"function_id": "...", "score": 0.9}}.')
        yield line, value


def _is_plain(value: object) -> bool:
    return not isinstance(value, dict | list)


def _has(columns: Sequence[Column], record: Mapping[str, Any]) -> bool:
    names = {_key(name) for column in columns for name in column.names}
    return any(_key(name) in names and _is_plain(value) for name, value in record.items())


def _is_by_id(columns: Sequence[Column], record: Mapping[str, Any]) -> bool:
    """Whether it is like {"7": 1, "8": 0}. An id has a digit, as a setting's name seldom does."""
    is_entry = (_is_plain(value) and re.search(r"\d", name) for name, value in record.items())
    return bool(record) and all(is_entry) and not _has(columns, record)


def _json_rows(path: Path, columns: Sequence[Column], told: bool) -> tuple[list[DelimitedRow], str]:
    objects = list(_json_objects(path))
    # Beside real rows, an object with numbers under such keys as `f1` holds totals.
    found = [(line, each) for line, top in objects for each in rows_under(top, partial(_has, columns[1:]))]
    if not any(isinstance(each.row, dict) and _has(columns[1:], each.row) for _, each in found):
        maps = [each.row for _, top in objects for each in rows_under(top, partial(_is_by_id, columns))]
        if all(isinstance(each, dict) and _is_by_id(columns, each) for each in maps):
            pairs = (pair for each in maps for pair in each.items())
            return _unnamed(path, {at: [key, str(value)] for at, (key, value) in enumerate(pairs, 1)}, told), "record"
    unit, rows = "record" if any(each.steps for _, each in found) else "line", []
    for number, (line, each) in enumerate(found, 1):
        place = line if unit == "line" else number
        items = [*each.row.items()] if isinstance(each.row, dict) else []
        if each.steps and isinstance(each.steps[-1], str) and not _has(columns[:1], each.row):
            items.append(("function_id", each.steps[-1]))
        fields = _fields((name for name, _ in items), columns, f"{path}, {unit} {place}")
        rows.append(_row(path, place, dict(items), fields))
    return rows, unit


def _unnamed(path: Path, cells: Mapping[int, list[str]], told: bool) -> list[DelimitedRow]:
    """Rows of an id and a verdict, a score, or a verdict and its probability. `told`: the user named a verdict."""
    second, third = (
        {label_key(row[at]) for row in cells.values() if row[at:] and row[at].lower() not in _NO_VALUE} for at in (1, 2)
    )
    are_scores = not told and label_meanings(second).keys() != second and None not in map(parse_number, second)
    chances = [parse_number(key) for key in third]
    # Two columns of 0 and 1 are the truth and the verdict, in an order that only a header tells.
    if third and (are_scores or third <= {"0", "1"} or any(each is None or not 0 <= each <= 1 for each in chances)):
        raise VulevalError(f"{path}: cannot tell what its columns hold. Add a header row such as 'id,predicted,score'.")
    names = ("function_id", "score") if are_scores else ("function_id", "predicted", "score")
    return [DelimitedRow(path, place, dict(zip(names, row, strict=False))) for place, row in cells.items()]


def _headless_cells(path: Path, columns: Sequence[Column]) -> dict[int, list[str]] | None:
    """By line. None unless the file begins with a row, and has no header below it."""
    with open_text(path) as file:
        stripped = ((at, line.strip(" \r\n\ufeff")) for at, line in enumerate(file, 1))
        lines = {at: line for at, line in stripped if line.strip(",;|\t") and not line.startswith((FENCE, "#"))}
    first = next(iter(lines.values()), "")
    separator = next((mark for mark in "\t;|" if mark in first), "," if re.match(r"[^ ]*,", first) else " +")
    between = re.compile(separator.replace("|", r"\|"))
    cells = {at: [cell.strip(' "') for cell in between.split(line)] for at, line in lines.items()}
    # Spreadsheets pad rows with separators.
    width = max((at for row in cells.values() for at, cell in enumerate(row, 1) if cell), default=0)
    if width not in (2, 3) or any(_has(columns, dict.fromkeys(row)) for row in list(cells.values())[:200]):
        return None
    key, value, *_ = *next(iter(cells.values())), ""
    if parse_label(value) is None and parse_number(value) is None and not re.search(r"\d", key):
        return None
    for at, row in cells.items():
        if len(row) < width:
            raise VulevalError(f"{path}, line {at}: this row has fewer cells than others. Give each row {width}.")
    return {at: row[:width] for at, row in cells.items()}


def _parquet_rows(path: Path, columns: Sequence[Column]) -> Iterator[DelimitedRow]:
    try:
        with pq.ParquetFile(path) as file:
            fields = _fields(file.schema_arrow.names, columns, str(path))
            records = file.read(list(fields.values())).to_pylist()
    except (OSError, pa.ArrowException) as error:
        raise VulevalError(f"{path} is not a readable parquet file ({error}). Save it again.") from None
    return (_row(path, place, record, fields) for place, record in enumerate(records, 1))


def _rows(path: Path, columns: Sequence[Column], told: bool) -> tuple[Iterable[DelimitedRow], str]:
    """The content tells the format, whatever the file is called."""
    if path.exists() and not path.is_file():
        raise VulevalError(f"{path} is not a plain file. Name a CSV, JSONL or parquet file.")
    if path.is_file():
        with path.open("rb") as raw:
            if raw.read(4) == b"PAR1":
                return _parquet_rows(path, columns), "row"
    with open_text(path) as file:
        is_json = re.match(r"\s*(?:\[\s*)?\{", bare_json(file.read(4096)))
    if is_json:
        return _json_rows(path, columns, told)
    cells = _headless_cells(path, columns)
    return _unnamed(path, cells, told) if cells else read_delimited(path, columns), "line"


def _prediction(row: DelimitedRow, unit: str, meanings: Mapping[str, int]) -> Prediction:
    where = f"{row.path}, {unit} {row.line}"
    if not row["function_id"]:
        raise VulevalError(f"{where}: function_id is empty. Fill it in, or remove the row.")
    predicted, score = meanings.get(label_key(row["predicted"])), parse_number(row["score"])
    if predicted is None and row["predicted"].lower() not in _NO_VALUE:
        remedy = (
            "Write 1 or 0, or say which value means vulnerable with --vulnerable VALUE. "
            "A probability belongs in a column named 'score'."
        )
        raise VulevalError(f"{where}: predicted is {shown(row['predicted'])}. {remedy}")
    if score is None and row["score"].lower() not in _NO_VALUE:
        raise VulevalError(f"{where}: score is {shown(row['score'])}. Write a plain number such as 0.25.")
    return Prediction(row["function_id"], unit, row.line, predicted, score)


def read_predictions(path: Path, vulnerable: Sequence[str] = (), id_name: str | None = None) -> list[Prediction]:
    """`vulnerable` are the verdicts that mean 1. `id_name` is one more name for the column of ids."""
    own = replace(_COLUMNS[0], aliases=(*filter(None, [id_name]), *_COLUMNS[0].aliases))
    lazy, unit = _rows(path, (own, *_COLUMNS[1:]), bool(vulnerable))
    rows = list(lazy)
    verdicts = {label_key(row["predicted"]) for row in rows if row["predicted"].lower() not in _NO_VALUE}
    if vulnerable and not verdicts:
        raise VulevalError(f"--vulnerable needs a 'predicted' column, and {path} has none.")
    meanings = label_meanings(verdicts, vulnerable)
    found = [_prediction(row, unit, meanings) for row in rows]
    if not found:
        raise VulevalError(f"{path} has no rows. Give it one for each function of the test part.")
    if all(row.predicted is None and row.score is None for row in found):
        raise VulevalError(f"{path} has no value under 'predicted' or 'score'. Give your column one of those names.")
    return found
