"""Reads the sources that `collect` is given. Nothing here clones."""

from collections.abc import Sequence
from pathlib import Path

from vuleval.core.errors import VulevalError
from vuleval.datasets.claims import Claim, SourceClaims
from vuleval.datasets.fixture import fixture_claims
from vuleval.datasets.repositories import is_synthetic
from vuleval.datasets.sources.advisories import holds_advisories, read_advisories
from vuleval.datasets.sources.catalogue import CATALOGUE, read_catalogue, where_else
from vuleval.datasets.sources.fix_lists import read_fix_list
from vuleval.datasets.sources.lock_files import is_lock_file, read_lock
from vuleval.system.git.remotes import SYNTHETIC, is_remote, normalise_repo, split_commit_url, without_credentials
from vuleval.system.git.repository import git_dir_of


def _one_per_commit(claims: Sequence[Claim]) -> list[Claim]:
    groups: dict[tuple[str, str], list[Claim]] = {}
    for claim in claims:
        groups.setdefault((claim.repo, claim.revision), []).append(claim)
    return [
        Claim(
            repo,
            revision,
            tuple(sorted({cve for claim in same for cve in claim.cves})),
            tuple(sorted({cwe for claim in same for cwe in claim.cwes})),
            advised=all(claim.advised for claim in same),
        )
        for (repo, revision), same in groups.items()
    ]


def _locked_claims(path: Path) -> list[Claim]:
    lock = read_lock(path)
    if source := lock["import"]:
        raise VulevalError(
            f"{path} locks an import, which no commits rebuild. Run 'vuleval import {source['format']} PATH' on your "
            f"copy of the data, then 'vuleval lock --check {path}'."
        )
    claims = []
    for name, fixes in lock["repositories"].items():
        repo = normalise_repo(name, path.parent)
        if Path(repo).is_absolute() and not git_dir_of(Path(repo)):
            remedy = f"Clone {lock['origins'][name]}" if name in lock["origins"] else "Put or link its author's copy"
            raise VulevalError(f"{path} names the local repository {name}, and {repo} is none. {remedy} there.")
        claims += [Claim(repo, fix["commit"], tuple(fix["cves"]), tuple(fix["cwes"])) for fix in fixes]
    return claims


def _add(claimed: SourceClaims, source: str, base: Path) -> None:
    if source == SYNTHETIC:
        claimed.claims += fixture_claims()
    elif source.startswith(CATALOGUE):
        claimed.claims += read_catalogue(source)
    elif link := split_commit_url(source):
        claimed.claims.append(Claim(*link))
    elif is_remote(repo := normalise_repo(source, base)) or is_synthetic(repo) or git_dir_of(Path(repo)):
        claimed.to_mine.append(repo)
    elif not (path := base / source).exists():
        raise VulevalError(
            f"{without_credentials(source)}: no such file. Give a fix list, advisories, or a git URL or path."
        )
    elif is_lock_file(path):
        claimed.claims += _locked_claims(path)
    # A pipe can be read only once, and is taken for a list.
    elif (path.is_file() or path.is_dir()) and holds_advisories(path):
        advised = read_advisories(path)
        claimed.claims += advised.claims
        claimed.skipped += advised.skipped
        claimed.descriptions += advised.descriptions
    else:
        claimed.claims += read_fix_list(path)


def read_sources(sources: Sequence[str], wanted: Sequence[str], base: Path) -> SourceClaims:
    """No source means the catalogue. If texts are `wanted`, only repositories that contain one are kept."""
    claimed, sources = SourceClaims(), sources or [CATALOGUE]
    for source in sources:
        _add(claimed, source, base)
    if not claimed.repos and not claimed.skipped:
        raise VulevalError(f"{', '.join(sources)} names no fix. Add a row with a repository and a commit.")
    for text in wanted:
        if not any(text.lower() in repo.lower() for repo in claimed.repos):
            remedy = "'vuleval collect --dry-run' lists them all."
            if all(source.startswith(CATALOGUE) for source in sources):
                remedy = where_else(text, sources) or f"{remedy} So it does for catalogue:all and catalogue:unchecked."
            raise VulevalError(f"no repository contains '{text}'. {remedy}")
    kept = {repo for repo in claimed.repos if not wanted or any(text.lower() in repo.lower() for text in wanted)}
    return SourceClaims(
        _one_per_commit([claim for claim in claimed.claims if claim.repo in kept]),
        [repo for repo in dict.fromkeys(claimed.to_mine) if repo in kept],
        claimed.skipped,
        claimed.descriptions,
    )
