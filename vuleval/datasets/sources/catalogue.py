"""The built-in lists of fixes, and what else is known of their repositories and CVEs.

A checked commit lies on a branch or tag. Against its first parent it touches at most 30 C or C++ files, and changes
more than comments or spacing in one that is not a test, a fuzzer, a document or a version file. Releases are left
out, as are CVEs that still had over five commits. Among rival commits, the default branch was preferred to
backports, ordinary commits to merges and clean-ups, and curl's advisories to other sources.

A CVE's rows may include a partial fix, a preparation or a follow-up, most likely where the only source is `oe`,
`ubuntu` or `msg`. Some repositories are mirrors or downstream copies, and the sizes are estimates from mirrors. Of
the fixes of 2025 and 2026, 1% have no CWE in the default list, and 34% in the other projects.
"""

import csv
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime

from vuleval.core.display import some
from vuleval.core.errors import UsageError, unknown_name
from vuleval.core.progress import counted
from vuleval.core.resources import configs_dir
from vuleval.datasets.claims import Claim, SourceClaims
from vuleval.datasets.sources.fix_lists import read_fix_list
from vuleval.system.git.clones import clone_path
from vuleval.system.git.places import clones_root

CATALOGUE = "catalogue:"
_CHECKED, _UNCHECKED = ("fixes", "more"), "unchecked"
# Each source's files, the smallest first. The first is what no source at all means.
SOURCES = {CATALOGUE: ("fixes",), f"{CATALOGUE}all": _CHECKED, f"{CATALOGUE}unchecked": (_UNCHECKED,)}
# Of a full clone, what the commits and the fixes' files come to.
_PARTIAL_SHARE = 0.1


def read_catalogue(source: str = CATALOGUE) -> list[Claim]:
    """One claim per CVE and commit."""
    if source not in SOURCES:
        raise unknown_name("source", source, SOURCES)
    return [claim for name in SOURCES[source] for claim in read_fix_list(configs_dir() / "catalogue" / f"{name}.csv")]


def _rows(*names: str) -> Iterator[dict[str, str]]:
    for name in names:
        yield from csv.DictReader((configs_dir() / "catalogue" / f"{name}.csv").read_text().splitlines())


def credits_for(commits: Collection[str]) -> set[tuple[str, str]]:
    """The (source, licence) of each source from which the catalogue has one of the commits."""
    credit = {row["key"]: (row["source"], row["licence"]) for row in _rows("credits")}
    rows = (row for row in _rows(*_CHECKED, _UNCHECKED) if row["commit"] in commits)
    return {credit[key] for row in rows for key in row["source"].split(";")}


def commit_dates() -> dict[str, datetime]:
    """Of the checked commits, each of which changes C or C++ code."""
    return {row["commit"]: datetime.fromisoformat(row["date"]) for row in _rows(*_CHECKED)}


def repositories() -> list[str]:
    return [row["repo"] for row in _rows("sizes")]


def claims_of_cves(cves: Sequence[str]) -> dict[str, SourceClaims]:
    """Each CVE's fixes, which keep any other CVE that they also fix."""
    found: dict[str, SourceClaims] = {}
    for source in list(SOURCES)[1:]:
        wanted = set(cves) - found.keys()
        claims = read_catalogue(source) if wanted else []
        for cve in wanted:
            if commits := {claim.revision for claim in claims if cve in claim.cves}:
                doubt = [f"{cve} is only in {source}, whose commits were not checked."] * source.endswith(_UNCHECKED)
                found[cve] = SourceClaims([claim for claim in claims if claim.revision in commits], warnings=doubt)
    if unknown := [cve for cve in cves if cve not in found]:
        raise UsageError(
            f"the built-in catalogue has no fix for {some(unknown, 20)}, so nothing was collected. For such a CVE, "
            "give its advisory, or a fix list with its repo, commit and cve."
        )
    return {cve: found[cve] for cve in cves}


def described_names() -> dict[str, list[str]]:
    """For each CVE, the functions and files that its public description names."""
    return {row["cve"]: row["names"].split() for row in _rows("names")}


def where_else(text: str, tried: Sequence[str]) -> str:
    """A sentence that points to the larger source with a repository that contains the text, if there is one."""
    for source in (source for source in list(SOURCES)[1:] if source not in tried):
        if found := next((claim.repo for claim in read_catalogue(source) if text.lower() in claim.repo.lower()), None):
            return f"{source} has {found}: run 'vuleval collect {source} --repo {text}'."
    return ""


def download_note(repos: Iterable[str], full_clones: bool = False) -> str:
    """How much it takes to clone those of the catalogue's repositories that are not at hand. Empty if none is."""
    sizes = {row["repo"]: row["megabytes"] for row in _rows("sizes")}
    if not (wanted := [int(sizes[repo]) for repo in repos if repo in sizes and not clone_path(repo).is_dir()]):
        return ""
    megabytes = sum(wanted) if full_clones else math.ceil(sum(wanted) * _PARTIAL_SHARE)
    size = f"{megabytes / 1000:.1f} GB" if megabytes >= 1000 else f"{megabytes} MB"
    return f"about {size} to download, for {counted(len(wanted), 'repository', 'repositories')}, into {clones_root()}"
