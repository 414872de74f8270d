"""Turns what a user's method says into an outcome. Whatever is not plainly a verdict is a failure.

Section numbers are those of the OASIS standard for SARIF 2.1.
"""

import json
import math
import posixpath
import re
import reprlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from vuleval.core.display import visible
from vuleval.core.interfaces import NoVerdict
from vuleval.core.records import Failure, FailureKind, Finding, Outcome, Sample, Verdict
from vuleval.system.files.delimited import parse_label

SCORES = {"note": 1 / 3, "warning": 2 / 3, "error": 1.0}
_KINDS = ("fail", "pass", "open", "review", "informational", "notApplicable")
_NOTICES = ("toolExecutionNotifications", "toolConfigurationNotifications")
_CWE = re.compile(r"(?i)\bcwe-0*(\d+)")
_DEEPEST_BASE = 20

Json = Mapping[str, Any]


@dataclass(frozen=True)
class Log:
    # Each with its file, or None. Lines count in that file.
    findings: Sequence[tuple[str | None, Finding]]
    # Why the tool could not analyse a file.
    failed_files: Mapping[str, str]


def read_sarif(document: Json) -> Log:
    """Raises NoVerdict unless the log shows that the tool really looked."""
    findings: list[tuple[str | None, Finding]] = []
    failed_files: dict[str, str] = {}
    try:
        if not str(document.get("version", "2.1")).startswith("2.1"):
            raise ValueError(f"version {document['version']} is not 2.1")
        if not document["runs"]:
            raise NoVerdict(FailureKind.CRASH, "the SARIF log has no run")
        for run in document["runs"]:
            failed_files |= _failed_files(run)
            # Only an empty list says that nothing was found (3.14.23).
            if run.get("results") is None:
                raise NoVerdict(FailureKind.CRASH, "the SARIF log has no list of results")
            if not isinstance(run["results"], list):
                raise ValueError("results is not a list")
            for result in filter(_is_alarm, run["results"]):
                rule, (file, line) = _rule(run, result), _place(run, result)
                name = str(result.get("ruleId") or rule.get("id") or "")
                message = _text(result).encode(errors="replace").decode()
                findings.append((file, Finding(name, line, _level(run, result, rule), _cwes(result, rule), message)))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise NoVerdict(FailureKind.UNREADABLE, f"the SARIF log is malformed: {error!r}") from None
    return Log(findings, failed_files)


def _failed_files(run: Json) -> dict[str, str]:
    """An error fails the run (3.20.21). One that names a file fails that file alone, which is how tools use it."""
    failed: dict[str, str] = {}
    for invocation in run.get("invocations") or ():
        notices = [notice for name in _NOTICES for notice in invocation.get(name) or ()]
        errors = [(_place(run, notice)[0], _text(notice)) for notice in notices if notice.get("level") == "error"]
        if invocation.get("executionSuccessful", True) is not True or any(file is None for file, _ in errors):
            reason = f": {errors[0][1][:200]}" if errors else ""
            raise NoVerdict(FailureKind.CRASH, f"the SARIF log says that the tool failed{reason}")
        failed |= {file: text for file, text in errors if file}
    return failed


def _is_alarm(result: Json) -> bool:
    kind = result.get("kind") or ("informational" if result.get("level") == "none" else "fail")
    if kind not in _KINDS:
        raise ValueError(f"unknown kind {kind}")
    states = {suppression.get("status") or "accepted" for suppression in result.get("suppressions") or ()}
    return kind == "fail" and result.get("baselineState") != "absent" and states != {"accepted"}


def _text(item: Json) -> str:
    return str((item.get("message") or {}).get("text") or "")


def _at(items: Sequence[Json] | None, index: int | None) -> Json:
    # An index of -1 means that there is none.
    return items[index] if items and index is not None and 0 <= index < len(items) else {}


def _rule(run: Json, result: Json) -> Json:
    tool, reference = run.get("tool") or {}, result.get("rule") or {}
    driver, extensions = tool.get("driver") or {}, tool.get("extensions") or []
    component = _at(extensions, (reference.get("toolComponent") or {}).get("index")) or driver
    name = result.get("ruleId") or reference.get("id")
    indexed = _at(component.get("rules"), result.get("ruleIndex", reference.get("index")))
    if indexed and (not name or f"{name}/".startswith(f"{indexed.get('id')}/")):
        return indexed
    rules = (rule for each in (component, *extensions) for rule in each.get("rules") or ())
    return next((rule for rule in rules if rule.get("id") == name), {"id": name})


