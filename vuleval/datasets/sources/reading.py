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
from vuleval.system.git.links import split_commit_url
from vuleval.system.git.remotes import SYNTHETIC, is_remote, normalise_repo, without_credentials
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


def _read(source: str, base: Path) -> tuple[str | Path, SourceClaims]:
    """The source in one spelling, and what it says."""
    if source == SYNTHETIC:
        return source, SourceClaims(fixture_claims())
    if source.startswith(CATALOGUE):
        return source, SourceClaims(read_catalogue(source))
    if link := split_commit_url(source):
        return "@".join(link), SourceClaims([Claim(*link)])
    if is_remote(repo := normalise_repo(source, base)) or is_synthetic(repo) or git_dir_of(Path(repo)):
        return repo, SourceClaims(to_mine=[repo])
    if not (path := base / source).exists():
        raise VulevalError(
            f"{without_credentials(source)}: no such file. Give a fix list, advisories, or a git URL or path."
        )
    if is_lock_file(path):
        return path.resolve(), SourceClaims(_locked_claims(path))
    # A pipe can be read only once, and is taken for a list.
    lasts = path.is_file() or path.is_dir()
    if lasts and holds_advisories(path):
        return path.resolve(), read_advisories(path)
    listed = SourceClaims()
    listed.claims = read_fix_list(path, listed.warnings.append)
    return path.resolve() if lasts else source, listed


def read_sources(sources: Sequence[str], wanted: Sequence[str], base: Path) -> SourceClaims:
    """No source means the catalogue. If texts are `wanted`, only repositories that contain one are kept."""
    claimed, sources = SourceClaims(), sources or [CATALOGUE]
    for source in sources:
        name, own = _read(source, base)
        claimed.by_source[name] = own
        claimed.claims += own.claims
        claimed.to_mine += own.to_mine
        claimed.skipped += own.skipped
        claimed.descriptions += own.descriptions
        claimed.warnings += own.warnings
    if not claimed.repos and not claimed.skipped:
        raise VulevalError(f"{', '.join(sources)} names no fix. Add a row with a repository and a commit.")
    for text in wanted:
        if not any(text.lower() in repo.lower() for repo in claimed.repos):
            remedy = "'vuleval collect --dry-run' lists them all."
            if all(source.startswith(CATALOGUE) for source in sources):
                remedy = where_else(text, sources) or f"{remedy} So it does for catalogue:all and catalogue:unchecked."
            raise VulevalError(f"no repository contains '{text}'. {remedy}")
    kept = {repo for repo in claimed.repos if not wanted or any(text.lower() in repo.lower() for text in wanted)}
    claimed.claims = _one_per_commit([claim for claim in claimed.claims if claim.repo in kept])
    claimed.to_mine = [repo for repo in dict.fromkeys(claimed.to_mine) if repo in kept]
    return claimed
