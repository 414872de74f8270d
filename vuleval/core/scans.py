"""What a scanner of whole trees is given, and what it gives back. Nothing here says which side of a fix a tree is."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

from vuleval.core.interfaces import Adapter
from vuleval.core.records import Failure, Reply, SourceTree

# SARIF's, from the lowest.
LEVELS = ("note", "warning", "error")


class VersionedTree(SourceTree, Protocol):
    def versions(self) -> Mapping[str, str]:
        """For each path, a name that is the same wherever a file has the same content."""


@dataclass(frozen=True, slots=True)
class Scan:
    """One tree to scan. `files` is a hint where to look, and empty if none is given. Each trial has its own `id`."""

    id: str
    tree: VersionedTree
    files: tuple[str, ...] = ()
    trial: int = 0


class Alarm(NamedTuple):
    """One finding of a scanner. A path inside the tree counts from its top, and any other stays as it was given."""

    path: str | None
    line: int | None
    # Higher is read first.
    score: float | None = None
    # Such as `CWE-787`.
    cwe: str | None = None
    message: str | None = None
    rule: str | None = None
    level: str | None = None
    # (path, line) of the places that lead up to it.
    trace: Sequence[tuple[str, int]] = ()


@dataclass(frozen=True, slots=True)
class Scanned:
    """A scan that ended with an answer. `reply` has the tokens and dollars, if the scanner reports them."""

    id: str
    alarms: Sequence[Alarm]
    reply: Reply | None = None
    # Files of the tree that were not analysed, so that silence about them means nothing.
    failed_files: Sequence[str] = ()


@runtime_checkable
class Scanner(Adapter, Protocol):
    def scan(self, scans: Sequence[Scan]) -> Iterator[Scanned | Failure]:
        """Exactly one outcome per scan, as soon as it is known. Neighbours in `scans` share most of their files."""
