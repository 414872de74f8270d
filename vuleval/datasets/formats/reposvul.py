"""ReposVul and VulEval, which is cut from it. A row is a commit, a function, or a function's dependencies."""

import json
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from vuleval.datasets.formats.cells import BadRowError, Cells
from vuleval.datasets.formats.records import DependencyRecord, FunctionRecord, Hints, Importer, Item, Noted, Rejected
from vuleval.datasets.formats.rows import EXPORT_MARK, Columns, convert_rows, pick_files, read_cells
from vuleval.datasets.formats.table import columns_of, language_for, record_of
from vuleval.system.files.archives import Member

# The authors' `caller` holds what the function calls, and their `callee` what calls it.
THEIR_FIELD = {"callee": "caller", "caller": "callee"}
RELATED_SUFFIX = "_of_change"
# Where our export keeps what this layout has no field for.
OUR_FIELD = "vuleval"

_MAPS = [field + suffix for field in THEIR_FIELD for suffix in ("", RELATED_SUFFIX)]
_LAYOUT = {
    "id": ("function_id",),
    "code": ("function",),
    "label": ("target",),
    "name": ("function_name",),
    "language": ("file_language", "cve_language"),
    "path": ("file_name",),
    "repo": ("project",),
    "commit": ("commit_id",),
    "date": ("commit_date",),
    "cves": ("cve_id",),
    "cwes": ("cwe_id",),
    **{name: (name,) for name in ("details", "parents", OUR_FIELD, *_MAPS)},
}


def _map_in(row: Cells, field: str) -> dict[str, str]:
    value = row.values.get(field) or {}
    if not isinstance(value, dict) or not all(isinstance(code, str) for code in value.values()):
        raise BadRowError("unreadable dependencies", f"{field} must map each name to its code.")
    return value


def _dependencies_in(row: Cells) -> list[DependencyRecord] | None:
    if not any(field in row.values for field in _MAPS):
        return None
    found = []
    for kind, field in THEIR_FIELD.items():
        related = _map_in(row, field + RELATED_SUFFIX)
        for name, code in (related | _map_in(row, field)).items():
            # A name is the file's path, with dots for slashes, and then the function's. The path cannot be had back.
            clean = Cells(row.place, {"name": name.rpartition(".")[2], "code": code})
            body, own_name = clean.verbatim("code") or "", clean.text("name")
            found.append(DependencyRecord(kind, body, own_name, related=name in related))
    return found


def _objects(holder: Mapping[str, Any], field: str) -> list[dict[str, Any]]:
    values = holder.get(field) or []
    if not isinstance(values, list) or not all(isinstance(value, dict) for value in values):
        raise BadRowError(f"unreadable {field}", "It must be a list of objects.")
    return values


def _head(code: object) -> str:
    """The name before the first bracket."""
    words = str(code).partition("(")[0].replace("*", " ").split()
    return words[-1] if words and "(" in str(code) else ""


def _functions_of_file(row: Cells, file: Mapping[str, Any], number: int) -> Iterator[Item]:
    place = f"{row.place}, file {number}"
    path, before = Cells(place, file).text("file_name"), _objects(file, "function_before")
    if not before:
        yield Rejected(place, "file has no functions before the fix", path)
    after = [function.get("function") for function in _objects(file, "function_after")]
    heads = [_head(function.get("function")) for function in before]
    for at, function in enumerate(before):
        # The two lists have no names, so a function's fixed version is the only one whose head names it.
        fixed = [code for code in after if _head(code) == heads[at]] if function.get("target") and heads[at] else []
        own = {
            "id": function.get("function_id"),
            "code": function.get("function"),
            "label": function.get("target"),
            "path": path,
            "language": file.get("file_language") or row.values.get("language"),
            "fixed_code": fixed[0] if len(fixed) == heads.count(heads[at]) == 1 else None,
        }
        cells = Cells(f"{place}, function {at + 1}", {**row.values, **own})
        try:
            yield replace(record_of(cells), dependencies=_dependencies_in(Cells(place, function)))
        except BadRowError as error:
            yield error.at(cells.place)
    yield from (Noted("functions after the fix, which are no samples") for _ in after)


def _functions_of_commit(row: Cells) -> Iterator[Item]:
    parent = next((item.get("commit_id_before") for item in _objects(row.values, "parents")), None)
    row = row.plus(parent=parent)
    files = _objects(row.values, "details")
    if not files:
        yield Rejected(row.place, "commit has no files")
    for number, file in enumerate(files, 1):
        yield from _functions_of_file(row, file, number)


