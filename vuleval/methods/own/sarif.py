"""Reads the findings of a SARIF 2.1 log. Section numbers are those of the OASIS standard."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

from vuleval.core.interfaces import NoVerdict
from vuleval.core.records import FailureKind, Finding

SCORES = {"note": 1 / 3, "warning": 2 / 3, "error": 1.0}
_KINDS = ("fail", "pass", "open", "review", "informational", "notApplicable")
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
            findings += [_finding(run, result) for result in run["results"] if _is_alarm(result)]
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise NoVerdict(FailureKind.UNREADABLE, f"the SARIF log is malformed: {error!r}") from None
    return Log(findings, failed_files)


def _errors(invocation: Json) -> Iterator[Json]:
    for name in ("toolExecutionNotifications", "toolConfigurationNotifications"):
        yield from (notice for notice in invocation.get(name) or () if notice.get("level") == "error")


def _failed_files(run: Json) -> dict[str, str]:
    """An error fails the run (3.20.21). One that names a file fails that file alone, which is how tools use it."""
    failed: dict[str, str] = {}
    for invocation in run.get("invocations") or ():
        errors = [(_place(run, notice)[0], _text(notice)) for notice in _errors(invocation)]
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


def _finding(run: Json, result: Json) -> tuple[str | None, Finding]:
    rule, (file, line) = _rule(run, result), _place(run, result)
    name = str(result.get("ruleId") or rule.get("id") or "")
    message = _text(result).encode(errors="replace").decode()
    return file, Finding(name, line, _level(run, result, rule), _cwes(result, rule), message)
