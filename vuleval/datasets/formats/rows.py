"""Streams the rows of a CSV, JSON lines, a JSON array or parquet. The content tells which, whatever the name."""

import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import ijson
import pyarrow as pa
import pyarrow.parquet as pq

from vuleval.core.errors import VulevalError
from vuleval.datasets.formats.cells import Cells
from vuleval.datasets.formats.records import Rejected
from vuleval.system.files.archives import Member
from vuleval.system.files.delimited import Column, rows_in
from vuleval.system.files.text_files import as_text, bare_json, without_comments

# A column that only our own exports have. In their CSV, a leading apostrophe keeps a cell from being run.
EXPORT_MARK = "vuleval_format"

_LONGEST_LINE = 1 << 28
_PARQUET_BATCH_ROWS = 256
_HEAD_CHARACTERS = 1 << 16


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


@lru_cache(maxsize=64)
def _fields(names: tuple[str, ...], columns: tuple[Column, ...]) -> dict[str, str]:
    """The file's name for each wanted column that it has. An exact name beats one in other letters."""
    by_key = {_key(name): name for name in reversed(names)}
    found = {}
    for column in columns:
        for wanted in column.names:
            if name := wanted if wanted in names else by_key.get(_key(wanted)):
                found[column.name] = name
                break
    return found


def cells_of(place: str, record: object, columns: tuple[Column, ...]) -> Cells | Rejected:
    if not isinstance(record, dict):
        return Rejected(place, "not a JSON object")
    names = tuple(map(str, record))
    return Cells(place, {ours: record.get(theirs) for ours, theirs in _fields(names, columns).items()}, names)


def _parquet_rows(member: Member, columns: tuple[Column, ...]) -> Iterator[Cells]:
    try:
        with member.on_disk() as path, pq.ParquetFile(path, buffer_size=1 << 20) as file:
            names = tuple(file.schema_arrow.names)
            fields = _fields(names, columns)
            batches = file.iter_batches(_PARQUET_BATCH_ROWS, columns=sorted(set(fields.values())) or None)
            for number, row in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1):
                yield Cells(f"{member.place}, row {number}", {ours: row[at] for ours, at in fields.items()}, names)
    except (OSError, pa.ArrowException) as error:
        raise VulevalError(f"{member.place} is not a readable parquet file ({error}). Save it again.") from None


class _Utf8:
    """ijson reads UTF-8 alone."""

    def __init__(self, head: str, file: TextIO) -> None:
        self._head, self._file = io.StringIO(head, newline=""), file

    def read(self, size: int) -> bytes:
        return (self._head.read(size) or self._file.read(size)).encode()


def _json_values(place: str, head: str, file: TextIO) -> Iterator[tuple[str, object]]:
    """The items of an array, or objects that each span several lines."""
    number = 0
    try:
        prefix = "item" if head.lstrip().startswith("[") else ""
        for number, value in enumerate(ijson.items(_Utf8(head, file), prefix, multiple_values=True), 1):
            yield f"{place}, record {number}", value
    except (ijson.JSONError, UnicodeDecodeError) as error:
        cause = str(error).strip().splitlines()[0].rstrip(".")
        remedy = "Write null for NaN or Infinity" if re.search("NaN|Infinity", str(error)) else "Mend the file there"
        raise VulevalError(f"{place}, record {number + 1}: not valid JSON ({cause}). {remedy}.") from None


def _lines(place: str, head: str, file: TextIO) -> Iterator[str]:
    first = io.StringIO(head + file.readline(_LONGEST_LINE), newline="")
    for line in chain(first, iter(partial(file.readline, _LONGEST_LINE), "")):
        if len(line) >= _LONGEST_LINE:
            raise VulevalError(f"{place} has a line of more than {_LONGEST_LINE:,} characters. Check the file.")
        yield line


def _json_lines(place: str, lines: Iterable[str]) -> Iterator[tuple[str, object]]:
    for number, line in enumerate(lines, 1):
        if text := line.strip().lstrip("\ufeff").removesuffix(","):
            where = f"{place}, line {number}"
            try:
                yield where, json.loads(text, strict=False)
            except (ValueError, RecursionError) as error:
                yield where, Rejected(where, "not valid JSON", getattr(error, "msg", None))


def _unescaped(cells: Mapping[str, str]) -> dict[str, Any]:
    return {name: cell.removeprefix("'") if cell else None for name, cell in cells.items()}


def read_cells(member: Member, wanted: Sequence[Column]) -> Iterator[Cells | Rejected]:
    columns = tuple(wanted)
    with member.open() as stream:
        if stream.peek(4).startswith(b"PAR1"):
            yield from _parquet_rows(member, columns)
            return
        with as_text(stream, Path(member.place)) as file:
            head = file.read(_HEAD_CHARACTERS)
            if head.startswith("version https://git-lfs"):
                raise VulevalError(f"{member.place} is a Git LFS pointer, not the data. Run 'git lfs pull' there.")
            # A longer file's head may end anywhere, and is not one that was pasted.
            head = bare_json(head) if len(head) < _HEAD_CHARACTERS else without_comments(head)
            lines = _lines(member.place, head, file)
            if not re.match(r'\s*(?:\[\s*[{\]]|\{\s*["}])', head):
                for row in rows_in(lines, Path(member.place), columns):
                    values = _unescaped(row.cells) if row[EXPORT_MARK] else row.cells
                    yield Cells(f"{member.place}, line {row.line}", values)
                return
            # An object that goes on after its first line cannot be one of JSON lines.
            spans = re.match(r'\s*(?:\[|\{[^\r\n]*(?<![}\s])\s*?[\r\n]\s*["}])', head)
            for place, value in _json_values(member.place, head, file) if spans else _json_lines(member.place, lines):
                yield value if isinstance(value, Rejected) else cells_of(place, value, columns)
