"""Reads OSV, CVE JSON 5 and NVD records."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vuleval.datasets.advisories.records import Advisory, commits_in, cves_in, cwes_in, dig, introduced_in, texts
from vuleval.system.git.remotes import is_remote, normalise_repo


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
    return Advisory(
        record["id"],
        cves_in([record["id"], *texts(record, "aliases")]),
        cwes_in(texts(extra, "cwe_ids") + texts(extra, "CWE", "id") + texts(extra, "cwes", "cweId")),
        bool(record.get("withdrawn")),
        # GitHub files its fix links under WEB.
        commits or linked("WEB"),
        {cause.lower() for cause in causes} | introduced_in(texts(record, "details")),
    )


def _cve5(record: dict[str, Any]) -> Advisory:
    name = "".join(texts(record, "cveMetadata", "cveId"))
    containers = dig(record, "containers", "cna") + dig(record, "containers", "adp")
    problems = dig(containers, "problemTypes", "descriptions")
    versions = [item for item in dig(containers, "affected", "versions") if texts(item, "versionType") == ["git"]]
    causes = texts([item for item in versions if texts(item, "status") == ["affected"]], "version")
    return Advisory(
        name,
        cves_in([name]),
        cwes_in(texts(problems, "cweId") + texts(problems, "description")),
        texts(record, "cveMetadata", "state") == ["REJECTED"],
        commits_in(texts(containers, "references", "url")),
        {cause.lower() for cause in causes} | introduced_in(texts(containers, "descriptions", "value")),
    )


def _nvd(name: str, cwes: list[str], descriptions: list[str], urls: list[str], rejected: bool = False) -> Advisory:
    rejected = rejected or any(text.lstrip().startswith(("** REJECT **", "Rejected reason:")) for text in descriptions)
    return Advisory(name, cves_in([name]), cwes_in(cwes), rejected, commits_in(urls), introduced_in(descriptions))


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
    elif inner := [
        key
        for key in ("vulns", "results", "vulnerabilities", "CVE_Items", "cve_items", "cve", "result")
        if key in value
    ]:
        yield from advisories_in(value[inner[0]])
    else:
        yield None
