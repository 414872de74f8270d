"""The published formats that are one function a row."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from vuleval.core.errors import VulevalError
from vuleval.core.hashing import opaque_id
from vuleval.datasets.formats.cells import Cells
from vuleval.datasets.formats.records import FunctionRecord, Hints, Importer, Item, Noted, Rejected
from vuleval.datasets.formats.rows import OUTSIDE_SPLIT, convert_rows, part_of, pick_files, words_of
from vuleval.datasets.formats.table import columns_of, record_of, table_importer
from vuleval.system.files.archives import Member
from vuleval.system.files.text_files import as_text

_BY_FIX = "a function is vulnerable if a security fix changed it"

# `vul_func_with_fix` and `flaw_line` give the label away, and `Publish Date` is the CVE's, not the commit's.
BIGVUL = table_importer(
    {
        "code": ("processed_func", "func_before"),
        "label": ("vul", "target"),
        "id": ("index", "Unnamed: 0"),
        "fixed_code": ("func_after",),
        "language": ("lang",),
        "path": ("file_name",),
        "repo": ("project",),
        "commit": ("commit_id",),
        "cves": ("CVE ID",),
        "cwes": ("CWE ID",),
    },
    f"The labels are Big-Vul's, by Fan, Li, Wang and Nguyen: {_BY_FIX}.",
)

_DEVIGN_ROWS = table_importer(
    {"code": ("func",), "label": ("target",), "id": ("idx", "id"), "repo": ("project",), "commit": ("commit_id",)},
    "The labels are Devign's, by Zhou, Liu, Siow, Du and Liu, who judged commits by hand and labelled the functions "
    "that those change.",
)


def _listed_rows(member: Member) -> Iterator[int]:
    with member.open() as stream, as_text(stream, Path(member.place)) as file:
        for number, line in enumerate(file, 1):
            if line.strip() and not re.fullmatch(r"\s*[0-9]{1,9}\s*", line):
                raise VulevalError(f"{member.place}, line {number}: write one row number of function.json a line.")
            yield from map(int, line.split())


def _read_devign(members: Sequence[Member], hints: Hints) -> Iterator[Item]:
    """CodeXGLUE publishes its split as train.txt, valid.txt and test.txt, which list places in function.json."""
    by_name = {posixpath.basename(member.name): member for member in members}
    lists = [by_name.get(f"{part}.txt") for part in ("train", "valid", "test")]
    whole = by_name.get("function.json")
    if not (whole and all(lists)):
        yield from _DEVIGN_ROWS.read(members, hints)
        return
    parts = {row: part_of(member) for member in filter(None, lists) for row in _listed_rows(member)}
    others = (member for member in members if member not in (whole, *lists))
    yield from (Rejected(member.place, OUTSIDE_SPLIT) for member in others)
    row = -1
    for item in _DEVIGN_ROWS.read([whole], hints):
        row += not isinstance(item, Noted)
        yield replace(item, key=str(row), part=parts.get(row)) if isinstance(item, FunctionRecord) else item


DEVIGN = replace(_DEVIGN_ROWS, read=_read_devign)

DIVERSEVUL = table_importer(
    {"code": ("func",), "label": ("target",), "repo": ("project",), "commit": ("commit_id",), "cwes": ("cwe",)},
    f"The labels are DiverseVul's, by Chen, Ding, Alowain, Chen and Wagner: {_BY_FIX}.",
)


def _looks_like_java(code: str) -> bool:
    words = code.partition("{")[0].split()
    return bool(words) and (words[0].startswith("@") or words[0] in ("public", "private", "protected"))


def _megavul_row(row: Cells) -> FunctionRecord:
    # In a vulnerable row, `func` is the fixed version.
    before, after = row.values.get("before"), row.values.get("after")
    texts = {"code": before, "fixed_code": after} if row.flag("label") else {"code": after or before}
    record = record_of(replace(row, values=texts | dict(row.values)))
    # MegaVul has a Java edition in the same layout, and people's cuts of it drop the path.
    return replace(record, language="java") if not record.path and _looks_like_java(record.code) else record


MEGAVUL = table_importer(
    {
        "before": ("func_before",),
        "after": ("func",),
        "label": ("is_vul",),
        "path": ("file_path",),
        "name": ("func_name",),
        "repo": ("repo_name",),
        "commit": ("commit_hash",),
        "parent": ("parent_commit_hash",),
        "date": ("commit_date",),
        "cves": ("cve_id",),
        "cwes": ("cwe_ids",),
    },
    f"The labels are MegaVul's, by Ni, Shen, Yang, Zhu and Wang: {_BY_FIX}.",
    _megavul_row,
)


def _reveal_rows(member: Member) -> Iterable[Item]:
    words = words_of(posixpath.basename(member.name))
    if not any("vulnerable" in word for word in words):
        remedy = "name it vulnerables.json or non-vulnerables.json"
        return [Rejected(member.place, "the file's name gives no label", remedy)]
    label = int(not any(word == "not" or word.startswith("non") for word in words))
    # `project` is the tracker that listed the fix, and no repository.
    return convert_rows(member, columns_of({"code": ("code",)}, {}), lambda row: [record_of(row.plus(label=label))])


def _read_reveal(members: Sequence[Member], _hints: Hints) -> Iterator[Item]:
    files = yield from pick_files(members)
    yield from chain.from_iterable(map(_reveal_rows, files))


REVEAL = Importer(_read_reveal, f"The labels are ReVeal's, by Chakraborty, Krishna, Ding and Ray: {_BY_FIX}.")

_PRIMEVUL_LAYOUT = {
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


def _in_pairs(items: Iterable[Item]) -> Iterator[Item]:
    """PrimeVul's paired files put each vulnerable function on the line above its fixed version.

    Only neighbours pair up, so a row that could not be read leaves its partner alone, and shifts no other.
    """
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


def _marked(plain: Iterable[Item], paired: Iterable[Item]) -> Iterator[Item]:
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


def _read_primevul(members: Sequence[Member], hints: Hints) -> Iterator[Item]:
    plain, paired = [], []
    for member in (yield from pick_files(members)):
        rows = convert_rows(member, columns_of(_PRIMEVUL_LAYOUT, hints.columns), lambda row: [record_of(row)])
        if "paired" in words_of(posixpath.basename(member.name)):
            paired.append(_in_pairs(rows))
        else:
            plain.append(rows)
    yield from _marked(chain(*plain), chain(*paired)) if plain else chain(*paired)


PRIMEVUL = Importer(
    _read_primevul,
    "The labels are PrimeVul's, by Ding and others: a function is vulnerable if it is the only one that a security "
    "fix changed, or if the CVE's description points to it.",
)
