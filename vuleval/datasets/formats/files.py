"""Picks the data files among a source's, and reads from their names which part of a published split each holds."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from vuleval.core.errors import VulevalError
from vuleval.datasets.formats.cells import BadRowError, Cells, part_named
from vuleval.datasets.formats.records import FunctionRecord, Item, Rejected
from vuleval.datasets.formats.rows import read_cells
from vuleval.system.files.archives import Member
from vuleval.system.files.delimited import Column

TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet")
NOT_DATA = "file is not data of this format"
OUTSIDE_SPLIT = "file is outside the published split"

# What folders saved by the `datasets` library hold beside the data.
_METADATA = ("dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json")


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
) -> tuple[list[Member], list[Rejected]]:
    """Those to read, and those left out.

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
    left_out = [Rejected(place, reason) for place, reason in reasons.items()]
    return [member for member in members if member.place not in reasons], left_out


def convert_rows(
    member: Member,
    columns: Sequence[Column],
    convert: Callable[[Cells], Iterable[Item]],
    read: Callable[[Member, Sequence[Column]], Iterable[Cells | Rejected]] = read_cells,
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
