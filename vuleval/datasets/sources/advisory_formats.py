"""What one OSV, CVE JSON 5 or NVD record says.

A fix is a linked commit, or the commit at which a range of git versions stops being affected. An OSV record gets its
CVEs from its id, `aliases` and `upstream`, and not from `related`. Its `fixed` events count only in a project's own
record, or where their `source` is `REFERENCES`. Links to tags, pull requests and issues are no fixes.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import chain
from pathlib import Path
from typing import Any

from vuleval.languages.c.mentions import file_name
from vuleval.system.git.links import split_commit_url
from vuleval.system.git.remotes import is_remote, normalise_repo

_ENVELOPES = (
    "vulns", "results", "vulnerabilities", "CVE_Items", "cve_items", "cve", "result", "packages", "cveRecords",
)  # fmt: skip
_INTRODUCED = re.compile(
    r"(?i)\b(?:introduced|regressed|regression)\s+(?:\w+\s+){0,2}?(?:in|by|with|since)\s+(?:commit\s+)?"
    r"(?:https?://\S*?[/=])?([0-9a-f]{7,64})\b"
)
_HASH = re.compile(r"(?i)[0-9a-f]{7,64}")
_HEX = re.compile(r"[0-9a-fA-F]{6}")
# Tags of a link that is about another fault, or about none.
_ASIDE = {"related", "not-applicable", "x_introduced", "x_introduced-by"}

Commit = tuple[str, str]


@dataclass(frozen=True)
class Advisory:
    """A record in any of the formats."""

    format: str
    id: str
    modified: str
    withdrawn: bool
    # Texts that may hold CWE ids.
    weaknesses: Sequence[str]
    descriptions: Sequence[str]
    # The (repository, revision) of each that may be the fix.
    commits: Sequence[Commit]
    # Commits that are not the fix, however the record also links to them. Nor is one that a description blames.
    causes: Sequence[str] = ()
    # The ids of the same fault, and of those in other software that the record passes on.
    aliases: Sequence[str] = ()
    upstream: Sequence[str] = ()
    # The functions and files that it lists as affected.
    places: Sequence[str] = ()
    # When its parts were changed, which may be after `modified`.
    amended: Sequence[str] = ()

    @property
    def cwes(self) -> set[str]:
        return {f"CWE-{int(n)}" for text in self.weaknesses for n in re.findall(r"(?i)\bCWE-(\d{1,9})\b", text)}

    @property
    def written_by(self) -> datetime | None:
        """A time after its last change, with a day to spare for time zones."""
        with suppress(ValueError, OverflowError):
            day = datetime.fromisoformat(max([self.modified, *self.amended])[:10]).replace(tzinfo=UTC)
            # Year 1 and 1970 are how programs write that they have no date.
            return day + timedelta(days=2) if day.year > 1970 else None
        return None

    @property
    def fixes(self) -> list[Commit]:
        """Each once, by its longest hash."""
        if not self.commits:
            return []
        blamed = {cause.lower() for cause in chain(self.causes, *map(_INTRODUCED.findall, self.descriptions))}
        named = sorted(set(self.commits))
        return [
            (repo, revision)
            for repo, revision in named
            if not any(_same_commit(revision, cause) for cause in blamed)
            and not any(repo == other and longer != revision and longer.startswith(revision) for other, longer in named)
        ]


def _same_commit(first: str, second: str) -> bool:
    return min(len(first), len(second)) >= 7 and (first.startswith(second) or second.startswith(first))


def _flat(values: list[Any]) -> list[Any]:
    found = []
    for value in values:
        if isinstance(value, list):
            found += _flat(value)
        elif value is not None:
            found.append(value)
    return found


def dig(value: Any, *path: str) -> list[Any]:
    """Every value at a path of keys, through lists at any depth. Advisories leave out, null and mask fields freely."""
    found = _flat([value])
    for key in path:
        if not (found := [item[key] for item in found if isinstance(item, dict) and key in item]):
            break
        found = _flat(found)
    return found


def texts(value: Any, *path: str) -> list[str]:
    return [found for found in dig(value, *path) if isinstance(found, str)]


def _word(value: Any, *path: str) -> str:
    """One of a format's fixed words, in lower case, however a record that was written by hand spells it."""
    return unicodedata.normalize("NFKC", "".join(texts(value, *path))).strip(" .").lower()


