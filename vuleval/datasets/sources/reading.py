"""Reads the sources that `collect` is given. Nothing here clones."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.progress import Progress
from vuleval.datasets.claims import Claim, SourceClaims
from vuleval.datasets.fixture import fixture_claims
from vuleval.datasets.repositories import is_synthetic
from vuleval.datasets.sources.advisories import holds_advisories, is_database_clone, read_advisories
from vuleval.datasets.sources.catalogue import CATALOGUE, claims_of_cves, read_catalogue, repositories, where_else
from vuleval.datasets.sources.fix_lists import read_fix_list, typed_cves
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
            before=max(times) if len(times := [claim.before for claim in same if claim.before]) == len(same) else None,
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


def _read(source: str, base: Path, progress: Progress) -> tuple[str | Path, SourceClaims]:
    """The source in one spelling, and what it says."""
    if source == SYNTHETIC:
        return source, SourceClaims(fixture_claims())
    if source.startswith(CATALOGUE):
        return source, SourceClaims(read_catalogue(source))
    if link := split_commit_url(source):
        return "@".join(link), SourceClaims([Claim(*link)])
    if is_remote(repo := normalise_repo(source, base)) or is_synthetic(repo):
        return repo, SourceClaims(to_mine=[repo])
    if git_dir := git_dir_of(Path(repo)):
        if not is_database_clone(Path(repo)):
            return repo, SourceClaims(to_mine=[repo])
        if git_dir == Path(repo):
            raise VulevalError(f"{source} is a bare clone of JSON files. To read advisories, give a checkout of it.")
        return Path(repo), read_advisories(Path(repo), progress)
    if not (path := base / source).exists():
        if re.fullmatch(r"(?i)cve[\W\d_]*", source):
            raise UsageError(f"{source} is neither a file nor a CVE id. Write an id like CVE-2021-12345.")
        raise VulevalError(
            f"{without_credentials(source)}: no such file. Give a fix list, advisories, or a git URL or path."
        )
    if is_lock_file(path):
        return path.resolve(), SourceClaims(_locked_claims(path))
    # A pipe can be read only once, and is taken for a list.
    lasts = path.is_file() or path.is_dir()
    if lasts and holds_advisories(path):
        return path.resolve(), read_advisories(path, progress)
    listed = SourceClaims()
    listed.claims = read_fix_list(path, listed.warnings.append)
    return path.resolve() if lasts else source, listed


def _each_source(sources: Sequence[str], base: Path, progress: Progress) -> Iterator[tuple[str | Path, SourceClaims]]:
    typed = {source: ids for source in sources if (ids := typed_cves(source)) and not os.path.exists(base / source)}  # noqa: PTH110
    if typed:
        yield from claims_of_cves(list(dict.fromkeys(chain(*typed.values())))).items()
    yield from (_read(source, base, progress) for source in sources if source not in typed)


def _respell(sources: Collection[SourceClaims], known: Collection[str]) -> None:
    """Advisories write one project in many letter cases, which a split by project would take for many projects."""
    if any(claim.advised for own in sources for claim in own.claims):
        named = sorted((claim.advised, claim.repo) for own in sources for claim in own.claims)
        preferred = [*sorted(known), *(repo for advised, repo in named if not advised), *repositories()]
        spelling = {repo.lower(): repo for repo in reversed([*preferred, *(repo for _, repo in named)])}
        for own in sources:
            own.claims = [
                replace(claim, repo=spelling[claim.repo.lower()])
                if claim.advised and claim.repo not in known
                else claim
                for claim in own.claims
            ]


def read_sources(
    sources: Sequence[str],
    wanted: Sequence[str],
    base: Path,
    known: Collection[str] = (),
    progress: Progress | None = None,
) -> SourceClaims:
    """No source means the catalogue. If texts are `wanted`, only repositories that contain one are kept.

    `known` are the repositories that the dataset already has.
    """
    claimed, sources = SourceClaims(), sources or [CATALOGUE]
    read = list(_each_source(sources, base, progress or Progress()))
    _respell([own for _, own in read], known)
    for name, own in read:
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
