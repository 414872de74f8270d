"""The columns and files of an export, in the layouts that `import table` and `import vuleval` read."""

import csv
import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from vuleval.core.hashing import opaque_id
from vuleval.datasets.formats.reposvul import OUR_FIELD, RELATED_SUFFIX, THEIR_FIELD
from vuleval.datasets.formats.rows import EXPORT_MARK
from vuleval.store import schemas
from vuleval.store.atomic import atomic_file
from vuleval.store.tables import Row

# Any other column comes from the fix, or would let the fix be looked up.
_BLIND = ("function_id", "language", "code")
_BLIND_DEPENDENCY = ("kind", "name", "code")
_BATCH_ROWS = 512
# A spreadsheet runs a cell that begins so, even after white space.
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|['\t\r\n]|\Z")


def export_schema(labels: bool, dependencies: bool, tiers: bool) -> pa.Schema:
    functions = [field for field in schemas.IMPORTED_FUNCTIONS if labels or field.name in _BLIND]
    functions += [field for field in schemas.TIERS if labels and tiers and field.name != "function_id"]
    fixes = [field for field in schemas.FIXES if labels and field.name != "fix_id"]
    inner = [field for field in schemas.FOUND_DEPENDENCIES if field.name != "function_id"]
    inner = [field for field in inner if labels or field.name in _BLIND_DEPENDENCY]
    nested = [pa.field("dependencies", pa.list_(pa.struct(inner)))] * dependencies
    return pa.schema([*functions, *fixes, ("part", pa.string()), *nested, (EXPORT_MARK, pa.int64())])


def narrowed(row: Row, schema: pa.Schema) -> Row:
    """The schema's columns and no other, in its order."""
    found = {name: row.get(name) for name in schema.names} | {EXPORT_MARK: schemas.FORMAT_VERSION}
    listed = row["dependencies"]
    if "label" not in found:
        # An import may list related dependencies first.
        listed = sorted(listed or [], key=lambda item: opaque_id("export", item["dependency_id"]))
    if "dependencies" in found and listed is not None:
        names = [field.name for field in schema.field("dependencies").type.value_type]
        found["dependencies"] = [{name: item.get(name) for name in names} for item in listed]
    return found


def _json(value: object) -> str:
    return json.dumps(value, default=datetime.isoformat)


def _cell(value: object) -> str:
    """Null is an empty cell. An apostrophe goes before a formula, an empty text, and any other apostrophe."""
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return "" if value is None else value.isoformat() if isinstance(value, datetime) else _json(value)


def write_table(path: Path, name: str, schema: pa.Schema, rows: Iterator[Row]) -> None:
    if name == "jsonl":
        with path.open("w", encoding="ascii", newline="\n") as file:
            file.writelines(_json(row) + "\n" for row in rows)
    elif name == "csv":
        # Excel takes a file for UTF-8 only if it has the mark.
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file, quoting=csv.QUOTE_ALL)
            writer.writerow(schema.names)
            writer.writerows(map(_cell, row.values()) for row in rows)
    else:
        with pq.ParquetWriter(path, schema, compression="zstd") as parquet:
            while batch := list(islice(rows, _BATCH_ROWS)):
                parquet.write_batch(pa.RecordBatch.from_pylist(batch, schema))


def _maps(dependencies: Sequence[Row], labels: bool) -> tuple[dict[str, dict[str, str]], list[Row]]:
    """The authors' four fields, and for each dependency what they leave out."""
    suffixes = ("", RELATED_SUFFIX) if labels else ("",)
    maps: dict[str, dict[str, str]] = {field + suffix: {} for suffix in suffixes for field in THEIR_FIELD}
    rest = []
    for item in dependencies:
        field = THEIR_FIELD[item["kind"]]
        file = re.sub(r"\.[^./]*$", "", item.get("path") or "").replace("/", ".")
        key = f"{file}.{item['name'] or ''}"
        if key in maps[field]:
            # Overloads share a name.
            key = f"{file}#{len(maps[field])}.{item['name'] or ''}"
        maps[field][key] = item["code"]
        if item.get("related"):
            maps[field + RELATED_SUFFIX][key] = item["code"]
        rest.append({name: value for name, value in item.items() if name != "code"} | {"key": key})
    return maps, rest


def _authors_row(row: Row) -> Row:
    labels, listed = "label" in row, row.get("dependencies")
    maps, rest = ({}, None) if listed is None else _maps(listed, labels)
    theirs: dict[str, Any] = {
        "function_id": "_".join(filter(None, (row.get("commit"), row["function_id"]))),
        "function": row["code"],
        "cve_language": (row["language"] or "c").title(),
        **maps,
    }
    if not labels:
        return theirs
    ours = {name: value for name, value in row.items() if name not in ("code", "label", "part")}
    return theirs | {"target": row["label"], OUR_FIELD: ours | {"dependencies": rest}}


def authors_name(part: str) -> str:
    return f"{part}_c_cpp.jsonl"


def write_authors_layout(folder: Path, rows: Iterable[Row]) -> Collection[Path]:
    """One file a part, opened when its first row comes. Returns those that it wrote."""
    with ExitStack() as stack:
        files = {}
        for row in rows:
            if (path := folder / authors_name(row["part"])) not in files:
                temporary = stack.enter_context(atomic_file(path))
                files[path] = stack.enter_context(temporary.open("w", encoding="ascii", newline="\n"))
            files[path].write(_json(_authors_row(row)) + "\n")
    return files.keys()
