"""Reads the log of an analyser. Section numbers are those of the OASIS standard for SARIF 2.1.0.

A result goes to the function that holds the start of its first location. Where functions share a line its column
decides; with none, or column 1, it goes to them all. Its CWEs come from its taxa, its rule's taxa and tags. It does
not count if its `kind` is not `fail`, its `baselineState` is `absent`, or it is suppressed. If there are results and
none can be placed in the given files, that is a failure. In a scan, `rank` or else `security-severity` comes before
the level as the score.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

from vuleval.core.display import visible
from vuleval.core.interfaces import NoVerdict
from vuleval.core.records import FailureKind

SCORES = {"note": 1 / 3, "warning": 2 / 3, "error": 1.0}
_KINDS = ("fail", "pass", "open", "review", "informational", "notApplicable")
_NOTICES = ("toolExecutionNotifications", "toolConfigurationNotifications")
_OVERRIDES = {"rules": "ruleConfigurationOverrides", "notifications": "notificationConfigurationOverrides"}
# The links by which a rule's results fall into a taxon (3.27.8). Flawfinder says so with `relevant`, the default.
_FALLS_INTO = frozenset({"superset", "equal", "relevant"})
_CWE = re.compile(r"(?i)\bcwe[-_ :]?0*(\d{1,9})")
_ABSOLUTE = re.compile(r"[/\\]|[A-Za-z][A-Za-z0-9+.-]*:[/\\]")
_DEEPEST_BASE = 20

Json = Mapping[str, Any]
# The content of a file that the log names, or None if the tool was not given it.
Source = Callable[[str], bytes | None]


@dataclass(frozen=True, slots=True)
class Step:
    path: str | None
    line: int | None
    message: str


@dataclass(frozen=True, slots=True)
class Alarm:
    """One result that counts. `path` is as the tool saw it, and so may be absolute. `line` counts in that file."""

    path: str | None
    line: int | None
    rule: str
    # One of `SCORES`.
    level: str
    cwes: tuple[str, ...]
    message: str
    # The tool's own priority, from 0 to 100.
    rank: float | None
    # The steps of its first code flow.
    trace: tuple[Step, ...]
    # In characters, from 1.
    column: int | None = None
    # GitHub's `security-severity`, from 0 to 10.
    severity: float | None = None

    @property
    def score(self) -> float:
        """From 0 to 1: by its rank, or else by its severity, or else by its level."""
        if self.rank is not None:
            return self.rank / 100
        return SCORES[self.level] if self.severity is None else self.severity / 10


@dataclass(frozen=True)
class Log:
    findings: Sequence[Alarm]
    # Why the tool could not analyse a file.
    failed_files: Mapping[str, str]


def read_sarif(document: Json, source: Source = lambda _: None) -> Log:
    """Raises NoVerdict unless the log shows that the tool really looked. `source` turns offsets into lines."""
    failed_files: dict[str, str] = {}
    return Log(list(each_alarm(document, source, failed_files)), failed_files)


def each_alarm(document: Json, source: Source, failed_files: dict[str, str]) -> Iterator[Alarm]:
    """As `read_sarif`, for a log whose results may be a stream. It fills in `failed_files`."""
    try:
        if not str(document.get("version", "2.1")).startswith("2.1"):
            raise ValueError(f"version {document['version']} is not 2.1")
        if not document["runs"]:
            raise NoVerdict(FailureKind.CRASH, "the SARIF log has no run")
        for run in (_Run(run, source) for run in document["runs"]):
            failed_files |= run.failed_files()
            yield from map(run.alarm, filter(_counts, run.results()))
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
        raise NoVerdict(FailureKind.UNREADABLE, f"the SARIF log is malformed: {error!r}") from None


def _counts(result: Json) -> bool:
    kind = result.get("kind") or ("informational" if result.get("level") == "none" else "fail")
    if kind not in _KINDS:
        raise ValueError(f"unknown kind {kind}")
    states = {suppression.get("status") or "accepted" for suppression in result.get("suppressions") or ()}
    return kind == "fail" and result.get("baselineState") != "absent" and states != {"accepted"}


def _column(result: Json, line: int | None) -> int | None:
    regions = ((each.get("physicalLocation") or {}).get("region") or {} for each in result.get("locations") or ())
    return next((int(each.get("startColumn") or 0) or None for each in regions if each.get("startLine") == line), None)


def _at(items: Sequence[Json] | None, index: int | None) -> Json:
    # An index of -1 means that there is none.
    return items[index] if items and index is not None and 0 <= index < len(items) else {}


def _storable(text: object) -> str:
    """JSON can spell half of a surrogate pair, which no UTF-8 file can hold."""
    return str(text).encode(errors="replace").decode()


def _with(items: Sequence[Json], field: str, value: object) -> Json:
    """Tools spell a GUID, or the name of a taxonomy, in either case."""
    wanted = str(value).lower()
    return next((item for item in items if str(item.get(field)).lower() == wanted), {}) if value else {}


def _descriptor(items: Sequence[Json], reference: Json) -> Json:
    """The rule, taxon or notification (3.52.3). An id may add one component to its descriptor's."""
    name, indexed = str(reference.get("id") or ""), _at(items, reference.get("index"))
    if indexed and (not name or f"{name}/".startswith(f"{indexed.get('id')}/")):
        return indexed
    named = (item for wanted in (name, name.rpartition("/")[0]) for item in items if item.get("id") == wanted)
    return _with(items, "guid", reference.get("guid")) or next(named, {})


