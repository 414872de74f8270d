"""Asks a method that judges files or functions alone about each one once, however many trees hold it."""

from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from vuleval.core.hashing import opaque_id
from vuleval.core.interfaces import Detector
from vuleval.core.records import Failure, FailureKind, Origin, Outcome, Sample, Verdict
from vuleval.core.scans import LEVELS, Alarm, Scan, VersionedTree
from vuleval.datasets.functions.summarising import rare_collections
from vuleval.datasets.functions.summary_cache import Version
from vuleval.methods.analysers.adapter import LACKING
from vuleval.tasks.base.journals import ERROR_BUDGET, predict_all
from vuleval.tasks.scan.asking import Answer, Asking, Share, Watched
from vuleval.tasks.scan.outlines import Span, sources_of
from vuleval.tasks.scan.walking import alarms_table, placed

# An analyser's finding is a warning, or an error, from these scores on.
_LEVEL_FROM = (0.4, 0.75)
_WHOLE_FILE = Span(1, 2**31 - 2, "", 0)


@dataclass
class ByPiece(Asking):
    """The findings of all the trees' files stand in one table, of which a tree's are some stretches."""

    # It is called only if something is left to ask, as it may have to train first.
    detector: Callable[[], Detector]

    def __post_init__(self) -> None:
        # For each file and trial, its pieces and the ids of their samples.
        self._pieces: dict[tuple[Version, int], list[tuple[Span, str]]] = {}
        self._rows: dict[tuple[Version, int], range] = {}
        self._failures: dict[tuple[Version, int], dict[Span, Failure]] = defaultdict(dict)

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
        self.outlines().prepare({version for version, _ in holders})
        with self.progress.task(f"{self.name}: reading", len(holders)) as advance, rare_collections():
            for (version, trial), tree in holders.items():
                pieces = list(self._cut(tree, version, trial, marked.get(version[:2], set())))
                self._pieces[version, trial] = [(span, found.setdefault(it.id, it).id) for span, it in pieces]
                advance(1)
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
        self._pool = placed(alarms_table(alarms), spans, judged=isinstance(self, ByFunction))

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
            if _WHOLE_FILE not in failures:
                yield from ((version.path, span, failure) for span, failure in failures.items())
            elif not self._is_idle(version, scan.trial):
                yield version.path, None, failures[_WHOLE_FILE]

    def _is_idle(self, version: Version, trial: int) -> bool:
        """An analyser turns down a header that defines no function, and then nothing is missed."""
        failure = self._failures.get((version, trial), {}).get(_WHOLE_FILE)
        is_rejected = failure is not None and failure.kind == FailureKind.REJECTED
        return is_rejected and not self.outlines().of(self._holders[version, trial], version).spans

    def answered(self) -> Counter[bool]:
        """How many of the distinct files, or else functions, got a verdict, and how many got none."""
        files = (pieces for file, pieces in self._pieces.items() if not self._is_idle(*file))
        keys = {key for pieces in files for span, key in pieces if span is _WHOLE_FILE or isinstance(self, ByFunction)}
        return Counter(isinstance(self.outcomes[key], Verdict) for key in keys)


@dataclass
class ByFunction(ByPiece):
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
class ByFile(ByPiece):
    """For the built-in analysers, which read the whole file whichever of its functions they are asked about."""

    # The score of each severity.
    scores: Mapping[str, float] = field(default_factory=dict)

    def _stored(self, ids: Iterable[str]) -> dict[str, Outcome]:
        """A file that the program cannot parse stays so. One that the clone lacked may have come."""
        found = self.journals.outcomes(set(ids)).items()
        return {key: it for key, it in found if not (isinstance(it, Failure) and it.detail.startswith(LACKING))}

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
