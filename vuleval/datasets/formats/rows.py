"""Picks the data files among a source's, and streams their rows. A file's name tells its part of a published split."""

import io
import json
import posixpath
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain, starmap
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TextIO

import ijson
import pyarrow as pa
import pyarrow.parquet as pq

from vuleval.core.errors import VulevalError
from vuleval.datasets.formats.cells import BadRowError, Cells, part_named
from vuleval.datasets.formats.records import FunctionRecord, Item, Rejected
from vuleval.datasets.id_columns import names_ids
from vuleval.system.files.archives import Member
from vuleval.system.files.delimited import Column, rows_in, shown
from vuleval.system.files.labels import parse_label
from vuleval.system.files.nested import Nested, rows_under
from vuleval.system.files.text_files import as_text, bare_json, without_comments

# A column that only our own exports have. In their CSV, a leading apostrophe keeps a cell from being run.
EXPORT_MARK = "vuleval_format"

Columns = tuple[Column, ...]

_LONGEST_LINE = 1 << 28
_PARQUET_BATCH_ROWS = 256
_HEAD_CHARACTERS = 1 << 16
TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet")
NOT_DATA = "file is not data of this format"
OUTSIDE_SPLIT = "file is outside the published split"

# The fields that an object passes on to the rows in it.
_SHARED = ("repo", "commit", "parent", "cves", "cwes", "part", "language")
# What folders saved by the `datasets` library hold beside the data.
_METADATA = ("dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json")


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


@lru_cache(maxsize=64)
def _fields(names: tuple[str, ...], columns: Columns) -> dict[str, str]:
    """The file's name for each wanted column that it has. An exact name beats one in other letters."""
    by_key = {_key(name): name for name in reversed(names)}
    found = {}
    for column in columns:
        for wanted in column.names:
            if name := wanted if wanted in names else by_key.get(_key(wanted)):
                found[column.name] = name
                break
    return found


def cells_of(place: str, record: object, columns: Columns) -> Cells | Rejected:
    if not isinstance(record, dict):
        return Rejected(place, "not a JSON object")
    names = tuple(map(str, record))
    fields = _fields(names, columns)
    unread = {name: record[name] for name in record.keys() - fields.values()}
    return Cells(place, {ours: record.get(theirs) for ours, theirs in fields.items()}, names, unread)


def _is_row(columns: Columns, record: dict[str, Any]) -> bool:
    fields = _fields(tuple(record), columns)
    needed = (record[fields[column.name]] for column in columns if column.required and column.name in fields)
    return any(not isinstance(value, list | dict) for value in needed)


def _implied(found: Nested, columns: Columns) -> dict[str, Any]:
    """What the keys above a row, and the objects around it, say of it."""
    implied: dict[str, Any] = {}
    for holder in found.holders:
        own = {ours: holder[theirs] for ours, theirs in _fields(tuple(holder), columns).items()}
        # A date beside no commit may be the file's own.
        implied |= {name: own[name] for name in (*_SHARED, *["date"] * ("commit" in own)) if name in own}
    for key in (step for step in found.steps if isinstance(step, str)):
        implied |= {"part": key} if part_named(key) else {}
        implied |= {"label": key} if not key.isdigit() and parse_label(key) is not None else {}
    # A key without a digit, such as `data`, may stand above every row.
    own_key = found.steps[-1]
    return implied | ({"id": own_key} if isinstance(own_key, str) and re.search(r"\d", own_key) else {})


def _json_rows(place: str, value: object, columns: Columns) -> Iterator[Cells | Rejected]:
    for found in rows_under(value, partial(_is_row, columns)):
        steps = (f"row {step}" if isinstance(step, int) else shown(step) for step in found.steps)
        row = cells_of(", ".join([place, *steps]), found.row, columns)
        if found.steps and isinstance(row, Cells):
            row = replace(row, values=_implied(found, columns) | dict(row.values))
        yield row


