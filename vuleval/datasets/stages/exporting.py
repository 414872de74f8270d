"""The `export` command's work: one row a function, in the layouts that `import table` and `import vuleval` read.

Without a split, a protocol or a part, every function is written. The authors' layout always takes a split. Fixes
that have no function are not carried, and an import does not read the tiers back. Without labels, rows go in the
order of hashed ids, dependencies are left out if having them would give the label away, and the file cannot be
imported.
"""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.hashing import opaque_id
from vuleval.datasets.formats.reposvul import OUR_FIELD, RELATED_SUFFIX, THEIR_FIELD
from vuleval.datasets.formats.rows import EXPORT_MARK
from vuleval.datasets.stages.collect import collected
from vuleval.datasets.stages.deps import deps
from vuleval.datasets.stages.imported import imported, uneven_dependencies
from vuleval.datasets.stages.slice import sliced
from vuleval.datasets.stages.split import PART_NAMES, split
from vuleval.datasets.study import Study
from vuleval.store import schemas
from vuleval.store.artifacts import Artifact
from vuleval.store.atomic import atomic_file
from vuleval.store.publishing import published, published_artifact
from vuleval.store.tables import Row, read_rows

# Any other column comes from the fix, or would let the fix be looked up.
_BLIND = ("function_id", "language", "code")
_BLIND_DEPENDENCY = ("kind", "name", "code")
_BATCH_ROWS = 512
_ROWS_AT_ONCE = 8192
AUTHORS = "vuleval"
# A spreadsheet runs a cell that begins so, even after white space.
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|['\t\r\n]|\Z")


def _export_schema(labels: bool, dependencies: bool, tiers: bool) -> pa.Schema:
    functions = [field for field in schemas.IMPORTED_FUNCTIONS if labels or field.name in _BLIND]
    functions += [field for field in schemas.TIERS if labels and tiers and field.name != "function_id"]
    fixes = [field for field in schemas.FIXES if labels and field.name != "fix_id"]
    inner = [f for f in schemas.DEPENDENCIES if (f.name != "function_id" if labels else f.name in _BLIND_DEPENDENCY)]
    nested = [pa.field("dependencies", pa.list_(pa.struct(inner)))] * dependencies
    return pa.schema([*functions, *fixes, ("part", pa.string()), *nested, (EXPORT_MARK, pa.int64())])


def _narrowed(row: Row, schema: pa.Schema) -> Row:
    """The schema's columns and no other, in its order."""
    found = {name: row.get(name) for name in schema.names} | {EXPORT_MARK: schemas.FORMAT_VERSION}
    listed = row["dependencies"]
    if "label" not in found:
        # An import may list related dependencies first.
        listed = sorted(listed or [], key=lambda item: opaque_id("export", item["dependency_id"]))
    if "dependencies" in found and listed is not None:
        names = [field.name for field in schema.field("dependencies").type.value_type]
        found["dependencies"] = [{name: item[name] for name in names} for item in listed]
    return found


def _json(value: object) -> str:
    return json.dumps(value, default=datetime.isoformat)


def _cell(value: object) -> str:
    """Null is an empty cell. An apostrophe goes before a formula, an empty text, and any other apostrophe."""
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return "" if value is None else value.isoformat() if isinstance(value, datetime) else _json(value)


def _write_table(path: Path, name: str, schema: pa.Schema, rows: Iterator[Row]) -> None:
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


def _authors_name(part: str) -> str:
    return f"{part}_c_cpp.jsonl"


def _write_authors_layout(folder: Path, rows: Iterable[Row]) -> Collection[Path]:
    """One file a part, opened when its first row comes. Returns those that it wrote."""
    with ExitStack() as stack:
        files = {}
        for row in rows:
            if (path := folder / _authors_name(row["part"])) not in files:
                temporary = stack.enter_context(atomic_file(path))
                files[path] = stack.enter_context(temporary.open("w", encoding="ascii", newline="\n"))
            files[path].write(_json(_authors_row(row)) + "\n")
    return files.keys()


@dataclass(frozen=True)
class ExportRequest:
    """None leaves the choice to the path's suffix or to the dataset."""

    path: Path
    format: str | None = None
    labels: bool = True
    split: str | None = None
    protocol: str | None = None
    part: str | None = None
    dependencies: bool | None = None
    replace: bool = False


def _check_target(study: Study, request: ExportRequest, files: Sequence[Path]) -> None:
    if request.path.resolve().is_relative_to(study.dataset.data_dir.resolve()):
        raise UsageError(f"{request.path} is among the dataset's own files. Export to another folder.")
    for file in files:
        if file.is_dir() or (file.exists() and not request.replace):
            raise VulevalError(f"{file} exists. Name another path" + ("." if file.is_dir() else ", or pass --replace."))


def _parts(study: Study, request: ExportRequest, by_part: bool) -> tuple[dict[str, str], str | None]:
    """Each function's part, and the name of the split if only its functions are wanted."""
    found, settings = imported(study), study.dataset.settings
    given = read_rows(found.path("parts")) if found else []
    if request.split or request.protocol or request.part or (by_part and not given):
        made = split(study, request.split or settings["by"], request.protocol or settings["protocol"])
        rows = read_rows(made.path("split"), where=("part", [request.part]) if request.part else None)
        return {row["function_id"]: row["part"] for row in rows}, made.summary["name"]
    return {row["function_id"]: row["part"] for row in given}, "published-paper" if by_part else None


def _dependencies(study: Study, request: ExportRequest, name: str) -> Artifact | None:
    found = imported(study)
    if found and not request.labels and found.summary["dependencies"] and request.dependencies is not False:
        problem = uneven_dependencies(found.summary)
        if problem and request.dependencies:
            raise VulevalError(f"{problem}, so they would give the labels away. Leave --dependencies out.")
        if problem:
            study.progress.warn(f"{problem}, so they are left out with the labels.")
            return None
    # Building them takes minutes, so only the layout that is made for them does it unasked.
    at_hand = "deps" in published(study.dataset) or (name == AUTHORS and not found)
    return deps(study) if (at_hand if request.dependencies is None else request.dependencies) else None


def _rows(study: Study, ids: Sequence[str], parts: Mapping[str, str], dependencies: Artifact | None) -> Iterator[Row]:
    functions, found = sliced(study), imported(study)
    fixes = {fix["fix_id"]: fix for fix in read_rows(collected(study).path("fixes"))}
    labels = published_artifact(study.dataset, "labels")
    tiers = {row["function_id"]: row for row in read_rows(labels.path("labels"))} if labels else {}
    # Having no dependencies is not the same as nobody having looked for any.
    unknown = read_rows(found.path("origins"), ["function_id"], ("has_dependencies", [False])) if found else []
    unlinked = {row["function_id"] for row in unknown}
    for start in range(0, len(ids), _ROWS_AT_ONCE):
        wanted = ("function_id", ids[start : start + _ROWS_AT_ONCE])
        rows = {row["function_id"]: row for row in read_rows(functions.path("functions"), where=wanted)}
        owned = defaultdict(list)
        for row in read_rows(dependencies.path("dependencies"), where=wanted) if dependencies else ():
            owned[row["function_id"]].append(row)
        for key in wanted[1]:
            own = {"part": parts.get(key), "dependencies": None if key in unlinked else owned[key]}
            yield fixes.get(rows[key]["fix_id"], {}) | rows[key] | tiers.get(key, {}) | own


def export(study: Study, request: ExportRequest) -> dict[str, Any]:
    name = request.format or request.path.suffix.lower().removeprefix(".")
    if not request.format and name not in ("jsonl", "csv", "parquet"):
        raise UsageError(f"end {request.path} in .jsonl, .csv or .parquet, or pass --format.")
    wanted = [request.part] if request.part else PART_NAMES
    files = [request.path / _authors_name(part) for part in wanted] if name == AUTHORS else [request.path]
    _check_target(study, request, files)
    study.only_read()
    with study.exclusively():
        every = [row["function_id"] for row in read_rows(sliced(study).path("functions"), ["function_id"])]
        parts, split_name = _parts(study, request, name == AUTHORS)
        ids = [key for key in every if key in parts or not split_name]
        if not ids:
            raise VulevalError(f"the {split_name} split has nothing in that part. Pick another --part or --split.")
        if not (request.labels or split_name or study.dataset.is_imported):
            study.progress.warn(
                "without a split, the file has functions both before and after their fix, so comparing those of one "
                "name gives the labels away. For a blind test, pass --part test."
            )
        dependencies = _dependencies(study, request, name)
        schema = _export_schema(request.labels, dependencies is not None, "labels" in published(study.dataset))
        # Ids are hashes, so their order says nothing, where a source's order may be by label.
        joined = _rows(study, ids if request.labels else sorted(ids), parts, dependencies)
        rows = (_narrowed(row, schema) for row in joined)
        if name == AUTHORS:
            written = _write_authors_layout(request.path, rows)
            for stale in set(files).difference(written):
                stale.unlink(missing_ok=True)
            files = [file for file in files if file in written]
        else:
            with atomic_file(request.path) as temporary:
                _write_table(temporary, name, schema, rows)
    return {
        "files": list(map(str, files)),
        "format": name,
        "functions": len(ids),
        "left_out": len(every) - len(ids),
        "split": split_name,
        "labels": request.labels,
        "dependencies": dependencies is not None,
    }
