"""Turns what a user's method says into an outcome. Whatever is not plainly a verdict is a failure."""

import json
import math
import posixpath
import reprlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vuleval.core.display import visible
from vuleval.core.interfaces import NoVerdict
from vuleval.core.records import Failure, FailureKind, Finding, Outcome, Sample, Verdict
from vuleval.languages.c.places import own_edges
from vuleval.methods.own.sarif import SCORES, Alarm, Log, read_sarif
from vuleval.system.files.labels import parse_label


def _unreadable(detail: str) -> NoVerdict:
    return NoVerdict(FailureKind.UNREADABLE, visible(detail))


def _plain(value: Any) -> Any:
    """A numpy or torch value with one element, as Python's own."""
    try:
        return value.item() if hasattr(value, "item") else value
    except (ValueError, RuntimeError):
        return value


def read_number(value: Any) -> float:
    value = _plain(value)
    if not isinstance(value, int | float) or not -math.inf < value < math.inf or abs(value) > 1e308:
        raise _unreadable(f"the score is {reprlib.repr(value)}, not a finite number")
    return float(value)


def read_decision(value: Any) -> bool:
    value = _plain(value)
    label = parse_label(str(value)) if isinstance(value, int | float | str) else None
    if label is None:
        raise _unreadable(f"the verdict is {reprlib.repr(value)}, not true or false")
    return bool(label)


def read_answer(key: str, value: Any, threshold: float) -> Verdict:
    """From a bool or a probability."""
    value = _plain(value)
    if isinstance(value, bool):
        return Verdict(key, value)
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        raise _unreadable(f"the answer is {reprlib.repr(value)}, not a bool or a probability from 0 to 1")
    return Verdict(key, value >= threshold, float(value))


@dataclass(frozen=True)
class Shown:
    """What one call of a command was given."""

    samples: Sequence[Sample]
    # The file that holds the function alone.
    file: Path | None
    tree: Path | None
    tree_paths: Collection[str]
    # Whether the command was told which function to judge.
    one_function: bool

    def locate(self, reported: str | None) -> Path | str | None:
        """`file`, a path in the tree, or None for a file that the tool was not given."""
        if reported is None:
            return None if self.tree else self.file
        path = posixpath.normpath(reported.replace("\\", "/")).lstrip("/")
        if self.tree:
            path = path.removeprefix(f"{self.tree}/".lstrip("/"))
        if path in self.tree_paths:
            return path
        if self.file and posixpath.basename(path) == self.file.name:
            return self.file
        # A tool may count from a subfolder, or from where a container has mounted the tree.
        parts = path.split("/")
        ends = ("/".join(parts[start:]) for start in range(1, len(parts)))
        within = [known for known in self.tree_paths if known.endswith(f"/{path}")]
        return within[0] if len(within) == 1 else next((end for end in ends if end in self.tree_paths), None)

    def content(self, reported: str) -> bytes | None:
        place = self.locate(reported)
        file = self.tree / place if self.tree and place else self.file if place else None
        return file.read_bytes() if file and file.is_file() else None


def read_output(stdout: bytes, shown: Shown, threshold: float) -> list[Outcome]:
    """One outcome for each sample of the call. Raises NoVerdict."""
    if not stdout.strip():
        raise NoVerdict(FailureKind.EMPTY, "it printed nothing")
    text = stdout.decode(json.detect_encoding(stdout), errors="replace")
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        document = None
    if isinstance(document, dict) and "runs" in document:
        return _from_sarif(read_sarif(document, shown.content), shown)
    if not isinstance(document, dict) or not {"vulnerable", "score"} & document.keys():
        raise _unreadable(f'stdout is neither SARIF nor JSON like {{"vulnerable": true}}: {text.strip()[:120]!r}')
    if document.get("error"):
        raise NoVerdict(FailureKind.CRASH, visible(f"it reports an error: {str(document['error'])[:200]}"))
    if not shown.one_function:
        raise _unreadable("a JSON verdict is about one function: add {file}, {name} or {start_line} to the command")
    return [_from_json(document, shown, threshold)]


def _from_json(document: Mapping[str, Any], shown: Shown, threshold: float) -> Verdict:
    (sample,) = shown.samples
    if "vulnerable" in document:
        score = None if document.get("score") is None else read_number(document["score"])
        verdict = Verdict(sample.id, read_decision(document["vulnerable"]), score)
    else:
        verdict = read_answer(sample.id, document["score"], threshold)
    if sample.choices and (named := document.get("type")) is not None:
        verdict = replace(verdict, predicted_type=str(named))
    lines = document.get("lines") or []
    if not isinstance(lines, list) or any(type(line) is not int for line in lines):
        raise _unreadable(f"lines is {reprlib.repr(lines)}, not a list of line numbers")
    above = sample.origin.start_line - 1 if sample.origin and not shown.file else 0
    length = sample.code.count("\n") + 1
    return replace(verdict, lines=tuple(line - above for line in lines if 0 < line - above <= length))


def _from_sarif(log: Log, shown: Shown) -> list[Outcome]:
    places = {path: shown.locate(path) for path in {alarm.path for alarm in log.findings}}
    found: dict[Path | str | None, list[Alarm]] = {}
    for alarm in log.findings:
        if (place := places[alarm.path]) and (alarm.line or place == shown.file):
            found.setdefault(place, []).append(alarm)
    # Paths that cannot be matched would otherwise make every function look safe.
    if log.findings and not found:
        raise _unreadable(
            f"no SARIF result is at a line of a file that it was given; one names {log.findings[0].path!r}"
        )
    failed = {place: reason for file, reason in log.failed_files.items() if (place := shown.locate(file))}
    return [_outcome(sample, shown, found, failed) for sample in shown.samples]


def _finding(alarm: Alarm, first_line: int = 1) -> Finding:
    return Finding(alarm.rule, alarm.line and alarm.line - first_line + 1, alarm.level, alarm.cwes, alarm.message)


def _outcome(sample: Sample, shown: Shown, found: Mapping[Any, list[Alarm]], failed: Mapping[Any, str]) -> Outcome:
    origin = sample.origin if shown.tree else None
    for place in (shown.file, origin and origin.path):
        if place in failed:
            return Failure(sample.id, FailureKind.UNPARSABLE, visible(f"the tool failed on it: {failed[place][:200]}"))
    findings = list(map(_finding, found.get(shown.file, ())))
    if origin:
        first, last = origin.start_line, origin.end_line
        alarms = [alarm for alarm in found.get(origin.path, ()) if alarm.line and first <= alarm.line <= last]
        # A tool that knows only lines may give column 1.
        placed = [alarm for alarm in alarms if (alarm.column or 1) > 1]
        if placed and (edges := own_edges(sample)):
            beside = {alarm for alarm in placed if not edges[0] <= (alarm.line, alarm.column) <= edges[1]}
            alarms = [alarm for alarm in alarms if alarm not in beside]
        findings += [_finding(alarm, first) for alarm in alarms]
    findings.sort(key=lambda finding: (-SCORES[finding.severity], finding.line or 0, finding.rule))
    lines = tuple(dict.fromkeys(finding.line for finding in findings if finding.line))
    score = SCORES[findings[0].severity] if findings else 0.0
    return Verdict(sample.id, bool(findings), score, lines=lines, findings=tuple(findings))
