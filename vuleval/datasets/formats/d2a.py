"""D2A: the leaderboard's CSVs, and the full records, whose label judges one of Infer's reports."""

import pickle
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from vuleval.core.errors import VulevalError
from vuleval.datasets.formats.cells import BadRowError, Cells, part_named
from vuleval.datasets.formats.records import FunctionRecord, Hints, Importer, Item, Rejected
from vuleval.datasets.formats.rows import TABLE_SUFFIXES, Columns, cells_of, convert_rows, pick_files, read_cells
from vuleval.datasets.formats.table import columns_of, record_of
from vuleval.system.files.archives import Member
from vuleval.system.files.delimited import Column

_LAYOUT = {
    "code": ("code", "bug_function"),
    "label": ("label",),
    "id": ("id",),
    "repo": ("project",),
    "versions": ("versions", "version_pair"),
    **{name: (name,) for name in ("bug_url", "bug_info", "trace", "functions", "sample_type")},
}
_BLOB = re.compile(r"https?://[^/]+/[^/]+/(?P<repo>[^/]+)/blob/(?P<parent>[0-9a-f]{40})/(?P<path>[^#]+?)/?(?:#.*)?")


def _object(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def _reported(row: Cells) -> Mapping[str, Any]:
    """The function that the report names. A record from after the fix has no report, and its trace starts there."""
    functions, bug = _object(row.values.get("functions")), _object(row.values.get("bug_info"))
    steps = [_object(step) for step in row.items("trace") or ()]
    if not bug:
        found = [functions.get(str(step.get("func_key"))) for step in steps[:1]]
    else:
        found = [item for item in functions.values() if _object(item).get("name") == bug.get("procedure")]
        found.sort(key=lambda item: _object(item).get("file") != bug.get("file"))
    if not (function := _object(found and found[0])):
        raise BadRowError("the reported function is not in the record")
    return function


def _full_record(row: Cells) -> FunctionRecord:
    function, versions = _reported(row), _object(row.values.get("versions"))
    lines = re.fullmatch(r"(\d+):\d+-(\d+):\d+", str(function.get("loc")))
    own = {"code": function.get("code"), "name": function.get("name"), "path": function.get("file")}
    own |= {"commit": versions.get("after"), "parent": versions.get("before")}
    own |= {"start_line": lines[1], "end_line": lines[2]} if lines else {}
    record = record_of(row.plus(**own))
    # A report and its after-fix record have ids that differ in the label at their end.
    paired = record.label or row.text("sample_type") == "after_fix"
    return replace(record, pair=record.key.rpartition("_")[0] or None) if paired and record.key else record


def _convert(row: Cells) -> list[FunctionRecord]:
    if isinstance(row.values.get("functions"), dict):
        return [_full_record(row)]
    link = _BLOB.fullmatch(row.text("bug_url") or "")
    return [record_of(replace(row, values={**link.groupdict(), **row.values}) if link else row)]


class _PlainData(pickle.Unpickler):
    """A pickle runs code only through the names that it looks up, and D2A's need none."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only plain data is read")


def _pickled(member: Member, columns: Columns) -> Iterator[Cells | Rejected]:
    with member.open() as stream:
        number = 0
        while stream.peek(1):
            number += 1
            place = f"{member.place}, record {number}"
            try:
                record = _PlainData(stream).load()
            except (pickle.UnpicklingError, EOFError, ValueError, TypeError, LookupError, AttributeError) as error:
                raise VulevalError(f"{place} is not one of D2A's ({error}). Get the file again.") from None
            yield cells_of(place, record, columns)


def _read(members: Sequence[Member], hints: Hints) -> Iterator[Item]:
    columns = columns_of(_LAYOUT, hints.columns, ())
    files = yield from pick_files(members, (*TABLE_SUFFIXES, ".pickle"))
    lists = [member for member in files if posixpath.basename(member.name) == "splits.csv"]
    listed = (row for member in lists for row in read_cells(member, (Column("id"), Column("split"))))
    parts = {row.text("id"): part_named(row.text("split") or "") for row in listed if isinstance(row, Cells)}
    for member in (member for member in files if member not in lists):
        read = _pickled if member.name.endswith(".pickle") else read_cells
        for item in convert_rows(member, columns, _convert, read):
            if isinstance(item, FunctionRecord):
                # The leaderboard's ids are bare numbers, which its files need not keep apart.
                key = f"{item.part}-{item.key}" if item.part and (item.key or "").isdigit() else item.key
                item = replace(item, key=key, part=item.part or parts.get(item.key))
            yield item


D2A = Importer(
    _read,
    "The labels are D2A's, by Zheng and others at IBM: a function is vulnerable if the Infer analyser reported it "
    "before a likely fix and not after.",
)
