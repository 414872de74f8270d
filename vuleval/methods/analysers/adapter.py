"""What all static analysers share: files in, batches on all cores, findings back to their functions."""

import math
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any, ClassVar

from vuleval.core.errors import SetupError, UsageError
from vuleval.core.hashing import opaque_id
from vuleval.core.interfaces import Setup
from vuleval.core.records import FailureKind, Outcome, Sample
from vuleval.methods.analysers.reports import Fault, FileResult, outcome_of
from vuleval.methods.analysers.sources import Source, sources_of
from vuleval.system import process
from vuleval.system.threads import in_threads


class Analyser:
    """A tool's adapter says how to start it and how to read what it prints.

    Its card has the parameters `timeout_s`, for one process, and `batch_files`.
    """

    program: ClassVar[str]
    good_exits: ClassVar[Sequence[int]] = (0,)
    # The score of each severity. A function scores as its worst finding, or 0.
    scores: ClassVar[Mapping[str, float]]
    # Whether, at repository level, a file comes with its headers, and so gets a folder and a process of its own.
    needs_headers: ClassVar[bool] = False
    # Fewer files than this are scanned sooner than one more process starts.
    files_worth_a_start: ClassVar[int] = 1

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        for name in ("timeout_s", "batch_files"):
            if setup.params[name] <= 0:
                raise UsageError(f"--set {name}={setup.params[name]}: it must be above 0.")

    def prepare(self, source: Source) -> tuple[str, Mapping[str, str]]:
        """The text to scan, with no line moved, and the texts of the files to put beside it, by name."""
        return source.text(), {}

    def arguments(self, files: Sequence[str], folder: Path) -> Sequence[str]:
        """What follows the program's name. It starts in `folder`, and each of `files` begins with `./`."""
        raise NotImplementedError

    def read(self, finished: process.Finished, files: Sequence[str]) -> Mapping[str, FileResult] | Fault:
        """A result for each file that the tool examined, or a fault that cannot be pinned on one file."""
        raise NotImplementedError

    def environment(self, folder: Path) -> Mapping[str, str]:
        """`folder` is where the program starts. It is removed afterwards."""
        return process.plain_environment()

    def start(self, arguments: Sequence[str], folder: Path, timeout_s: float, **variables: str) -> process.Finished:
        environment = {**self.environment(folder), **variables}
        return process.run_program([self.program, *arguments], timeout_s=timeout_s, cwd=folder, environment=environment)

    def ask(self, *arguments: str) -> process.Finished:
        """Starts the program on no source."""
        with tempfile.TemporaryDirectory(prefix="vuleval-") as name:
            return self.start(arguments, Path(name), 60)

    def version(self) -> str:
        finished = self.ask("--version")
        version = finished.stdout.decode(errors="replace").strip()
        if finished.returncode != 0 or not version:
            raise SetupError(f"'{self.program} --version' failed ({last_words(finished)}). Install it again.")
        return version

    def fingerprint(self) -> Mapping[str, Any]:
        return {self.program: self.version()}

    def predict(self, samples: Sequence[Sample]) -> Iterator[Outcome]:
        yield from in_threads(self._judge, self._batches(sources_of(samples)), self.setup.jobs)

    def _batches(self, sources: Sequence[Source]) -> Iterator[Sequence[Source]]:
        yield from ([source] for source in sources if source.tree and self.needs_headers)
        rest = [source for source in sources if not (source.tree and self.needs_headers)]
        jobs = max(1, min(self.setup.jobs, len(rest) // self.files_worth_a_start))
        # Equal batches, as many for each core.
        count = jobs * math.ceil(len(rest) / jobs / self.setup.params["batch_files"])
        yield from (rest[len(rest) * at // count : len(rest) * (at + 1) // count] for at in range(count))

    def _judge(self, batch: Sequence[Source], stop: threading.Event) -> list[Outcome]:
        with tempfile.TemporaryDirectory(prefix="vuleval-") as name:
            files = [self._write(source, Path(name)) for source in batch]
            written = list(dict.fromkeys(filter(None, files)))
            results = self._scan(written, Path(name), stop) if written else {}
        outcomes = []
        for source, file in zip(batch, files, strict=True):
            result = results[file] if file else Fault(FailureKind.REJECTED, f"the clone lacks {source.path}")
            outcomes += [
                outcome_of(item.id, source.lines_of(item), result, self.scores, item.choices) for item in source.samples
            ]
        return outcomes

    def _write(self, source: Source, folder: Path) -> str | None:
        """A file is named after its text, so no tool can pass it over for its path, and copies are scanned once."""
        try:
            text, beside = self.prepare(source)
        except FileNotFoundError:
            return None
        file = f"./{opaque_id(text)}.{source.suffix}"
        for name, content in {**beside, file: text}.items():
            # Some tools insist on valid UTF-8.
            (folder / name).write_bytes(content.encode(errors="replace"))
        return file

    def _scan(self, files: Sequence[str], folder: Path, stop: threading.Event) -> dict[str, FileResult]:
        """A result for every file. A batch that fails is halved until the file to blame stands alone."""
        if stop.is_set():
            raise CancelledError
        results = self.run(files, folder)
        if not isinstance(results, Fault):
            passed_over = Fault(FailureKind.REJECTED, f"{self.program} passed over the file")
            return {file: results.get(file, passed_over) for file in files}
        if len(files) == 1:
            return {files[0]: results}
        half = len(files) // 2
        return self._scan(files[:half], folder, stop) | self._scan(files[half:], folder, stop)

    def run(self, files: Sequence[str], folder: Path, **variables: str) -> Mapping[str, FileResult] | Fault:
        """One process, with `variables` added to its environment."""
        timeout_s = self.setup.params["timeout_s"]
        finished = self.start(self.arguments(files, folder), folder, timeout_s, **variables)
        if finished.timed_out:
            return Fault(FailureKind.TIMEOUT, f"{self.program} took more than {timeout_s:g} s")
        if finished.returncode not in self.good_exits:
            return Fault(FailureKind.CRASH, f"{self.program} exited {finished.returncode}: {last_words(finished)}")
        return self.read(finished, files)


def last_words(finished: process.Finished) -> str:
    lines = (finished.stderr.strip() or finished.stdout.strip()).decode(errors="replace").splitlines()
    return lines[-1][:200] if lines else "no message"
