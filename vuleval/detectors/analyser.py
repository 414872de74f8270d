"""What all static analysers share: files in, batches on all cores, findings back to their functions."""

import math
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed, wait
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from vuleval.backends import process
from vuleval.core.errors import SetupError, UsageError
from vuleval.core.interfaces import Setup
from vuleval.core.records import Failure, FailureKind, Finding, Outcome, Sample, Verdict
from vuleval.detectors.sources import Source, sources_of, write_sources


@dataclass(frozen=True)
class Fault:
    """Why a file, or a whole batch, has no findings to go by."""

    kind: FailureKind
    detail: str


# A file's findings, with lines that count in that file.
FileResult = Sequence[Finding] | Fault


class Analyser:
    """A tool's adapter says how to start it and how to read what it prints.

    Its card has the parameters `timeout_s`, for one process, and `batch_files`.
    """

    program: ClassVar[str]
    version_arguments: ClassVar[Sequence[str]] = ("--version",)
    good_exits: ClassVar[Sequence[int]] = (0,)
    # The score of each severity. A function scores as its worst finding, or 0.
    scores: ClassVar[Mapping[str, float]]
    # Whether, at repository level, files keep their real paths and have their tree's headers around them.
    needs_headers: ClassVar[bool] = False

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        for name in ("timeout_s", "batch_files"):
            if setup.params[name] <= 0:
                raise UsageError(f"--set {name}={setup.params[name]}: it must be above 0.")

    def arguments(self, files: Sequence[str], folder: Path) -> Sequence[str]:
        """What follows the program's name. It starts in `folder`, and each of `files` begins with `./`."""
        raise NotImplementedError

    def read(self, finished: process.Finished, files: Sequence[str]) -> Mapping[str, FileResult] | Fault:
        """A result for each file that the tool examined, or a fault that cannot be pinned on one file."""
        raise NotImplementedError

    def environment(self) -> Mapping[str, str]:
        return process.plain_environment()

    def fingerprint(self) -> Mapping[str, Any]:
        command = [self.program, *self.version_arguments]
        finished = process.run_program(command, timeout_s=60, environment=self.environment())
        version = finished.stdout.decode(errors="replace").strip()
        if finished.returncode != 0 or not version:
            raise SetupError(f"'{' '.join(command)}' failed ({_last_words(finished)}). Install {self.program} again.")
        return {self.program: version}

    def predict(self, samples: Sequence[Sample]) -> Iterator[Outcome]:
        stop = threading.Event()
        with ThreadPoolExecutor(max(1, self.setup.jobs)) as pool:
            futures = []
            try:
                for batch in self._batches(sources_of(samples)):
                    futures.append(pool.submit(self._judge, batch, stop))
                for future in as_completed(futures):
                    yield from future.result()
            finally:
                stop.set()
                # A thread may have been about to start a program, so ending them once is not enough.
                while running := [future for future in futures if not (future.cancel() or future.done())]:
                    process.end_all()
                    wait(running, timeout=0.1)

    def _batches(self, sources: Sequence[Source]) -> Iterator[Sequence[Source]]:
        size = min(self.setup.params["batch_files"], math.ceil(len(sources) / max(1, self.setup.jobs)))
        groups: dict[str | None, list[Source]] = defaultdict(list)
        for source in sources:
            groups[source.tree.id if source.tree and self.needs_headers else None].append(source)
        for group in groups.values():
            yield from (group[start : start + size] for start in range(0, len(group), size))

    def _judge(self, batch: Sequence[Source], stop: threading.Event) -> list[Outcome]:
        with tempfile.TemporaryDirectory(prefix="vuleval-") as name:
            written, missing = write_sources(batch, Path(name), with_headers=self.needs_headers)
            results = self._scan(list(written), Path(name), stop) if written else {}
        outcomes: list[Outcome] = [
            Failure(sample.id, FailureKind.REJECTED, f"the clone lacks {source.path}")
            for source in missing
            for sample in source.samples
        ]
        for file, sources in written.items():
            outcomes += [
                self._outcome(sample, source, results[file]) for source in sources for sample in source.samples
            ]
        return outcomes

    def _scan(self, files: Sequence[str], folder: Path, stop: threading.Event) -> dict[str, FileResult]:
        """A result for every file. A batch that fails is halved until the file to blame stands alone."""
        if stop.is_set():
            raise CancelledError
        results = self._run(files, folder)
        if not isinstance(results, Fault):
            passed_over = Fault(FailureKind.REJECTED, f"{self.program} passed over the file")
            return {file: results.get(file, passed_over) for file in files}
        if len(files) == 1:
            return {files[0]: results}
        half = len(files) // 2
        return self._scan(files[:half], folder, stop) | self._scan(files[half:], folder, stop)

    def _run(self, files: Sequence[str], folder: Path) -> Mapping[str, FileResult] | Fault:
        timeout_s = self.setup.params["timeout_s"]
        command = [self.program, *self.arguments(files, folder)]
        finished = process.run_program(command, timeout_s=timeout_s, cwd=folder, environment=self.environment())
        if finished.timed_out:
            return Fault(FailureKind.TIMEOUT, f"{self.program} took more than {timeout_s:g} s")
        if finished.returncode not in self.good_exits:
            return Fault(FailureKind.CRASH, f"{self.program} exited {finished.returncode}: {_last_words(finished)}")
        return self.read(finished, files)

    def _outcome(self, sample: Sample, source: Source, result: FileResult) -> Outcome:
        if isinstance(result, Fault):
            return Failure(sample.id, result.kind, result.detail)
        if source.tree and sample.origin:
            first, last = sample.origin.start_line, sample.origin.end_line
            result = [
                replace(finding, line=finding.line - first + 1)
                for finding in result
                if finding.line is not None and first <= finding.line <= last
            ]
        findings = tuple(sorted(result, key=lambda item: (-self.scores[item.severity], item.line or 0, item.rule)))
        lines = tuple(dict.fromkeys(finding.line for finding in findings if finding.line is not None))
        score = self.scores[findings[0].severity] if findings else 0.0
        return Verdict(sample.id, bool(findings), score, lines=lines, findings=findings)


def _last_words(finished: process.Finished) -> str:
    lines = (finished.stderr.strip() or finished.stdout.strip()).decode(errors="replace").splitlines()
    return lines[-1][:200] if lines else "no message"
