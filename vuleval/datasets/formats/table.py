"""Any table with one function a row. Most published formats are this one, with their own names for the columns."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import repeat

from vuleval.core.errors import VulevalError
from vuleval.core.hashing import opaque_id
from vuleval.core.records import FUNCTION, PROGRAM
from vuleval.datasets.formats.cells import BadRowError, Cells
from vuleval.datasets.formats.records import (
    DependencyRecord,
    FixFacts,
    FunctionRecord,
    Hints,
    Importer,
    Item,
    Noted,
    Renamed,
)
from vuleval.datasets.formats.rows import EXPORT_MARK, Columns, convert_rows, pick_files, read_cells
from vuleval.datasets.formats.spellings import Spellings
from vuleval.datasets.id_columns import IdColumns
from vuleval.languages.c.paths import language_of
from vuleval.system.files.archives import Member
from vuleval.system.files.delimited import Column, shown
from vuleval.system.files.labels import parse_label
from vuleval.system.git.remotes import without_credentials

# Each field of ours, with its names in a file. The first that the file has is read.
Layout = Mapping[str, Sequence[str]]

_PLAIN = (
    "fix_id", "parent", "start_line", "end_line", "start_byte", "types", "sole_change", "changed_lines", "pair_id",
    "view", "scope", "root_cause", "dependencies", EXPORT_MARK,
)  # fmt: skip
TABLE_LAYOUT: Layout = {
    # Where a file has both, `func` is the fixed version.
    "code": ("code", "func_before", "func", "function", "source_code"),
    "label": ("label", "target", "vul", "is_vul", "vulnerable", "is_vulnerable"),
    "id": ("function_id", "id", "idx"),
    "language": ("language", "lang"),
    "path": ("path", "file_path", "file_name"),
    "name": ("name", "func_name", "function_name"),
    "fixed_code": ("fixed_code", "func_after"),
    "repo": ("repo", "project", "repository"),
    "commit": ("commit", "commit_id", "commit_hash"),
    "date": ("date", "commit_date"),
    "cves": ("cves", "cve", "cve_id"),
    "cwes": ("cwes", "cwe", "cwe_id", "cwe_ids"),
    "part": ("part", "split"),
    **{name: (name,) for name in _PLAIN},
}
FIELDS = tuple(name for name in TABLE_LAYOUT if name != EXPORT_MARK)

_OUR_ID = re.compile(r"[0-9a-f]{20}")
_LANGUAGES = {
    "cplusplus": "c++", "c/c++": "c", "py": "python", "js": "javascript", "ts": "typescript", "rb": "ruby",
    "rs": "rust", "cs": "c#", "kt": "kotlin",
}  # fmt: skip
_OTHER_SUFFIXES = {"java", "py", "js", "ts", "rb", "rs", "cs", "kt", "go", "php"}
_SHOWS_CPP = re.compile(r"\w::[~A-Za-z_]")


def language_named(text: str) -> str:
    """Our name for a language or a file suffix."""
    word = text.strip().lower()
    return language_of(f".{word}") or _LANGUAGES.get(word, word)


def language_for(stated: str | None, path: str | None, code: str) -> str | None:
    """What the row says, unless that is C and the file is C++. With nothing to go by, `A::b` shows C++."""
    suffix = (path or "").rpartition(".")[2].lower()
    by_path = language_of(path or "") or (language_named(suffix) if suffix in _OTHER_SUFFIXES else None)
    if stated:
        return "c++" if by_path == "c++" and language_named(stated) == "c" else language_named(stated)
    return "c++" if (not by_path or suffix == "h") and _SHOWS_CPP.search(code) else by_path


def columns_of(layout: Layout, renamed: Renamed, required: Sequence[str] = ("code", "label")) -> Columns:
    """The layout with the user's own names, each of which the file must have."""
    names = {**layout, **{field: (name,) if name else () for field, name in renamed.items()}}
    columns = []
    for field, spellings in names.items():
        # A column that the user gave to one field does not also fill another.
        free = [name for name in spellings if field in renamed or name not in renamed.values()]
        needed = field in required or field in renamed
        if free:
            columns.append(Column(field, tuple(free), needed, verbatim=True, own_name=False))
    return tuple(columns)


def _dependency(place: str, value: object) -> DependencyRecord:
    row = Cells(place, value if isinstance(value, dict) else {})
    kind, code = row.text("kind"), row.verbatim("code")
    if kind not in ("caller", "callee") or code is None:
        raise BadRowError("unreadable dependencies", "Give each a 'code', and a 'kind' of caller or callee.")
    spot = row.verbatim("name"), row.verbatim("path"), row.whole("start_line"), row.wholes("call_lines")
    related, limit = bool(row.flag("related")), row.whole("caller_limit")
    return DependencyRecord(kind, code, *spot, related, _our_id(row, "dependency_id"), limit)


def _our_id(row: Cells, name: str) -> str | None:
    text = row.key(name)
    return text if text and _OUR_ID.fullmatch(text) else None


def _scope(row: Cells) -> str | None:
    """Runs select by it, so a row with any other would never be tested."""
    if (text := row.text("scope")) and text.lower() not in (FUNCTION, PROGRAM):
        raise BadRowError("unreadable scope", f"scope is {shown(text)}. Write {FUNCTION} or {PROGRAM}.")
    return text and text.lower()


