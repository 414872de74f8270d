"""What all static analysers share: files in, batches on all cores, findings back to their functions.

Functions that share a line are first put on lines of their own. A batch that fails is halved until the file to blame
stands alone. A file fails as `cut_off` if the program prints over 256 MB for it, and a function as `rejected` if the
clone lacks its file or the program passed over it.
"""

import math
import re
import sys
import tempfile
import threading
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar

from vuleval.core.errors import SetupError
from vuleval.core.hashing import opaque_id
from vuleval.core.interfaces import Detector, NoVerdict, Setup
from vuleval.core.records import FailureKind, Finding, Outcome, Sample, SourceTree, Verdict
from vuleval.core.type_table import type_table
from vuleval.languages.c.places import own_bytes
from vuleval.methods.cards.params import require_positive
from vuleval.system import process
from vuleval.system.files.decoding import decode
from vuleval.system.process import in_threads

LACKING = "the clone lacks"
_LONE_RETURN = re.compile(r"\r(?!\n)")


@dataclass
class ScannedFile:
    """A file, and the samples that its findings go to. Without a `tree` it is just their code."""

    tree: SourceTree | None
    path: str
    samples: list[Sample] = field(default_factory=list)
    # The bytes before which `text` has put a line feed.
    _breaks: Sequence[int] = field(default=(), init=False)

    @property
    def suffix(self) -> str:
        return "cpp" if self.samples[0].language == "c++" else "c"

    def text(self) -> str:
        """No sample shares a line in it, so a finding's line tells whose it is.

        Raises FileNotFoundError if the clone lacks the file.
        """
        if not self.tree:
            return _plain(self.samples[0].code)
        data = self.tree.read(self.path)
        spans = list(filter(None, (own_bytes(sample, data) for sample in self.samples)))
        starts = {span.start for span in spans if data[span.start - 1 : span.start] not in b"\n"}
        self._breaks = sorted(starts | {span.stop for span in spans if data[span.stop : span.stop + 1] not in b"\n"})
        return _plain(decode(b"\n".join(data[start:stop] for start, stop in pairwise([0, *self._breaks, len(data)]))))

    def lines_of(self, sample: Sample) -> range:
        """In what `text` gave."""
        if self.tree and (origin := sample.origin):
            moved = bisect_right(self._breaks, origin.start_byte or 0)
            return range(origin.start_line + moved, origin.end_line + moved + 1)
        return range(1, sys.maxsize)


def _plain(text: str) -> str:
    """Only git's line ends, so that tools count lines as we do, and no NUL, which some take for the end."""
    return _LONE_RETURN.sub(" ", text).replace("\0", " ").removeprefix("\ufeff")


def read_text(tree: SourceTree, path: str) -> str:
    return _plain(decode(tree.read(path)))


def sources_of(samples: Sequence[Sample]) -> list[ScannedFile]:
    sources: dict[tuple[str, str], ScannedFile] = {}
    for sample in samples:
        tree, path = (sample.origin.tree, sample.origin.path) if sample.origin and sample.origin.tree else (None, "")
        key = (tree.id, path) if tree else ("", opaque_id(sample.language, sample.code))
        sources.setdefault(key, ScannedFile(tree, path)).samples.append(sample)
    # Versions of one file stand together, so that equal ones meet in a batch and are written once.
    return sorted(sources.values(), key=lambda source: source.path)


@dataclass(frozen=True)
class Gap:
    """Lines that the tool could not read, both ends included."""

    first: int
    last: int
    fault: NoVerdict


@dataclass
class FileReport:
    """Lines count in the file. With `unreached` set, a function was examined only if it holds a line of `reached`."""

    findings: list[Finding] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    reached: set[int] = field(default_factory=set)
    unreached: NoVerdict | None = None


FileResult = FileReport | NoVerdict


