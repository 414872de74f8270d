"""Turns what sources name into rows of `claims.parquet`, cloning and fetching only where it must."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from vuleval.core.hashing import digest
from vuleval.datasets.claims import Claim
from vuleval.datasets.repositories import locate
from vuleval.datasets.sources.commits import NO_PARENT, NOT_FOUND, claim_row, resolve
from vuleval.datasets.sources.named import Named
from vuleval.datasets.study import Study
from vuleval.store import schemas
from vuleval.store.artifacts import Output, create_artifact, open_artifact
from vuleval.store.keys import Key
from vuleval.store.tables import Row, read_rows
from vuleval.system import process
from vuleval.system.git.clones import UnreachableError, update_clone
from vuleval.system.git.repository import MissingObjectError, Repository

MINING_VERSION = 2
_CLONES_AT_ONCE = 4

Stored = Mapping[tuple[str, str, bool], Row]


def _look_up(path: Path, claims: Sequence[Claim]) -> list[Row]:
    with Repository(path) as repository:
        return [resolve(repository, claim) for claim in claims]


def _resolve_listed(repo: str, claims: Sequence[Claim], offline: bool) -> list[Row]:
    try:
        path = locate(repo, offline=offline)
    except UnreachableError as error:
        return [claim_row(claim, error.reason, str(error)) for claim in claims]
    rows = _look_up(path, claims)
    missing = [row["revision"] for row in rows if row["reason"] in (NOT_FOUND, NO_PARENT)]
    if not missing or offline:
        return rows
    try:
        update_clone(repo, missing)
    except UnreachableError as error:
        why = f"; the clone could not be updated ({error.reason})"
        return [row | {"detail": row["detail"] + why} if row["revision"] in missing else row for row in rows]
    return _look_up(path, claims)


def _listed(repo: str, claims: Sequence[Claim], stored: Stored, offline: bool) -> list[Row]:
    known = {
        claim: row | {"cves": list(claim.cves), "cwes": list(claim.cwes)}
        for claim in claims
        if (row := stored.get((repo, claim.revision, False))) and row["reason"] is None
    }
    if pending := [claim for claim in claims if claim not in known]:
        known |= dict(zip(pending, _resolve_listed(repo, pending, offline), strict=True))
    return [known[claim] for claim in claims]


def _mine(study: Study, repo: str, repository: Repository, include_tests: bool, output: Output) -> dict[str, int]:
    from vuleval.datasets.functions.summarising import summariser
    from vuleval.datasets.sources.mining import candidates, check

    claims, rows = candidates(repository, repo), []
    with (
        study.progress.task(f"mining {repo.rpartition('/')[2]}", len(claims)) as advance,
        summariser(study.dataset.shared_cache_dir, repo) as summarise,
    ):
        for row in check(repository, claims, summarise, include_tests):
            rows.append(row)
            advance(1)
    output.write("claims", schemas.CLAIMS, rows or [_whole_repository(repo, "no message names a fixed CVE")])
    return {}


def _whole_repository(repo: str, reason: str, detail: str | None = None) -> Row:
    return claim_row(Claim(repo, "", mined=True), reason, detail)


def _mined(study: Study, repo: str, path: Path | UnreachableError) -> list[Row]:
    # Only mining needs the parser, which takes as long to import as a list takes to resolve.
    from vuleval.datasets.functions.summarising import slicing_engine

    if isinstance(path, UnreachableError):
        return [_whole_repository(repo, path.reason, str(path))]
    include_tests = study.dataset.settings["include_tests"]
    try:
        with Repository(path) as repository:
            params = {"repo": repo, "include_tests": include_tests}
            engine = {"engine": slicing_engine().fingerprint()}
            key = Key("mine", MINING_VERSION, {"tips": digest(repository.tips())}, params, engine)
            folder = study.dataset.cache_dir / "mine" / key.digest[:24]
            artifact = open_artifact(folder) or create_artifact(
                folder, key, lambda output: _mine(study, repo, repository, include_tests, output)
            )
    except MissingObjectError as error:
        return [_whole_repository(repo, "history unreadable", str(error))]
    return read_rows(artifact.path("claims"))


def _located(repo: str, offline: bool) -> Path | UnreachableError:
    try:
        return locate(repo, offline=offline)
    except UnreachableError as error:
        return error


def _rows_by_repository(study: Study, named: Named, stored: Stored, offline: bool, ahead: bool) -> Iterator[list[Row]]:
    """In the sources' order. Working `ahead` clones several repositories at once."""

    by_repo: dict[str, list[Claim]] = {}
    for claim in named.claims:
        by_repo.setdefault(claim.repo, []).append(claim)

    def prepare(repo: str) -> tuple[list[Row], Path | UnreachableError | None]:
        listed = _listed(repo, by_repo.get(repo, []), stored, offline)
        return listed, _located(repo, offline) if repo in named.to_mine else None

    pool = ThreadPoolExecutor(_CLONES_AT_ONCE)
    try:
        prepared = pool.map(prepare, named.repos) if ahead else map(prepare, named.repos)
        for repo, (listed, path) in zip(named.repos, prepared, strict=True):
            yield listed + (_mined(study, repo, path) if path else [])
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        process.end_all()


def resolve_sources(study: Study, named: Named, stored: Stored, limit: int | None, offline: bool) -> list[Row]:
    """With a `limit`, stops once that many fixes are found, and clones no repository beyond them."""
    found = [claim_row(Claim("", item.item), item.reason, item.detail) for item in named.skipped]
    commits: set[str] = set()
    with study.progress.task("collect", len(named.repos)) as advance:
        for rows in _rows_by_repository(study, named, stored, offline, ahead=limit is None):
            for row in rows:
                found.append(row)
                if row["reason"] is None:
                    commits.add(row["commit"])
                if len(commits) == limit:
                    return found
            advance(1)
    return found
