"""An importer, and what it yields. None always means that the source does not say."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from vuleval.core.records import Executable
from vuleval.system.files.archives import Member


@dataclass(frozen=True, slots=True)
class FixFacts:
    repo: str | None = None
    commit: str | None = None
    parent: str | None = None
    date: datetime | None = None
    cves: Sequence[str] | None = None
    cwes: Sequence[str] | None = None


@dataclass(frozen=True, slots=True)
class DependencyRecord:
    """A `callee` is called by the function, and a `caller` calls it."""

    kind: str
    code: str
    name: str | None = None
    path: str | None = None
    start_line: int | None = None
    call_lines: Sequence[int] | None = None
    related: bool = False
    dependency_id: str | None = None
    caller_limit: int | None = None


@dataclass(frozen=True, slots=True)
class FunctionRecord:
    """One labelled function. `place` says where it stands in the source, and `key` is the source's own id for it.

    Ids are hashes of `key` (or else of the code) and of `pair`, so neither shows. Only an export of ours gives
    `function_id`, `fix_id` and `pair_id`. A safe function's `types` are dropped.
    """

    place: str
    code: str
    label: int
    key: str | None = None
    language: str | None = None
    path: str | None = None
    name: str | None = None
    start_line: int | None = None
    end_line: int | None = None
    start_byte: int | None = None
    types: Sequence[str] = ()
    sole_change: bool | None = None
    changed_lines: Sequence[int] | None = None
    fixed_code: str | None = None
    fix: FixFacts = FixFacts()
    dependencies: Sequence[DependencyRecord] | None = None
    # `train`, `valid` or `test` in the published split.
    part: str | None = None
    # The same for a vulnerable function and its fixed version.
    pair: str | None = None
    view: str | None = None
    scope: str | None = None
    root_cause: str | None = None
    executable: Executable | None = None
    function_id: str | None = None
    fix_id: str | None = None
    pair_id: str | None = None


@dataclass(frozen=True, slots=True)
class Rejected:
    """A row or file that is left out. `reason` is a fixed phrase, so that rows can be counted by it."""

    place: str
    reason: str
    detail: str | None = None
    label: int | None = None


@dataclass(frozen=True, slots=True)
class Noted:
    """A quirk of a row that was imported all the same. The import counts these by `what`."""

    what: str
    # Whether the user should act on it.
    warns: bool = False


Item = FunctionRecord | Rejected | Noted
# The user's name in the file for a field of ours. An empty one leaves the field unread.
Renamed = Mapping[str, str]


@dataclass(frozen=True)
class Hints:
    """What the user says of a table."""

    columns: Renamed
    # The labels that mean vulnerable.
    vulnerable: Sequence[str] = ()
    date_order: str | None = None


@dataclass(frozen=True)
class Importer:
    """`labels` tells a report's reader who labelled the data and how. Raise `version` when `read` changes meaning."""

    read: Callable[[Sequence[Member], Hints], Iterator[Item]]
    labels: str
    version: int = 2
    # The dataset's defaults. Without a split, it is the published one or else one that the data supports.
    split: str | None = None
    protocol: str = "strict"
    # The fields that `--column` may name.
    fields: Sequence[str] = ()
    # Gets the data when the user names no path.
    fetch: Callable[[], Path] | None = None
