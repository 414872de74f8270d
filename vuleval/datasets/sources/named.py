"""Reads the sources that `collect` is given. Nothing here clones."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vuleval.core.errors import VulevalError
from vuleval.core.records import Skipped
from vuleval.datasets.advisories.reading import holds_advisories, read_advisories
from vuleval.datasets.claims import Claim
from vuleval.datasets.locking.files import read_lock
from vuleval.datasets.locking.marks import is_lock_file
from vuleval.datasets.repositories import is_synthetic
from vuleval.datasets.sources.fix_lists import read_catalogue, read_fix_list
from vuleval.system.git.remotes import SYNTHETIC, is_remote, normalise_repo, split_commit_url, without_credentials


@dataclass
class Named:
    """Commits that sources name as fixes, and repositories whose messages are to be mined for more."""

    claims: list[Claim] = field(default_factory=list)
    to_mine: list[str] = field(default_factory=list)
    # Records of a source that name no commit to look for.
    skipped: list[Skipped] = field(default_factory=list)

    @property
    def repos(self) -> list[str]:
        return list(dict.fromkeys([*(claim.repo for claim in self.claims), *self.to_mine]))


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
    from vuleval.system.git.repository import git_dir_of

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


def _add(named: Named, source: str, base: Path) -> None:
    from vuleval.system.git.repository import git_dir_of

    if source == SYNTHETIC:
        from vuleval.datasets.fixture import fixture_claims

        named.claims += fixture_claims()
    elif link := split_commit_url(source):
        named.claims.append(Claim(*link))
    elif is_remote(repo := normalise_repo(source, base)) or is_synthetic(repo) or git_dir_of(Path(repo)):
        named.to_mine.append(repo)
    elif not (path := base / source).exists():
        raise VulevalError(
            f"{without_credentials(source)}: no such file. Give a fix list, advisories, or a git URL or path."
        )
    elif is_lock_file(path):
        named.claims += _locked_claims(path)
    # A pipe can be read only once, and is taken for a list.
    elif (path.is_file() or path.is_dir()) and holds_advisories(path):
        advised = read_advisories(path)
        named.claims += advised.claims
        named.skipped += advised.skipped
    else:
        named.claims += read_fix_list(path)


def read_sources(sources: Sequence[str], wanted: Sequence[str], base: Path) -> Named:
    """No source means the catalogue. If texts are `wanted`, only repositories that contain one are kept."""
    named = Named() if sources else Named(read_catalogue())
    for source in sources:
        _add(named, source, base)
    if not named.repos and not named.skipped:
        raise VulevalError(f"{', '.join(sources)} names no fix. Add a row with a repository and a commit.")
    for text in wanted:
        if not any(text.lower() in repo.lower() for repo in named.repos):
            raise VulevalError(f"no repository contains '{text}'. 'vuleval collect --dry-run' lists them all.")
    kept = {repo for repo in named.repos if not wanted or any(text.lower() in repo.lower() for text in wanted)}
    return Named(
        _one_per_commit([claim for claim in named.claims if claim.repo in kept]),
        [repo for repo in dict.fromkeys(named.to_mine) if repo in kept],
        named.skipped,
    )