def record_of(row: Cells) -> FunctionRecord:
    try:
        return _record(row)
    except BadRowError as error:
        error.label = parse_label(str(row.values.get("label")))
        raise


def _record(row: Cells) -> FunctionRecord:
    exported = row.text(EXPORT_MARK) is not None
    # VulBench has blank samples, which its counts include.
    if (code := row.verbatim("code") if exported else row.code()) is None:
        raise row.lacks("code")
    if (label := row.flag("label")) is None:
        raise row.lacks("label")
    if exported and not _our_id(row, "id"):
        raise BadRowError("an exported id was changed", f"function_id is {shown(row.text('id') or '')}.")
    # Our own files spell a missing value one way, so a function may be named `nan`.
    text = row.verbatim if exported else row.text
    repo = row.text("repo")
    facts = row.commit("commit"), row.commit("parent"), row.date("date"), row.cves("cves"), row.cwes("cwes")
    fix, path, fixed = FixFacts(repo and without_credentials(repo), *facts), text("path"), row.code("fixed_code")
    types, sole, dependencies = row.texts("types"), row.flag("sole_change"), row.items("dependencies")
    return FunctionRecord(
        row.place,
        code,
        label,
        key=row.key("id"),
        language=text("language") if exported else language_for(row.text("language"), path, code),
        path=path,
        name=text("name"),
        start_line=row.whole("start_line"),
        end_line=row.whole("end_line"),
        start_byte=row.whole("start_byte"),
        types=(fix.cwes or ()) if types is None else types,
        sole_change=None if sole is None else bool(sole),
        changed_lines=row.wholes("changed_lines"),
        fixed_code=fixed if exported or (label and row.text("fixed_code") and fixed != code) else None,
        fix=fix,
        dependencies=dependencies and [_dependency(row.place, value) for value in dependencies],
        part=row.part("part"),
        pair=row.key("pair_id"),
        view=text("view"),
        scope=_scope(row),
        root_cause=text("root_cause"),
        function_id=_our_id(row, "id"),
        fix_id=_our_id(row, "fix_id"),
        pair_id=_our_id(row, "pair_id"),
    )


def _pairs_apart(items: Iterable[Item]) -> Iterator[Item]:
    """Keeps apart the pairs that share a number, as each part of a split may count from 0."""
    # By pair and label: the code's hash and the place, in each part that has such a half.
    halves: dict[tuple[str, int], dict[str | None, tuple[str, str]]] = {}
    for item in items:
        if isinstance(item, FunctionRecord) and item.pair and not item.pair_id:
            parts, text = halves.setdefault((item.pair, item.label), {}), opaque_id(item.code)
            first_text, first_place = parts.setdefault(item.part, (text, item.place))
            if first_text != text:
                raise VulevalError(
                    f"{item.place}: pair_id {shown(item.pair)} is that of another function with this label "
                    f"({first_place}). Give each pair its own and leave the other rows' empty, "
                    "or pass --column pair_id=."
                )
            if turn := list(parts).index(item.part):
                item = replace(item, pair=opaque_id(item.pair, turn))
        yield item


def _unread_ids(field: str, kind: str, columns: IdColumns) -> Iterator[Noted]:
    """Without CVEs, a split cannot keep the fixes of one vulnerability together. Without CWEs there are no types."""
    for name, number in sorted(columns.found.items()):
        what = f"rows with a {kind} id in the unread column {shown(name)}"
        yield from repeat(Noted(f"{what}, which --column {shlex.quote(f'{field}={name}')} reads", True), number)


def _checked(renamed: Renamed, convert: Callable[[Cells], FunctionRecord], row: Cells) -> FunctionRecord:
    # JSON has no header in which a misspelt `--column` would show.
    for field, name in renamed.items():
        if name and field not in row.values:
            raise BadRowError(f"no field named {shown(name)}", row.lacks(field).detail)
    try:
        return convert(row)
    except BadRowError as error:
        # The column may only share its name with a field of ours.
        if (field := error.reason.removeprefix("unreadable ")) in FIELDS and field != "label":
            error.detail = f"{error.detail} To leave it unread, pass --column {field}="
        raise


def table_importer(layout: Layout, labels: str, convert: Callable[[Cells], FunctionRecord] = record_of) -> Importer:
    def read(members: Sequence[Member], hints: Hints) -> Iterator[Item]:
        files = yield from pick_files(members)
        columns = columns_of(layout, hints.columns)
        spellings = Spellings(lambda: (row for member in files for row in read_cells(member, columns)), hints)
        cves, cwes = IdColumns("CVE"), IdColumns("CWE")

        def checked(row: Cells) -> list[Item]:
            record = _checked(hints.columns, lambda row: convert(spellings.settled(row)), row)
            if not (record.fix.cves or "cves" in hints.columns):
                cves.add(row.unread)
            if not (record.fix.cwes or record.types or "cwes" in hints.columns):
                cwes.add(row.unread)
            return [record]

        yield from _pairs_apart(item for member in files for item in convert_rows(member, columns, checked))
        yield from _unread_ids("cves", "CVE", cves)
        yield from _unread_ids("cwes", "CWE", cwes)

    return Importer(read, labels, fields=FIELDS)


TABLE = table_importer(TABLE_LAYOUT, "The labels came with the imported table, and are the work of its authors.")