def _level(run: Json, result: Json, rule: Json) -> str:
    """The result's own, or else its invocation's for the rule, or else the rule's (3.27.10)."""
    invocations = run.get("invocations") or ()
    invocation = _at(invocations, (result.get("provenance") or {}).get("invocationIndex", len(invocations) - 1))
    overrides = [
        override["configuration"]
        for override in invocation.get("ruleConfigurationOverrides") or ()
        if (override["descriptor"].get("id") or _rule(run, {"rule": override["descriptor"]})["id"]) == rule.get("id")
    ]
    levels = (each.get("level") for each in (result, *overrides, rule.get("defaultConfiguration") or {}))
    level = next(filter(None, levels), "warning")
    if level not in ("none", *SCORES):
        raise ValueError(f"unknown level {level}")
    return "note" if level == "none" else level


def _cwes(result: Json, rule: Json) -> tuple[str, ...]:
    names = [tag for each in (result, rule) for tag in (each.get("properties") or {}).get("tags") or ()]
    for taxon in [*(result.get("taxa") or ()), *(link["target"] for link in rule.get("relationships") or ())]:
        name = str(taxon.get("id"))
        names.append(f"CWE-{name}" if (taxon.get("toolComponent") or {}).get("name") == "CWE" else name)
    return tuple(dict.fromkeys(f"CWE-{number}" for name in names for number in _CWE.findall(name)))


def _path(run: Json, location: Json) -> str | None:
    if "uri" not in location:
        location = _at(run.get("artifacts"), location.get("index")).get("location") or {}
    uri = location.get("uri")
    if not uri:
        return None
    for _ in range(_DEEPEST_BASE):
        location = (run.get("originalUriBaseIds") or {}).get(location.get("uriBaseId")) or {}
        if uri.startswith(("/", "file:")) or not location.get("uri"):
            break
        uri = f"{location['uri'].removesuffix('/')}/{uri}"
    return unquote(urlsplit(uri, allow_fragments=False).path if uri.startswith("file:") else uri)


def _place(run: Json, item: Json) -> tuple[str | None, int | None]:
    physical = _at(item.get("locations"), 0).get("physicalLocation") or {}
    line = (physical.get("region") or {}).get("startLine")
    return _path(run, physical.get("artifactLocation") or {}), int(line or 0) or None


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
        return _from_sarif(read_sarif(document), shown)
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
    places = {file: shown.locate(file) for file in {file for file, _ in log.findings}}
    found: dict[Path | str | None, list[Finding]] = {}
    for file, finding in log.findings:
        if places[file] and (finding.line or places[file] == shown.file):
            found.setdefault(places[file], []).append(finding)
    # Paths that cannot be matched would otherwise make every function look safe.
    if log.findings and not found:
        raise _unreadable(f"no SARIF result is at a line of a file that it was given; one names {log.findings[0][0]!r}")
    failed = {place: reason for file, reason in log.failed_files.items() if (place := shown.locate(file))}
    return [_outcome(sample, shown, found, failed) for sample in shown.samples]


def _outcome(sample: Sample, shown: Shown, found: Mapping[Any, list[Finding]], failed: Mapping[Any, str]) -> Outcome:
    origin = sample.origin if shown.tree else None
    for place in (shown.file, origin and origin.path):
        if place in failed:
            return Failure(sample.id, FailureKind.UNPARSABLE, visible(f"the tool failed on it: {failed[place][:200]}"))
    findings = list(found.get(shown.file, ()))
    if origin:
        findings += [
            replace(finding, line=finding.line - origin.start_line + 1)
            for finding in found.get(origin.path, ())
            if finding.line and origin.start_line <= finding.line <= origin.end_line
        ]
    findings.sort(key=lambda finding: (-SCORES[finding.severity], finding.line or 0, finding.rule))
    lines = tuple(dict.fromkeys(finding.line for finding in findings if finding.line))
    score = SCORES[findings[0].severity] if findings else 0.0
    return Verdict(sample.id, bool(findings), score, lines=lines, findings=tuple(findings))