def outcome_of(
    sample_id: str, lines: range, result: FileResult, scores: Mapping[str, float], choices: Sequence[str] = ()
) -> Outcome:
    """A finding stands wherever else the tool stumbled. Silence means "safe" only for code that it read.

    Where a type is asked for, findings without one of the `choices` are as good as silence.
    """
    if isinstance(result, NoVerdict):
        return result.failure(sample_id)
    within = ((each, each.line) for each in result.findings if each.line is not None and each.line in lines)
    own: Sequence[Finding] = [replace(each, line=line - lines.start + 1) for each, line in dict.fromkeys(within)]
    spoke = type_table().type_found(own, choices) if choices else own
    faults = [gap.fault for gap in result.gaps if gap.first < lines.stop and gap.last >= lines.start]
    if result.unreached and not any(line in lines for line in result.reached):
        faults.append(result.unreached)
    if faults and not spoke:
        return faults[0].failure(sample_id)
    findings = tuple(sorted(own, key=lambda item: (-scores[item.severity], item.line or 0, item.rule, item.message)))
    suspects = tuple(dict.fromkeys(finding.line for finding in findings if finding.line is not None))
    score = scores[findings[0].severity] if findings else 0.0
    return Verdict(sample_id, bool(findings), score, lines=suspects, findings=findings)


class Analyser(Detector):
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
        require_positive(setup.params, "timeout_s", "batch_files")

    def prepare(self, source: ScannedFile) -> tuple[str, Mapping[str, str]]:
        """The text to scan, with no line moved, and the texts of the files to put beside it, by name."""
        return source.text(), {}

    def arguments(self, files: Sequence[str], folder: Path) -> Sequence[str]:
        """What follows the program's name. It starts in `folder`, and each of `files` begins with `./`."""
        raise NotImplementedError

    def read(self, finished: process.Finished, files: Sequence[str]) -> Mapping[str, FileResult] | NoVerdict:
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
        sources = sources_of(samples)
        batches = [[source] for source in sources if source.tree and self.needs_headers]
        rest = [source for source in sources if not (source.tree and self.needs_headers)]
        jobs = max(1, min(self.setup.jobs, len(rest) // self.files_worth_a_start))
        # Equal batches, as many for each core.
        count = jobs * math.ceil(len(rest) / jobs / self.setup.params["batch_files"])
        batches += [rest[len(rest) * at // count : len(rest) * (at + 1) // count] for at in range(count)]
        yield from in_threads(self._judge, batches, self.setup.jobs)

    def _judge(self, batch: Sequence[ScannedFile], stop: threading.Event) -> list[Outcome]:
        with tempfile.TemporaryDirectory(prefix="vuleval-") as name:
            files = [self._write(source, Path(name)) for source in batch]
            written = list(dict.fromkeys(filter(None, files)))
            results = self._scan(written, Path(name), stop) if written else {}
        outcomes = []
        for source, file in zip(batch, files, strict=True):
            result = results[file] if file else NoVerdict(FailureKind.REJECTED, f"{LACKING} {source.path}")
            outcomes += [
                outcome_of(item.id, source.lines_of(item), result, self.scores, item.choices) for item in source.samples
            ]
        return outcomes

    def _write(self, source: ScannedFile, folder: Path) -> str | None:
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
        if not isinstance(results, NoVerdict):
            passed_over = NoVerdict(FailureKind.REJECTED, f"{self.program} passed over the file")
            return {file: results.get(file, passed_over) for file in files}
        if len(files) == 1:
            return {files[0]: results}
        half = len(files) // 2
        return self._scan(files[:half], folder, stop) | self._scan(files[half:], folder, stop)

    def run(self, files: Sequence[str], folder: Path, **variables: str) -> Mapping[str, FileResult] | NoVerdict:
        """One process, with `variables` added to its environment."""
        timeout_s = self.setup.params["timeout_s"]
        finished = self.start(self.arguments(files, folder), folder, timeout_s, **variables)
        if finished.timed_out:
            return NoVerdict(FailureKind.TIMEOUT, f"{self.program} took more than {timeout_s:g} s")
        if finished.overflowed:
            return NoVerdict(FailureKind.CUT_OFF, f"{self.program} wrote more than {process.MAX_OUTPUT_MB} MB")
        if finished.returncode not in self.good_exits:
            return NoVerdict(FailureKind.CRASH, f"{self.program} exited {finished.returncode}: {last_words(finished)}")
        return self.read(finished, files)


def last_words(finished: process.Finished) -> str:
    lines = (finished.stderr.strip() or finished.stdout.strip()).decode(errors="replace").splitlines()
    return lines[-1][:200] if lines else "no message"
