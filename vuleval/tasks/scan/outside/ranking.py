"""Puts a method to work on one folder, and ranks what it finds. There are no labels here."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from vuleval.core.interfaces import Detector
from vuleval.core.progress import Progress
from vuleval.core.records import Failure, FailureKind
from vuleval.core.scans import Scan
from vuleval.datasets.dependencies.snapshots import fault_of
from vuleval.datasets.functions.summarising import rare_collections, slicing_engine
from vuleval.datasets.functions.summary_cache import Version
from vuleval.languages.c.summaries import FileSummary
from vuleval.methods.binding import Method
from vuleval.store.tables import Row
from vuleval.tasks.base.journals import Journals
from vuleval.tasks.base.options import Values
from vuleval.tasks.detection.rows import usage_of
from vuleval.tasks.scan.asking import Asking, ByTree
from vuleval.tasks.scan.job import asking_for, estimate_of, sieve_of
from vuleval.tasks.scan.options import BUDGET
from vuleval.tasks.scan.outlines import Outlines, number_of, sources_of
from vuleval.tasks.scan.outside.folders import FolderTree
from vuleval.tasks.scan.pieces import ByFunction
from vuleval.tasks.scan.walking import walk

_SHOWN = ("path", "line", "function", "score", "cwe", "rule", "level", "message")


@dataclass(frozen=True)
class Worker:
    """A method as `scan` uses it. One that learns has `ready` and `threshold`, from its `run`."""

    method: Method
    # The budget and the filters.
    values: Values
    run: str | None = None
    ready: Callable[[], Detector] | None = None
    threshold: float | None = None
    notes: Sequence[str] = ()


@dataclass
class _Parser:
    faults: dict[str, str] = field(default_factory=dict)
    # Parsed ahead under a progress bar, and held only until they are asked for.
    _waiting: dict[Version, FileSummary] = field(default_factory=dict)

    def parse_all(self, scan: Scan, progress: Progress) -> None:
        sources = list(sources_of(scan))
        with progress.task("scan: parsing", len(sources)) as advance, rare_collections():
            for version in sources:
                with suppress(FileNotFoundError):
                    self._waiting[version] = self.summarise(version, scan.tree.read(version.path))
                advance(1)

    def summarise(self, version: Version, data: bytes) -> FileSummary:
        summary = self._waiting.pop(version, None) or slicing_engine().summarise(data, version.language)
        if fault := fault_of(summary):
            self.faults[version.path] = f"{fault[0]} ({fault[1]})" if fault[1] else fault[0]
        return summary


def _failure(failure: Failure, path: str | None = None, function: str | None = None, line: int | None = None) -> Row:
    return {"path": path, "line": line, "function": function, "kind": str(failure.kind), "detail": failure.detail}


def _finding(rank: int, row: Row, lines_read: int) -> Row:
    steps = zip(row["trace_paths"] or (), row["trace_lines"] or (), strict=True)
    trace = [{"path": path, "line": line} for path, line in steps]
    return {"rank": rank, **{name: row[name] for name in _SHOWN}, "lines_read": lines_read, "trace": trace}


class FolderScan:
    def __init__(self, worker: Worker, tree: FolderTree) -> None:
        self._worker, self._tree, self._scan = worker, tree, Scan(tree.id, tree)
        self._parser = _Parser()
        self._outlines = Outlines(self._parser.summarise)

    def _asking(self, folder: Path) -> Asking:
        worker, progress = self._worker, self._worker.method.setup.progress
        make = asking_for(worker.method, worker.ready, worker.threshold)
        journals = Journals(folder, "scan", secrets=worker.method.secrets)
        asking = make(worker.method.card.name, journals, progress, lambda: self._outlines)
        if not isinstance(asking, ByTree):
            self._parser.parse_all(self._scan, progress)
        return asking

    def estimate(self) -> Row:
        asking = self._asking(Path())
        if isinstance(asking, ByFunction):
            samples = asking.samples([self._scan], {})
            return estimate_of(self._worker.method, samples, len(samples))
        if isinstance(asking, ByTree):
            return estimate_of(self._worker.method, [self._scan], 1)
        return estimate_of(self._worker.method, [], self._files)

    @property
    def _files(self) -> int:
        return sum(1 for _ in sources_of(self._scan))

    def _gaps(self, asking: Asking) -> Iterator[Row]:
        """The code about which silence means nothing."""
        unread = self._tree.unreadable
        yield from (_failure(Failure("", FailureKind.UNREADABLE, why), path) for path, why in unread.items())
        for path, span, failure in asking.gaps(self._scan):
            if path not in unread:
                yield _failure(failure, path, span.name if span else None, span.first if span else None)
        # Other methods read the files themselves.
        for path, fault in self._parser.faults.items() if isinstance(asking, ByFunction) else ():
            yield _failure(Failure("", FailureKind.UNPARSABLE, fault), path)

    def result(self) -> Row:
        worker, scan, method = self._worker, self._scan, self._worker.method
        with tempfile.TemporaryDirectory(prefix="vuleval-") as folder:
            asking = self._asking(Path(folder))
            # An analyser may stumble over one function of a file, and says so only if it is asked about that one.
            sources = () if isinstance(asking, ByTree | ByFunction) else sources_of(scan)
            watched = [(it.path, span) for it in sources for span in self._outlines.of(self._tree, it).spans]
            asking.ask([scan], {self._tree.id: watched})
            answer = asking.answer(scan)
        done = walk(answer.findings, sieve_of(worker.values).kept(answer.findings, ()), number_of(self._tree.root.name))
        within = int(np.sum(done.lines_read < BUDGET.of(worker.values)))
        rows = done.findings.slice(0, within).to_pylist()
        replies = [asdict(outcome.reply) for outcome in asking.outcomes.values() if outcome.reply]
        usage = usage_of(replies) if replies else None
        others = usage["other_models"] if usage else []
        answered = [f"{'stand-in: ' * bool(method.named)}answered by {', '.join(others)}"] * bool(others)
        return {
            "path": str(self._tree.root),
            "method": method.card.name,
            "checkpoint": method.checkpoint,
            "stand_in": method.stand_in or bool(method.named and others),
            "run": worker.run,
            "threshold": worker.threshold,
            "notes": [*method.notes, *worker.notes, *answered],
            "files": self._files,
            "budget_lines": BUDGET.of(worker.values),
            "findings": [_finding(at + 1, row, int(done.lines_read[at])) for at, row in enumerate(rows)],
            "past_budget": len(done.lines_read) - within,
            "filtered_out": len(done.findings) - len(done.lines_read),
            "failed": answer.failure and _failure(answer.failure),
            "failures": sorted(self._gaps(asking), key=lambda row: (row["path"], row["line"] or 0)),
            "usage": usage,
        }