def commits_in(urls: Iterable[str]) -> list[Commit]:
    """Links are often cut out of prose, punctuation and all. One to a tag or a branch names a release, not a fix."""
    links = (split_commit_url(url.strip().rstrip(".,;:)]>'\"")) for url in urls if _HEX.search(url))
    return [link for link in links if link and re.fullmatch(r"[0-9a-f]{6,64}", link[1])]


def _hashes_in(repos: Sequence[str], versions: Iterable[str]) -> list[Commit]:
    """In the first of the repositories. A record may not point us to a folder on this machine."""
    repo = next((normalise_repo(text, Path()) for text in repos), "")
    return [(repo, text.lower()) for text in map(str.strip, versions) if is_remote(repo) and _HASH.fullmatch(text)]


def _trusted_events(record: dict[str, Any], span: dict[str, Any]) -> list[Commit]:
    """The `fixed` events of a GIT range, unless they were worked out from version numbers and so name releases."""
    sources = set(texts(span, "database_specific", "source"))
    # Records under a CVE's own id are converted by machine. Others are written by a project or by its fuzzing service.
    trusted = sources == {"REFERENCES"} if sources else not record["id"].upper().startswith(("CVE-", "GHSA-"))
    return _hashes_in(texts(span, "repo"), texts(span, "events", "fixed")) if trusted else []


def _osv(record: dict[str, Any]) -> Advisory:
    spans = [span for span in dig(record, "affected", "ranges") if _word(span, "type") == "git"]

    def linked(kind: str) -> list[Commit]:
        links = [link for link in dig(record, "references") if (_word(link, "type") or "web") == kind]
        return commits_in(texts(links, "url"))

    commits = linked("fix") + [commit for span in spans for commit in _trusted_events(record, span)]
    extra = dig(record, "database_specific") + dig(record, "affected", "database_specific")
    causes = texts(spans, "events", "introduced") + [revision for _, revision in linked("introduced")]
    if not commits:
        # GitHub files its fix links under WEB, beside links to the faulty code.
        commits, causes = linked("web"), causes + texts(spans, "events", "last_affected")
    return Advisory(
        "OSV",
        record["id"],
        "".join(texts(record, "modified")),
        bool(record.get("withdrawn")),
        texts(extra, "cwe_ids") + texts(extra, "CWE", "id") + texts(extra, "cwes", "cweId"),
        texts(record, "summary") + texts(record, "details"),
        commits,
        causes,
        texts(record, "aliases"),
        texts(record, "upstream"),
    )


def _tagged(links: Sequence[Any], wanted: set[str]) -> set[str]:
    """The commits among the links that have one of these tags, which NVD spells with capitals and spaces."""
    own = [link for link in links if wanted & {tag.lower().replace(" ", "-") for tag in texts(link, "tags")}]
    return {revision for _, revision in commits_in(texts(own, "url"))}


def _aside(links: Sequence[Any], doubtful: Iterable[str] = ()) -> list[str]:
    """The commits that are no fix, by their tags or as they are `doubtful`, unless a link calls them a patch."""
    named = _tagged(links, _ASIDE).union(map(str.lower, doubtful))
    patches = _tagged(links, {"patch"}) if named else ()
    return [commit for commit in named if not any(_same_commit(commit, patch) for patch in patches)]


