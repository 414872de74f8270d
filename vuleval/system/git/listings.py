"""Compares two of git's tree objects. They may list thousands of files, and mostly differ in a few."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from vuleval.system.files.decoding import decode

REGULAR_MODES = (b"100644", b"100755", b"100664")
# Records are compared this many at a time, so that only those near a difference are taken apart.
_STRIDES = (64, 8, 1)

# A name, and whether it is a folder's.
Entry = tuple[str, bool]


@cache
def _records(count: int, id_size: int) -> re.Pattern[bytes]:
    return re.compile(rb"(?s)(?:[^\0]*+\0.{%d}){1,%d}" % (id_size, count))


def _sort_key(record: bytes) -> bytes:
    mode, _, name = record.partition(b"\0")[0].partition(b" ")
    return name + b"/" if mode.endswith(b"40000") else name


def _unshared(old: bytes, new: bytes, id_size: int) -> tuple[set[bytes], set[bytes]]:
    """A tree that is out of order only takes longer."""
    gone, come, one = set(), set(), _records(1, id_size)
    old_at = new_at = 0
    while (before := one.match(old, old_at)) and (after := one.match(new, new_at)):
        if before[0] == after[0]:
            for stride in _STRIDES:
                run = _records(stride, id_size)
                while (same := run.match(old, old_at)) and new.startswith(same[0], new_at):
                    old_at, new_at = same.end(), new_at + same.end() - old_at
            continue
        old_key, new_key = _sort_key(before[0]), _sort_key(after[0])
        if old_key <= new_key:
            gone.add(before[0])
            old_at = before.end()
        if new_key <= old_key:
            come.add(after[0])
            new_at = after.end()
    gone.update(one.findall(old, old_at))
    come.update(one.findall(new, new_at))
    return gone - come, come - gone


def _entries(records: Iterable[bytes]) -> Iterator[tuple[Entry, str]]:
    for record in sorted(records):
        head, _, raw = record.partition(b"\0")
        mode, _, name = head.partition(b" ")
        if mode in REGULAR_MODES or mode.endswith(b"40000"):
            yield (decode(name), mode.endswith(b"40000")), raw.hex()


def differences(old: bytes, new: bytes, id_size: int) -> tuple[dict[Entry, str], dict[Entry, str]]:
    """The ids of what is only in the old tree, and only in the new. Links and submodules are left out."""
    gone, come = _unshared(old, new, id_size)
    return dict(_entries(gone)), dict(_entries(come))