def _exported(row: Cells) -> FunctionRecord:
    ours = row.values[OUR_FIELD]
    if not isinstance(ours, dict):
        raise BadRowError(f"unreadable {OUR_FIELD} field")
    dependencies = ours.get("dependencies") and [
        item | {"code": _map_in(row, THEIR_FIELD.get(str(item.get("kind")), "")).get(str(item.get("key")))}
        for item in _objects(ours, "dependencies")
    ]
    theirs = {name: row.values.get(name) for name in ("code", "label")}
    own = {"id": ours.get("function_id"), "dependencies": dependencies, EXPORT_MARK: 1}
    return record_of(Cells(row.place, ours | theirs | own))


def _convert(row: Cells) -> Iterable[Item]:
    if "details" in row.values:
        return _functions_of_commit(row)
    if OUR_FIELD in row.values:
        return [_exported(row)]
    record = replace(record_of(row), dependencies=_dependencies_in(row))
    if not record.fix.commit and (commit := re.match(r"[0-9a-f]{40}", record.key or "")):
        record = replace(record, fix=replace(record.fix, commit=commit[0]))
    # `cve_language` is the whole commit's.
    return [replace(record, language=language_for(None, record.path, "") or record.language)]


def _keep_dependencies(database: sqlite3.Connection, row: Cells) -> Iterator[Rejected]:
    listed = _dependencies_in(row) or []
    values = row.key("id"), row.place, json.dumps([asdict(item) for item in listed])
    if values[0] is None:
        yield Rejected(row.place, "dependencies without a function_id", f"{len(listed)} of them")
    elif not database.execute("INSERT OR IGNORE INTO joins VALUES (?, ?, ?, 0)", values).rowcount:
        yield Rejected(row.place, "a function's dependencies are given twice", "the first are kept")


def _with_dependencies(database: sqlite3.Connection, record: FunctionRecord) -> FunctionRecord:
    kept = database.execute("UPDATE joins SET used = 1 WHERE key = ?", [record.key]).rowcount
    if not kept or record.dependencies is not None:
        return record
    (text,) = database.execute("SELECT dependencies FROM joins WHERE key = ?", [record.key]).fetchone()
    return replace(record, dependencies=[DependencyRecord(**item) for item in json.loads(text)])


def _only_dependencies(columns: Columns, member: Member) -> bool:
    if not member.name.lower().endswith((".json", ".jsonl")):
        return False
    fields = next((row.values for row in read_cells(member, columns) if isinstance(row, Cells)), ())
    return any(field in fields for field in _MAPS) and "code" not in fields


def _read(members: Sequence[Member], hints: Hints) -> Iterator[Item]:
    columns = columns_of(_LAYOUT, hints.columns, ())
    files = yield from pick_files(members, beside_split=partial(_only_dependencies, columns))
    # The authors' script writes the vulnerable rows of X.jsonl again, with their dependencies, as X_dependency.jsonl.
    names = {member.name for member in files}
    repeats = {name.replace(".jsonl", "_dependency.jsonl") for name in names if name.endswith(".jsonl")}
    joined = {member.place for member in files if member.name in repeats or _only_dependencies(columns, member)}
    # They wait in a temporary database, as they are many times the size of the functions.
    with closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE joins (key TEXT PRIMARY KEY, place TEXT, dependencies TEXT, used INTEGER)")
        for member in sorted(files, key=lambda member: member.place not in joined):
            if member.place in joined:
                yield from convert_rows(member, columns, partial(_keep_dependencies, database))
                continue
            for item in convert_rows(member, columns, _convert):
                yield _with_dependencies(database, item) if joined and isinstance(item, FunctionRecord) else item
        for (place,) in database.execute("SELECT place FROM joins WHERE NOT used ORDER BY rowid"):
            yield Rejected(place, "dependencies of no imported function")


REPOSVUL = Importer(
    _read,
    "The labels are ReposVul's, by Wang, Hu, Gao, Wen, Chen and Liao: a function is vulnerable if a CVE fix changed "
    "it, in a file that a language model and static analysers judged to be part of the fix.",
)
VULEVAL = Importer(_read, "The labels are VulEval's, by Wen and others, and follow from what each CVE fix changed.")