def _turns(entry: dict[str, Any], default: str) -> tuple[list[str], list[str]]:
    """Where one entry of a product's `versions` says that the fault ends, and where it begins."""
    changes = dig(entry, "changes")
    fixed, begun = (
        texts([change for change in changes if _word(change, "status") == status], "at")
        for status in ("unaffected", "affected")
    )
    first, beyond = texts(entry, "version"), texts(entry, "lessThan")
    if _word(entry, "status") == "affected":
        begun += first
    elif _word(entry, "status") == "unaffected" and beyond + texts(entry, "lessThanOrEqual") and not begun:
        # A range of sound commits starts at the fix, unless it is the history before the fault.
        return fixed + (first if beyond in ([], ["*"]) else []), beyond if default == "affected" else []
    # If a change ends the fault, the range's own end is only the end of a branch.
    return fixed or (beyond if begun and default != "affected" else []), begun


def _cve5(record: dict[str, Any]) -> Advisory:
    containers = dig(record, "containers", "cna") + dig(record, "containers", "adp")
    problems, links = dig(containers, "problemTypes", "descriptions"), dig(containers, "references")
    products, commits = dig(containers, "affected"), commits_in(texts(links, "url"))
    causes, last_affected = [], []
    for product in products:
        for entry in dig(product, "versions"):
            if _word(entry, "versionType") == "git":
                fixed, begun = _turns(entry, _word(product, "defaultStatus"))
                commits += _hashes_in(texts(entry, "repo") + texts(product, "repo"), fixed)
                causes += begun
                last_affected += texts(entry, "lessThanOrEqual") if begun and not fixed else []
    routines = (
        re.findall(r"(?a)[A-Za-z_]\w*", text.partition("(")[0]) for text in texts(products, "programRoutines", "name")
    )
    return Advisory(
        "CVE",
        "".join(texts(record, "cveMetadata", "cveId")),
        "".join(texts(record, "cveMetadata", "dateUpdated")),
        _word(record, "cveMetadata", "state") == "rejected",
        texts(problems, "cweId") + texts(problems, "description"),
        texts(containers, "descriptions", "value"),
        commits,
        causes + _aside(links, last_affected),
        places=[*map(file_name, texts(products, "programFiles")), *(words[-1] for words in routines if words)],
        amended=texts(containers, "providerMetadata", "dateUpdated"),
    )


def _nvd(name: str, modified: str, cwes: list[str], said: list[str], links: list[Any], rejected: bool) -> Advisory:
    rejected = rejected or any(text.lstrip().startswith(("** REJECT **", "Rejected reason:")) for text in said)
    return Advisory("NVD", name, modified, rejected, cwes, said, commits_in(texts(links, "url")), _aside(links))


def _nvd_api(record: dict[str, Any]) -> Advisory:
    return _nvd(
        record["id"],
        "".join(texts(record, "lastModified")),
        texts(record, "weaknesses", "description", "value"),
        texts(record, "descriptions", "value"),
        dig(record, "references"),
        _word(record, "vulnStatus") == "rejected",
    )


def _nvd_feed(record: dict[str, Any], modified: str) -> Advisory:
    return _nvd(
        "".join(texts(record, "CVE_data_meta", "ID")),
        modified,
        texts(record, "problemtype", "problemtype_data", "description", "value"),
        texts(record, "description", "description_data", "value"),
        dig(record, "references", "reference_data"),
        False,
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
        yield _nvd_feed(value, "")
    elif isinstance(value.get("cve"), dict) and texts(value, "cve", "CVE_data_meta", "ID"):
        yield _nvd_feed(value["cve"], "".join(texts(value, "lastModifiedDate")))
    elif isinstance(value.get("id"), str) and {"descriptions", "vulnStatus", "sourceIdentifier"} & value.keys():
        yield _nvd_api(value)
    elif isinstance(value.get("id"), str) and {"modified", "affected", "aliases", "references"} & value.keys():
        yield _osv(value)
    elif envelope := next((key for key in _ENVELOPES if key in value), None):
        yield from advisories_in(value[envelope])
    else:
        yield None
