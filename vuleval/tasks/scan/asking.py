"""Gets the findings of trees from a method, whether it scans whole trees, or judges files or functions alone.

What a method judges alone, it judges once, however many trees hold it. Every answer is saved as it arrives.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from vuleval.core.hashing import opaque_id
from vuleval.core.interfaces import Detector
from vuleval.core.progress import Progress
from vuleval.core.records import Failure, FailureKind, Origin, Outcome, Sample, Verdict
from vuleval.core.scans import LEVELS, Alarm, Scan, Scanned, Scanner, VersionedTree
from vuleval.datasets.functions.summary_cache import Version
from vuleval.languages.c.paths import language_of
from vuleval.store.tables import read_table, table_writer
from vuleval.tasks.base.journals import ERROR_BUDGET, Journals, journal_writer, predict_all
from vuleval.tasks.scan.outlines import Outlines, Span, sources_of
from vuleval.tasks.scan.walking import ALARMS, alarms_table, placed

# An analyser's finding is a warning, or an error, from these scores on.
_LEVEL_FROM = (0.4, 0.75)
_WHOLE_FILE = Span(1, 2**31 - 2, "", 0)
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
    known = {
        path: outlines().of(tree, Version(path, versions[path], language))
        for path in versions.keys() & paths
        if (language := language_of(path))
    }
    places = zip(paths, lines, strict=True)
    return placed(alarms, (known[path].around(line) if line and path in known else None for path, line in places))


def _unless_target_failed(found: Scanned | Failure, targets: Sequence[tuple[str, Span]]) -> Scanned | Failure:
    """Silence about a file that the scanner could not read must not pass for having seen the fix."""
    if isinstance(found, Scanned):
        for path in sorted({path for path, _ in targets} & {*found.failed_files}):
            return Failure(found.id, FailureKind.UNPARSABLE, f"it could not analyse {path}", found.reply)
    return found


@dataclass
class ByTree(Asking):
    scanner: Scanner
    # By scan. They are not stored, so they are known only of those that were just made.
    _failed_files: dict[str, Sequence[str]] = field(default_factory=dict, init=False)

    def _file(self, scan_id: str) -> Path:
        """Findings may be millions, and so wait on disk. The journal says whether there are any."""
        return self.journals.folder / f"{self.journals.name}.{scan_id}.parquet"

    def ask(self, scans: Sequence[Scan], watched: Watched) -> None:
        for key, outcome in self._stored(scan.id for scan in scans).items():
            if isinstance(outcome, Failure) or not outcome.predicted or self._file(key).exists():
                self.outcomes[key] = outcome
        if not (pending := [scan for scan in scans if scan.id not in self.outcomes]):
            return
        stream, trees = self.scanner.scan(pending), {scan.id: scan.tree.id for scan in pending}
        try:
            with journal_writer(self.journals.own) as save, self.progress.task(self.name, len(pending)) as advance:
                for found in stream:
                    found = _unless_target_failed(found, watched.get(trees[found.id], ()))
                    self._failed_files[found.id] = () if isinstance(found, Failure) else found.failed_files
                    if not isinstance(found, Failure) and found.alarms:
                        with table_writer(self._file(found.id), ALARMS) as writer:
                            writer.add_batch(alarms_table(found.alarms).to_batches()[0])
                    done = (
                        found
                        if isinstance(found, Failure)
                        else Verdict(found.id, bool(found.alarms), reply=found.reply)
                    )
                    save(self.outcomes.setdefault(found.id, self.journals.storable(done)))
                    advance(1)
        finally:
            # After Ctrl-C the scanner must end its programs now, not when it is collected.
            if isinstance(stream, Generator):
                stream.close()
        for scan in pending:
            self.outcomes.setdefault(scan.id, Failure(scan.id, FailureKind.CRASH, "the method gave no answer"))

    def answer(self, scan: Scan) -> Answer:
        outcome = self.outcomes[scan.id]
        has_alarms = isinstance(outcome, Verdict) and outcome.predicted
        alarms = read_table(self._file(scan.id), ALARMS.names) if has_alarms else ALARMS.empty_table()
        return Answer(located(alarms, scan.tree, self.outlines), outcome if isinstance(outcome, Failure) else None)

    def gaps(self, scan: Scan) -> Iterator[tuple[str, Span | None, Failure]]:
        failure = Failure(scan.id, FailureKind.UNPARSABLE, "the scanner could not analyse it")
        return ((path, None, failure) for path in self._failed_files.get(scan.id, ()))


@dataclass
class _ByPiece(Asking):
    """The findings of all the trees' files stand in one table, of which a tree's are some stretches."""

    # It is called only if something is left to ask, as it may have to train first.
    detector: Callable[[], Detector]

    def __post_init__(self) -> None:
        # For each file and trial, its pieces and the ids of their samples.
        self._pieces: dict[tuple[Version, int], list[tuple[Span, str]]] = {}
        self._rows: dict[tuple[Version, int], range] = {}
        self._failures: dict[tuple[Version, int], dict[Span, Failure]] = defaultdict(dict)
        self._watched: Watched = {}

    @abstractmethod
    def _cut(
        self, tree: VersionedTree, version: Version, trial: int, watched: set[Span]
    ) -> Iterator[tuple[Span, Sample]]:
        """The pieces of a file that the method is asked about."""

    @abstractmethod
    def _alarms(self, path: str, span: Span, verdict: Verdict) -> Iterator[Alarm]: ...

    def samples(self, scans: Sequence[Scan], watched: Watched) -> list[Sample]:
        """Each once, in the order of their ids, which hints at nothing."""
        holders: dict[tuple[Version, int], VersionedTree] = {}
        found: dict[str, Sample] = {}
        marked = defaultdict(set)
        for scan in scans:
            for version in sources_of(scan):
                holders.setdefault((version, scan.trial), scan.tree)
            for path, span in watched.get(scan.tree.id, ()):
                marked[path, scan.tree.versions()[path]].add(span)
        for (version, trial), tree in holders.items():
            pieces = list(self._cut(tree, version, trial, marked.get(version[:2], set())))
            self._pieces[version, trial] = [(span, found.setdefault(it.id, it).id) for span, it in pieces]
        self._holders, self._watched = holders, watched
        return [found[key] for key in sorted(found)]

    def _judge(self, samples: Sequence[Sample]) -> None:
        self.outcomes = self._stored(sample.id for sample in samples)
        if pending := [sample for sample in samples if sample.id not in self.outcomes]:
            self.outcomes |= predict_all(self.name, self.detector(), pending, self.journals, self.progress)

    def ask_share(self, scans: Sequence[Scan], watched: Watched, share: Share) -> None:
        """The pieces are shared out, and not the trees, which have nearly all of them in common."""
        samples = self.samples(scans, watched)
        # An analyser reads a file once for all its samples.
        units = [it.origin.tree.id if it.origin and it.origin.tree else it.id for it in samples]
        own = set(share.of(sorted(set(units))))
        self._judge([sample for sample, unit in zip(samples, units, strict=True) if unit in own])

    def ask(self, scans: Sequence[Scan], watched: Watched) -> None:
        self._judge(self.samples(scans, watched))
        alarms: list[Alarm] = []
        spans: list[Span | None] = []
        for (version, trial), pieces in self._pieces.items():
            start, outline = len(alarms), self.outlines().of(self._holders[version, trial], version)
            for span, key in pieces:
                if isinstance(outcome := self.outcomes[key], Failure):
                    self._failures[version, trial][span] = outcome
                    continue
                for alarm in self._alarms(version.path, span, outcome):
                    alarms.append(alarm)
                    spans.append(outline.around(alarm.line or 0) if span is _WHOLE_FILE else span)
            self._rows[version, trial] = range(start, len(alarms))
        self._pool = placed(alarms_table(alarms), spans)

    def answer(self, scan: Scan) -> Answer:
        files = {version.path: (version, scan.trial) for version in sources_of(scan)}
        stretches = filter(None, map(self._rows.__getitem__, files.values()))
        rows = np.concatenate([np.arange(0), *(np.arange(each.start, each.stop) for each in stretches)])
        failures = [it for file in files.values() if file in self._failures for it in self._failures[file].values()]
        passing = [failure for failure in failures if failure.kind.transient]
        asked = sum(len(self._pieces[file]) for file in files.values()) if failures else 0
        if len(passing) > ERROR_BUDGET * asked or 0 < len(failures) == asked:
            return Answer(self._pool.slice(0, 0), (passing or failures)[0])
        watched = (self._failures.get(files[path], {}).get(span) for path, span in self._watched.get(scan.tree.id, ()))
        return Answer(self._pool.take(rows), unjudged=next(filter(None, watched), None))

    def gaps(self, scan: Scan) -> Iterator[tuple[str, Span | None, Failure]]:
        for version in sources_of(scan):
            failures = self._failures.get((version, scan.trial), {})
            if _WHOLE_FILE in failures:
                yield version.path, None, failures[_WHOLE_FILE]
            else:
                yield from ((version.path, span, failure) for span, failure in failures.items())


@dataclass
class ByFunction(_ByPiece):
    # None if the method keeps its own verdicts.
    threshold: float | None = None
    # Whether the method is told where a function stands.
    origin: bool = False

    def _cut(
        self, tree: VersionedTree, version: Version, trial: int, watched: set[Span]
    ) -> Iterator[tuple[Span, Sample]]:
        functions = self.outlines().functions(tree, version)
        language = self.outlines().of(tree, version).language
        for function in functions:
            span, code = Span.of(function), function.code
            place = (version.path, span.name, span.first, span.last) if self.origin else None
            key = opaque_id("scan", language, code, trial, *place or ())
            yield span, Sample(key, code, language, origin=place and Origin(*place), trial=trial)

    def _alarms(self, path: str, span: Span, verdict: Verdict) -> Iterator[Alarm]:
        def in_file(line: int | None) -> int:
            return min(span.first + max(line or 1, 1) - 1, span.last)

        score = verdict.score
        if verdict.predicted if self.threshold is None or score is None else score >= self.threshold:
            for found in verdict.findings:
                level = found.severity if found.severity in LEVELS else None
                yield Alarm(
                    path, in_file(found.line), score, next(iter(found.cwes), None), found.message, found.rule, level
                )
            if not verdict.findings:
                yield Alarm(path, in_file(next(iter(verdict.lines), None)), score)


@dataclass(frozen=True)
class _LoneFile:
    """A tree of one file, so that what an analyser says of it cannot depend on any other."""

    id: str
    path: str
    tree: VersionedTree

    def paths(self) -> Sequence[str]:
        return [self.path]

    def read(self, path: str) -> bytes:
        return self.tree.read(path)

    def export(self, folder: Path, paths: Iterable[str] | None = None) -> None:
        self.tree.export(folder, self.paths())


@dataclass
class ByFile(_ByPiece):
    """For the built-in analysers, which read the whole file whichever of its functions they are asked about."""

    # The score of each severity.
    scores: Mapping[str, float] = field(default_factory=dict)

    def _cut(
        self, tree: VersionedTree, version: Version, trial: int, watched: set[Span]
    ) -> Iterator[tuple[Span, Sample]]:
        alone, language = _LoneFile(version.blob, version.path, tree), self.outlines().of(tree, version).language
        for span in (_WHOLE_FILE, *sorted(watched)):
            origin = Origin(version.path, span.name, span.first, span.last, alone)
            yield span, Sample(opaque_id("scan", version.blob, language, trial, *span), "", language, (), origin, trial)

    def _alarms(self, path: str, span: Span, verdict: Verdict) -> Iterator[Alarm]:
        for found in verdict.findings if span is _WHOLE_FILE else ():
            score = self.scores[found.severity]
            level = LEVELS[sum(score >= least for least in _LEVEL_FROM)]
            yield Alarm(path, found.line, score, next(iter(found.cwes), None), found.message, found.rule, level)