def _text(message: Json | None, *tables: Json | None) -> str:
    """`tables` hold the strings that a message may name by id (3.11.7)."""
    message = message or {}
    strings = (table.get(message.get("id") or "") or {} for table in tables if table)
    text = next(filter(None, (each.get("text") for each in (message, *strings))), message.get("markdown") or "")
    # Many tools quote code without doubling its braces, so only a template is filled in.
    if (arguments := message.get("arguments") or ()) or not message.get("text"):
        filled = {f"{{{at}}}": str(argument) for at, argument in enumerate(arguments)} | {"{{": "{", "}}": "}"}
        text = re.sub(r"\{\{|\}\}|\{\d+\}", lambda found: filled.get(found[0], found[0]), text)
    return _storable(text)


def _severity(*items: Json) -> float | None:
    """CodeQL gives a number in quotes. Semgrep may give a word, which its level says too."""
    for item in items:
        if re.fullmatch(r"\d+(\.\d+)?", stated := str((item.get("properties") or {}).get("security-severity"))):
            return min(float(stated), 10.0)
    return None


class _Run:
    def __init__(self, run: Json, source: Source) -> None:
        self._run, self._source = run, source
        tool = run.get("tool") or {}
        self._driver, self._extensions = tool.get("driver") or {}, tool.get("extensions") or []
        self._invocations = run.get("invocations") or []
        # Flawfinder ranks from 0 to 1, where the standard has 0 to 100 (3.27.25).
        self._rank_scale = 100 if str(self._driver.get("name")).lower() == "flawfinder" else 1
        self._found: dict[str, tuple[Json, Json]] = {}

    def results(self) -> Iterable[Json]:
        if (self._run.get("externalPropertyFileReferences") or {}).get("results"):
            raise NoVerdict(FailureKind.UNREADABLE, "the SARIF log keeps results in other files; write them in one")
        # Only an empty list says that nothing was found (3.14.23).
        if (results := self._run.get("results")) is None:
            raise NoVerdict(FailureKind.CRASH, "the SARIF log has no list of results")
        if not isinstance(results, list | Iterator):
            raise ValueError("results is not a list")
        return results

    def failed_files(self) -> dict[str, str]:
        """An error fails the run (3.20.21). One that names files fails those alone, which is how tools use it."""
        failed: dict[str, str] = {}
        for invocation in self._invocations:
            errors = list(self._errors(invocation))
            if invocation.get("executionSuccessful", True) is not True or any(file is None for file, _ in errors):
                reason = f": {errors[0][1][:200]}" if errors else ""
                raise NoVerdict(FailureKind.CRASH, visible(f"the SARIF log says that the tool failed{reason}"))
            failed |= {file: text for file, text in errors if file}
        return failed

    def _errors(self, invocation: Json) -> Iterator[tuple[str | None, str]]:
        for notice in (notice for name in _NOTICES for notice in invocation.get(name) or ()):
            component, descriptor = self._look_up("notifications", notice.get("descriptor") or {})
            settings = self._settings("notifications", notice, descriptor, invocation)
            if next(filter(None, (each.get("level") for each in settings)), None) == "error":
                tables = descriptor.get("messageStrings"), component.get("globalMessageStrings")
                text = _text(notice.get("message"), *tables)
                yield from ((path, text) for path, _ in self._places(notice) or [(None, None)])

    def _look_up(self, kind: str, reference: Json) -> tuple[Json, Json]:
        """The component and the descriptor that a reference names (3.54.2). Either may be only what it says of them."""
        key = json.dumps([kind, reference])
        if key not in self._found:
            named = reference.get("toolComponent") or {}
            others = (self._run.get("taxonomies") or []) if kind == "taxa" else self._extensions
            every = [self._driver, *others]
            component = _at(others, named.get("index")) or _with(every, "guid", named.get("guid"))
            component = component or _with(every, "name", named.get("name")) or named or self._driver
            own = _descriptor(component.get(kind) or (), reference)
            # An index means nothing in another component.
            loose = {**reference, "index": None}
            elsewhere = (
                (each, _descriptor(each.get(kind) or (), loose)) for each in every if not (named and kind == "taxa")
            )
            unknown = component, {"id": reference.get("id")}
            self._found[key] = (component, own) if own else next((pair for pair in elsewhere if pair[1]), unknown)
        return self._found[key]

    def _settings(self, kind: str, item: Json, descriptor: Json, invocation: Json) -> list[Json]:
        """What may give a level or a rank: the item, or else its invocation, or else its descriptor (3.27.10)."""
        overrides = (
            override["configuration"]
            for override in invocation.get(_OVERRIDES[kind]) or ()
            if self._look_up(kind, override["descriptor"])[1] == descriptor
        )
        return [item, *overrides, descriptor.get("defaultConfiguration") or {}]

    def alarm(self, result: Json) -> Alarm:
        reference = {"id": result.get("ruleId"), "index": result.get("ruleIndex"), **(result.get("rule") or {})}
        component, rule = self._look_up("rules", reference)
        index = (result.get("provenance") or {}).get("invocationIndex", 0 if len(self._invocations) == 1 else None)
        settings = self._settings("rules", result, rule, _at(self._invocations, index))
        level = next(filter(None, (each.get("level") for each in settings)), "warning")
        if level not in ("none", *SCORES):
            raise ValueError(f"unknown level {level}")
        # A rank of -1 means that there is none.
        ranks = (float(each["rank"]) * self._rank_scale for each in settings if each.get("rank") is not None)
        path, line = next(iter(self._places(result)), (self._path(result.get("analysisTarget") or {}), None))
        return Alarm(
            path,
            line,
            _storable(reference["id"] or rule.get("id") or ""),
            "note" if level == "none" else level,
            self._cwes(result, rule),
            _text(result.get("message"), rule.get("messageStrings"), component.get("globalMessageStrings")),
            next((min(rank, 100.0) for rank in ranks if rank >= 0), None),
            tuple(self._trace(result, component)),
            _column(result, line),
            _severity(result, rule),
        )

    def _cwes(self, result: Json, rule: Json) -> tuple[str, ...]:
        links = (link for link in rule.get("relationships") or () if _FALLS_INTO & {*link.get("kinds", ["relevant"])})
        names = []
        for reference in [*(result.get("taxa") or ()), *(link["target"] for link in links)]:
            taxonomy, taxon = self._look_up("taxa", reference)
            is_cwe = re.search(r"(?i)\bcwe(?![a-z])|common weakness", str(taxonomy.get("name")))
            names.append(f"CWE-{taxon.get('id')}" if is_cwe else str(taxon.get("id")))
        # Outside the standard, CodeQL and Semgrep use tags, and Snyk a property.
        for bag in (each.get("properties") or {} for each in (result, rule)):
            stated = bag.get("cwe") or bag.get("CWE") or []
            names += [f"CWE-{name}" for name in (stated if isinstance(stated, list) else [stated])]
            names.append(str(bag.get("tags")))
        numbers = (number for name in names for number in _CWE.findall(name) if int(number))
        return tuple(dict.fromkeys(f"CWE-{number}" for number in numbers))

    def _trace(self, result: Json, component: Json) -> Iterator[Step]:
        for thread in _at(result.get("codeFlows"), 0).get("threadFlows") or ():
            for step in thread.get("locations") or ():
                # A run may keep each step once, and refer to it by index (3.38.2).
                shared = _at(self._run.get("threadFlowLocations"), step.get("index"))
                if location := step.get("location") or shared.get("location"):
                    text = _text(location.get("message"), component.get("globalMessageStrings"))
                    yield Step(*self._place(location), text)

    def _places(self, item: Json) -> list[tuple[str | None, int | None]]:
        """Without the locations that name only a function or an address."""
        return [place for place in map(self._place, item.get("locations") or ()) if any(place)]

    def _place(self, location: Json) -> tuple[str | None, int | None]:
        physical = location.get("physicalLocation") or {}
        path, region = self._path(physical.get("artifactLocation") or {}), physical.get("region") or {}
        if (line := int(region.get("startLine") or 0)) > 0:
            return path, line
        characters, offset = region.get("charOffset", -1), region.get("byteOffset", -1)
        if path and max(characters, offset) >= 0 and (content := self._source(path)) is not None:
            if characters >= 0:
                return path, content.decode("utf-8-sig", "replace").count("\n", 0, characters) + 1
            return path, content.count(b"\n", 0, offset) + 1
        return path, None

    def _path(self, location: Json) -> str | None:
        if not location.get("uri"):
            location = _at(self._run.get("artifacts"), location.get("index")).get("location") or {}
        if not (uri := location.get("uri")):
            return None
        for _ in range(_DEEPEST_BASE):
            location = (self._run.get("originalUriBaseIds") or {}).get(location.get("uriBaseId")) or {}
            if _ABSOLUTE.match(uri) or not location.get("uri"):
                break
            uri = f"{location['uri'].removesuffix('/')}/{uri}"
        is_url = uri.lower().startswith("file:")
        return _storable(unquote(urlsplit(uri, allow_fragments=False).path if is_url else uri))
