"""Turns a file, folder or archive of OSV, CVE JSON 5 or NVD records into claims."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from vuleval.core.errors import VulevalError
from vuleval.core.records import Skipped
from vuleval.datasets.claims import Claim, Description, SourceClaims
from vuleval.languages.c.mentions import names_in
from vuleval.system.files.archives import Member, open_members
from vuleval.system.files.text_files import as_text, bare_json
from vuleval.system.git.remotes import is_remote, normalise_repo, split_commit_url

WITHDRAWN = "advisory withdrawn"
NO_COMMIT = "advisory names no fix commit"
NOT_ADVISORY = "not an advisory"
NOT_JSON = "not valid JSON"

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_ENVELOPES = ("vulns", "results", "vulnerabilities", "CVE_Items", "cve_items", "cve", "result")
_SPACE = re.compile(r"\s*")
_INTRODUCED = re.compile(
    r"(?i)\b(?:introduced|regressed|regression)\s+(?:\w+\s+){0,2}?(?:in|by|with|since)\s+(?:commit\s+)?"
    r"(?:https?://\S*?[/=])?([0-9a-f]{7,64})\b"
)


class Advisory:
    """A record in any of the formats.

    `commits` are the (repository, revision) of each that may be the fix. One that is among the `causes`, or that a
    description blames, is not, however the record also links to it.
    """

    def __init__(
        self,
        names: Sequence[str],
        weaknesses: Iterable[str],
        withdrawn: bool,
        commits: Iterable[tuple[str, str]],
        descriptions: Sequence[str],
        causes: Iterable[str] = (),
    ) -> None:
        self.id, self.withdrawn = names[0], withdrawn
        self.cves = tuple(sorted({cve.upper() for name in names for cve in re.findall(r"(?i)CVE-\d{4}-\d{4,}", name)}))
        self.cwes = {f"CWE-{int(n)}" for text in weaknesses for n in re.findall(r"(?i)\bCWE-(\d{1,9})\b", text)}
        self.mentions = names_in("\n".join(descriptions))
        blamed = {cause.lower() for cause in chain(causes, *map(_INTRODUCED.findall, descriptions))}
        named = sorted(set(commits))
        # Each once, by its longest hash.
        self.fixes = [
            (repo, revision)
            for repo, revision in named
            if not any(_same_commit(revision, cause) for cause in blamed)
            and not any(repo == other and longer != revision and longer.startswith(revision) for other, longer in named)
        ]


def _same_commit(first: str, second: str) -> bool:
    return min(len(first), len(second)) >= 7 and (first.startswith(second) or second.startswith(first))


def dig(value: Any, *path: str) -> list[Any]:
    """Every value at a path of keys, through lists at any depth. Advisories leave out, null and mask fields freely."""
    if isinstance(value, list):
        return [found for item in value for found in dig(item, *path)]
    if not path:
        return [] if value is None else [value]
    return dig(value.get(path[0]), *path[1:]) if isinstance(value, dict) else []


def texts(value: Any, *path: str) -> list[str]:
    return [found for found in dig(value, *path) if isinstance(found, str)]


def commits_in(urls: Iterable[str]) -> list[tuple[str, str]]:
    """Links are often cut out of prose, punctuation and all. One to a tag or a branch names a release, not a fix."""
    links = (split_commit_url(url.strip().rstrip(".,;:)]>'\"")) for url in urls)
    return [link for link in links if link and re.fullmatch(r"[0-9a-f]{6,64}", link[1])]


def _trusted_events(record: dict[str, Any], span: dict[str, Any]) -> list[tuple[str, str]]:
    """The `fixed` events of a GIT range, unless they were worked out from version numbers and so name releases."""
    sources = set(texts(span, "database_specific", "source"))
    # Records under a CVE's own id are converted by machine. Others are written by a project or by its fuzzing service.
    trusted = sources == {"REFERENCES"} if sources else not record["id"].upper().startswith(("CVE-", "GHSA-"))
    repo = next((normalise_repo(text, Path()) for text in texts(span, "repo")), "")
    if not trusted or not is_remote(repo):
        return []
    return [
        (repo, event.lower()) for event in texts(span, "events", "fixed") if re.fullmatch(r"(?i)[0-9a-f]{7,64}", event)
    ]


def _osv(record: dict[str, Any]) -> Advisory:
    spans = [span for span in dig(record, "affected", "ranges") if texts(span, "type") == ["GIT"]]

    def linked(*kinds: str) -> list[tuple[str, str]]:
        return commits_in(
            texts([link for link in dig(record, "references") if {*texts(link, "type")} & {*kinds}], "url")
        )

    commits = linked("FIX") + [commit for span in spans for commit in _trusted_events(record, span)]
    extra = dig(record, "database_specific") + dig(record, "affected", "database_specific")
    causes = texts(spans, "events", "introduced") + [revision for _, revision in linked("INTRODUCED")]
    names = [record["id"], *texts(record, "aliases")]
    cwes = texts(extra, "cwe_ids") + texts(extra, "CWE", "id") + texts(extra, "cwes", "cweId")
    # GitHub files its fix links under WEB.
    commits = commits or linked("WEB")
    descriptions = texts(record, "summary") + texts(record, "details")
    return Advisory(names, cwes, bool(record.get("withdrawn")), commits, descriptions, causes)


def _cve5(record: dict[str, Any]) -> Advisory:
    name = "".join(texts(record, "cveMetadata", "cveId"))
    containers = dig(record, "containers", "cna") + dig(record, "containers", "adp")
    problems = dig(containers, "problemTypes", "descriptions")
    versions = [item for item in dig(containers, "affected", "versions") if texts(item, "versionType") == ["git"]]
    causes = texts([item for item in versions if texts(item, "status") == ["affected"]], "version")
    cwes = texts(problems, "cweId") + texts(problems, "description")
    rejected = texts(record, "cveMetadata", "state") == ["REJECTED"]
    commits = commits_in(texts(containers, "references", "url"))
    return Advisory([name], cwes, rejected, commits, texts(containers, "descriptions", "value"), causes)


def _nvd(name: str, cwes: list[str], descriptions: list[str], urls: list[str], rejected: bool = False) -> Advisory:
    rejected = rejected or any(text.lstrip().startswith(("** REJECT **", "Rejected reason:")) for text in descriptions)
    return Advisory([name], cwes, rejected, commits_in(urls), descriptions)


def _nvd_api(record: dict[str, Any]) -> Advisory:
    return _nvd(
        record["id"],
        texts(record, "weaknesses", "description", "value"),
        texts(record, "descriptions", "value"),
        texts(record, "references", "url"),
        record.get("vulnStatus") == "Rejected",
    )


def _nvd_feed(record: dict[str, Any]) -> Advisory:
    return _nvd(
        "".join(texts(record, "CVE_data_meta", "ID")),
        texts(record, "problemtype", "problemtype_data", "description", "value"),
        texts(record, "description", "description_data", "value"),
        texts(record, "references", "reference_data", "url"),
    )


def advisories_in(value: Any) -> Iterator[Advisory | None]:
    """The records of a JSON document, bare or in any of the services' envelopes. None is something that is neither."""
    if isinstance(value, list):
        for item in value:
            yield from advisories_in(item)
    elif not isinstance(value, dict):
        yield None
    elif texts(value, "cveMetadata", "cveId"):
        yield _cve5(value)
    elif texts(value, "CVE_data_meta", "ID"):
        yield _nvd_feed(value)
    elif isinstance(value.get("id"), str) and {"descriptions", "vulnStatus", "sourceIdentifier"} & value.keys():
        yield _nvd_api(value)
    elif isinstance(value.get("id"), str) and {"modified", "affected", "aliases", "references"} & value.keys():
        yield _osv(value)
    elif envelope := next((key for key in _ENVELOPES if key in value), None):
        yield from advisories_in(value[envelope])
    else:
        yield None


