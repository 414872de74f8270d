"""PrimeVul, whose paired files put each vulnerable function on the line above its fixed version."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from vuleval.core.hashing import opaque_id
from vuleval.datasets.formats.files import convert_rows, pick_files, words_of
from vuleval.datasets.formats.records import FunctionRecord, Importer, ImportSource, Item, Noted, Rejected
from vuleval.datasets.formats.table import columns_of, record_of
from vuleval.system.files.archives import Member

_LAYOUT = {
    "code": ("func",),
    "label": ("target",),
    "id": ("idx",),
    "path": ("file_name",),
    "repo": ("project",),
    "commit": ("commit_id",),
    "cves": ("cve",),
    "cwes": ("cwe",),
}
_ALONE = "rows of a paired file that have no partner, and are kept"


def _is_paired(member: Member) -> bool:
    return "paired" in words_of(posixpath.basename(member.name))


def _in_pairs(items: Iterable[Item]) -> Iterator[Item]:
    """Only neighbours pair up, so a row that could not be read leaves its partner alone, and shifts no other."""
    waiting: FunctionRecord | None = None
    for item in items:
        if waiting and isinstance(item, FunctionRecord) and not item.label:
            pair = opaque_id(waiting.key or "", item.key or "", waiting.code, item.code)
            yield replace(waiting, pair=pair, fixed_code=item.code)
            yield replace(item, pair=pair)
            waiting = None
            continue
        if waiting:
            yield from (waiting, Noted(_ALONE))
        waiting = item if isinstance(item, FunctionRecord) and item.label else None
        if not waiting:
            yield from (item, Noted(_ALONE)) if isinstance(item, FunctionRecord) else (item,)
    if waiting:
        yield from (waiting, Noted(_ALONE))


def _identity(record: FunctionRecord) -> str:
    # The releases differ in whether a function has the same `idx` in both files.
    return opaque_id(record.part or "", record.label, "".join(record.code.split()))


def _marked(plain: Iterable[Item], paired: Sequence[Item]) -> Iterator[Item]:
    """The plain files' rows, which the published split counts, with the pairs that the others give them."""
    halves = defaultdict(list)
    for item in paired:
        if isinstance(item, FunctionRecord):
            halves[_identity(item)].append(item)
        elif isinstance(item, Rejected):
            yield item
    for item in plain:
        if isinstance(item, FunctionRecord) and (same := halves.get(_identity(item))):
            half = same.pop(0)
            item = replace(item, pair=half.pair, fixed_code=half.fixed_code)
        yield item
    for same in halves.values():
        yield from (Rejected(half.place, "only in a paired file", "import those files alone") for half in same)


def _read(source: ImportSource) -> Iterator[Item]:
    files, left_out = pick_files(source.members)
    yield from left_out

    def rows(member: Member) -> Iterator[Item]:
        return convert_rows(member, columns_of(_LAYOUT, source), lambda row: [record_of(row)])

    paired = (item for member in files if _is_paired(member) for item in _in_pairs(rows(member)))
    plain = [member for member in files if not _is_paired(member)]
    yield from _marked((item for member in plain for item in rows(member)), list(paired)) if plain else paired


PRIMEVUL = Importer(
    _read,
    "The labels are PrimeVul's, by Ding and others: a function is vulnerable if it is the only one that a security "
    "fix changed, or if the CVE's description points to it.",
)