def _parquet_rows(member: Member, columns: Columns) -> Iterator[Cells]:
    try:
        with member.on_disk() as path, pq.ParquetFile(path, buffer_size=1 << 20) as file:
            names = tuple(file.schema_arrow.names)
            fields = _fields(names, columns)
            read = set(fields.values())
            # Any text may be the CVEs or the CWEs under another name.
            others = () if {"cves", "cwes"} <= fields.keys() else file.schema_arrow
            texts = (each.name for each in others if "string" in str(each.type) or names_ids("CWE", each.name))
            batches = file.iter_batches(_PARQUET_BATCH_ROWS, columns=sorted(read.union(texts)) or None)
            for number, row in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1):
                values, unread = (
                    {ours: row[at] for ours, at in fields.items()},
                    {at: row[at] for at in row.keys() - read},
                )
                yield Cells(f"{member.place}, row {number}", values, names, unread)
    except (OSError, pa.ArrowException) as error:
        raise VulevalError(f"{member.place} is not a readable parquet file ({error}). Save it again.") from None


def _json_values(place: str, head: str, file: TextIO) -> Iterator[tuple[str, object]]:
    """The items of an array, or objects that each span several lines."""
    number, first = 0, io.StringIO(head, newline="")
    # ijson reads UTF-8 alone.
    stream = SimpleNamespace(read=lambda size: (first.read(size) or file.read(size)).encode())
    try:
        prefix = "item" if head.lstrip().startswith("[") else ""
        for number, value in enumerate(ijson.items(stream, prefix, multiple_values=True), 1):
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


def read_cells(member: Member, columns: Columns) -> Iterator[Cells | Rejected]:
    """Of a CSV, JSON lines, a JSON array or parquet. The content tells which, whatever the name."""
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
                    values: Mapping[str, Any] = row.cells
                    if row[EXPORT_MARK]:
                        values = {name: cell.removeprefix("'") if cell else None for name, cell in values.items()}
                    yield Cells(f"{member.place}, line {row.line}", values, unread=row.unread)
                return
            # An object that goes on after its first line cannot be one of JSON lines.
            spans = re.match(r'\s*(?:\[|\{[^\r\n]*(?<![}\s])\s*?[\r\n]\s*["}])', head)
            for place, value in _json_values(member.place, head, file) if spans else _json_lines(member.place, lines):
                yield from [value] if isinstance(value, Rejected) else _json_rows(place, value, columns)


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def part_of(member: Member) -> str | None:
    """A word of the file's name, as in `primevul_test.jsonl`, or else the whole name of its folder."""
    folder, name = posixpath.split(member.name)
    named = set(filter(None, map(part_named, words_of(name))))
    if named:
        return named.pop() if len(named) == 1 else None
    return part_named(posixpath.basename(folder))


def _check_one_split(members: Iterable[Member]) -> None:
    folders: dict[tuple[object, ...], Member] = {}
    for member in members:
        other = folders.setdefault((member.given, part_of(member)), member)
        if posixpath.dirname(other.name) != posixpath.dirname(member.name):
            raise VulevalError(
                f"{member.given} holds more than one split: {other.name} and {member.name}. "
                "Name the folder or the files of one."
            )


def pick_files(
    members: Sequence[Member],
    suffixes: tuple[str, ...] = TABLE_SUFFIXES,
    beside_split: Callable[[Member], bool] = lambda _: False,
) -> Generator[Rejected, None, list[Member]]:
    """Yields those that are left out, and returns those to read.

    A file that the user named is always read. Beside a split's files, any other would bring their rows again.
    """
    alone = len(members) == 1
    reasons = {
        member.place: NOT_DATA
        for member in members
        if not (member.named or alone)
        and (not member.name.lower().endswith(suffixes) or posixpath.basename(member.name) in _METADATA)
    }
    parted = [member for member in members if member.place not in reasons and part_of(member)]
    _check_one_split(parted)
    # One file with `test` in its name is no split.
    split = {m.given for m in parted if len({part_of(other) for other in parted if other.given == m.given}) > 1}
    for member in members:
        if member.given in split and not part_of(member) and not beside_split(member):
            reasons.setdefault(member.place, OUTSIDE_SPLIT)
    yield from starmap(Rejected, reasons.items())
    return [member for member in members if member.place not in reasons]


def convert_rows(
    member: Member,
    columns: Columns,
    convert: Callable[[Cells], Iterable[Item]],
    read: Callable[[Member, Columns], Iterable[Cells | Rejected]] = read_cells,
) -> Iterator[Item]:
    """What `convert` makes of each row. A record that names no part gets its file's."""
    part = part_of(member)
    for row in read(member, columns):
        try:
            items = [row] if isinstance(row, Rejected) else list(convert(row))
        except BadRowError as error:
            items = [error.at(row.place)]
        for item in items:
            yield replace(item, part=part) if part and isinstance(item, FunctionRecord) and not item.part else item