def holds_advisories(path: Path) -> bool:
    """Whether a source is a folder, an archive or JSON, and so no fix list."""
    if path.is_dir():
        return True
    with open_members([path]) as members:
        if len(members) != 1 or not members[0].named:
            return True
        with members[0].open() as stream, as_text(stream, path) as file:
            return bool(re.match(r'\s*(?:\[\s*[{\]]|\{\s*["}])', bare_json(file.read(4096))))


def _documents(member: Member) -> Iterator[object]:
    """One JSON value, or several in a row as JSON lines has them."""
    with member.open() as stream, as_text(stream, Path(member.place)) as file:
        text = bare_json(file.read())
    decoder, at = json.JSONDecoder(strict=False), 0
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        document, at = decoder.raw_decode(text, space.end())
        yield document


def _records(member: Member, skipped: list[Skipped]) -> list[Advisory]:
    try:
        found = [record for document in _documents(member) for record in advisories_in(document)]
    except (ValueError, RecursionError) as error:
        where = f"line {error.lineno}: {error.msg}" if isinstance(error, json.JSONDecodeError) else "cannot be read"
        if member.named:
            raise VulevalError(f"{member.place}, {where}. Mend the JSON there, or download it again.") from None
        skipped.append(Skipped("collect", member.name, NOT_JSON, detail=where))
        return []
    for number, record in enumerate(found, 1):
        if record is None:
            skipped.append(Skipped("collect", member.name + f", record {number}" * (len(found) > 1), NOT_ADVISORY))
    return list(filter(None, found))


def read_advisories(path: Path) -> SourceClaims:
    advised = SourceClaims()
    with open_members([path]) as members:
        wanted = [member for member in members if member.named or member.name.lower().endswith(_SUFFIXES)]
        records = [record for member in wanted for record in _records(member, advised.skipped)]
    if not records:
        raise VulevalError(
            f"{path} holds no OSV, CVE JSON 5 or NVD record. Give such files, a fix list (CSV), "
            "or the top folder of a git clone."
        )
    standing = [record for record in records if not record.withdrawn]
    # One CVE often comes as two records, of which one has the commit and the other the CWE.
    about: dict[str, list[Advisory]] = {}
    for record in standing:
        for cve in record.cves:
            about.setdefault(cve, []).append(record)
    cwes = {cve: {cwe for record in own for cwe in record.cwes} for cve, own in about.items()}
    for cve, own in about.items():
        names = frozenset(name for record in own for name in record.mentions)
        advised.descriptions.append(Description(cve, tuple(sorted(cwes[cve])), names))
    fixed = {cve for record in standing if record.fixes for cve in record.cves}
    for record in records:
        if record.withdrawn:
            advised.skipped.append(Skipped("collect", record.id, WITHDRAWN))
        elif record.fixes:
            types = tuple(sorted(record.cwes.union(*(cwes[cve] for cve in record.cves))))
            advised.claims += [Claim(repo, commit, record.cves, types, advised=True) for repo, commit in record.fixes]
        elif not record.cves or not fixed.issuperset(record.cves):
            advised.skipped.append(Skipped("collect", record.id, NO_COMMIT))
    return advised
