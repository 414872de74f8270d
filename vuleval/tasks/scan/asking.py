"""Gets the findings of trees from a method, and from a scanner of whole trees. Every answer is saved as it arrives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

import pyarrow as pa

from vuleval.core.progress import Progress
from vuleval.core.records import Failure, FailureKind, Finding, Outcome, Verdict
from vuleval.core.scans import Scan, Scanned, Scanner, VersionedTree
from vuleval.datasets.functions.summary_cache import Version
from vuleval.languages.c.paths import language_of
from vuleval.store.tables import read_table, table_writer
from vuleval.tasks.base.journals import Journals, save_all
from vuleval.tasks.scan.outlines import Outlines, Span
from vuleval.tasks.scan.walking import ALARMS, alarms_table, placed

_UNREAD = "not analysed"
# For each tree's id, the functions of which it matters whether the method could judge them.
Watched = Mapping[str, Sequence[tuple[str, Span]]]
T = TypeVar("T")


class Share(NamedTuple):
    """The stretch of a project's fixes that falls to one shard, and the number of them all."""

    start: int
    end: int
    fixes: int

    def of(self, work: Sequence[T]) -> Sequence[T]:
        return work[len(work) * self.start // self.fixes : len(work) * self.end // self.fixes]


class Answer(NamedTuple):
    findings: pa.Table
    # Why the scan failed as a whole, if it did.
    failure: Failure | None = None
    # Why a watched function got no verdict, if one did not.
    unjudged: Failure | None = None


@dataclass
class Asking(ABC):
    """Call `ask` once, and then `answer` for each of those scans."""

    name: str
    journals: Journals
    progress: Progress
    # Parsing takes time, and a scanner that finds nothing needs none.
    outlines: Callable[[], Outlines]
    # One for each tree, file or function that the method was asked about.
    outcomes: dict[str, Outcome] = field(default_factory=dict, init=False)
    _watched: Watched = field(default_factory=dict, init=False)

    def _stored(self, ids: Iterable[str]) -> dict[str, Outcome]:
        """These journals outlive a run, so no failure is held against a later one. Shards have just tried theirs."""
        found = self.journals.outcomes(set(ids)).items()
        return {key: outcome for key, outcome in found if isinstance(outcome, Verdict) or not self.journals.retry}

    @abstractmethod
    def ask(self, scans: Sequence[Scan], watched: Watched) -> None: ...

    def ask_share(self, scans: Sequence[Scan], watched: Watched, share: Share) -> None:
        """Saves the answers to one shard's part of what `ask` would ask."""
        self.ask(share.of(scans), watched)

    @abstractmethod
    def answer(self, scan: Scan) -> Answer: ...

    @abstractmethod
    def gaps(self, scan: Scan) -> Iterator[tuple[str, Span | None, Failure]]:
        """The functions, or whole files, that got no verdict."""


def located(alarms: pa.Table, tree: VersionedTree, outlines: Callable[[], Outlines]) -> pa.Table:
    versions = tree.versions() if len(alarms) else {}
    paths, lines = (alarms[column].to_pylist() for column in ("path", "line"))
    named = [Version(path, versions[path], found) for path in versions.keys() & paths if (found := language_of(path))]
    if named:
        outlines().prepare(named)
    known = {version.path: outlines().of(tree, version) for version in named}
    places = zip(paths, lines, strict=True)
    return placed(alarms, (known[path].around(line) if line and path in known else None for path, line in places))


def _verdict(found: Scanned) -> Verdict:
    """Its `findings` name the files that were not analysed. Which of those matter differs from run to run."""
    unread = tuple(Finding(_UNREAD, None, "", message=path) for path in found.failed_files)
    return Verdict(found.id, bool(found.alarms), findings=unread, reply=found.reply)


@dataclass
class ByTree(Asking):
    scanner: Scanner

    def _file(self, scan_id: str) -> Path:
        """Findings may be millions, and so wait on disk. The journal says whether there are any."""
        return self.journals.folder / f"{self.journals.name}.{scan_id}.parquet"

    def ask(self, scans: Sequence[Scan], watched: Watched) -> None:
        self._watched = watched
        for key, outcome in self._stored(scan.id for scan in scans).items():
            if isinstance(outcome, Failure) or not outcome.predicted or self._file(key).exists():
                self.outcomes[key] = outcome
        if pending := [scan for scan in scans if scan.id not in self.outcomes]:
            ids = [scan.id for scan in pending]
            self.outcomes |= save_all(self.name, self._scanned(pending), ids, self.journals, self.progress)

    def _scanned(self, scans: Sequence[Scan]) -> Iterator[Outcome]:
        stream = self.scanner.scan(scans)
        with closing(stream) if isinstance(stream, Generator) else nullcontext():
            for found in stream:
                if not isinstance(found, Failure) and found.alarms:
                    with table_writer(self._file(found.id), ALARMS) as writer:
                        writer.add_batch(alarms_table(found.alarms).to_batches()[0])
                yield found if isinstance(found, Failure) else _verdict(found)

    def answer(self, scan: Scan) -> Answer:
        outcome = self.outcomes[scan.id]
        has_alarms = isinstance(outcome, Verdict) and outcome.predicted
        alarms = read_table(self._file(scan.id), ALARMS.names) if has_alarms else ALARMS.empty_table()
        # Silence about a file that the scanner could not read must not pass for having seen the fix.
        watched = {path for path, _ in self._watched.get(scan.tree.id, ())}
        unjudged = next((failure for path, _, failure in self.gaps(scan) if path in watched), None)
        failure = outcome if isinstance(outcome, Failure) else None
        return Answer(located(alarms, scan.tree, self.outlines), failure, unjudged)

    def gaps(self, scan: Scan) -> Iterator[tuple[str, Span | None, Failure]]:
        outcome = self.outcomes[scan.id]
        for path in (each.message for each in outcome.findings) if isinstance(outcome, Verdict) else ():
            yield path, None, Failure(scan.id, FailureKind.UNPARSABLE, f"it could not analyse {path}")
