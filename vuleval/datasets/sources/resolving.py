"""Turns what sources name into rows of `claims.parquet`, cloning and fetching only where it must."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from vuleval.core.hashing import digest
from vuleval.datasets.claims import Claim, Description, SourceClaims
from vuleval.datasets.functions.downloading import download_fixes
from vuleval.datasets.functions.summarising import slicing_engine, summariser
from vuleval.datasets.repositories import CLONES_AT_ONCE, locate
from vuleval.datasets.sources.mining import candidates, judge, to_slice
from vuleval.datasets.sources.screening import Screen, Stored
from vuleval.datasets.study import Study
from vuleval.store import schemas
from vuleval.store.artifacts import Key, Output, create_artifact, open_artifact
from vuleval.store.tables import Row, read_rows
from vuleval.system import process
from vuleval.system.git.clones import update_clone
from vuleval.system.git.downloads import Downloads
from vuleval.system.git.repository import MissingObjectError, Repository
from vuleval.system.git.transfers import Network, UnreachableError

NOT_FOUND = "commit not found"
NO_PARENT = "parent missing from the clone"
ROOT = "root commit"
# A row with this reason names no commit. It keeps what advisories say of a CVE, with the names as its detail.
DESCRIBED = "description of a CVE"

MINING_VERSION = 3


def _claim_row(claim: Claim, reason: str | None = None, detail: str | None = None) -> Row:
    """A row of `claims.parquet`. One without a reason is a fix."""
    return {
        "repo": claim.repo,
        "revision": claim.revision,
        "cves": list(claim.cves),
        "cwes": list(claim.cwes),
        "mined": claim.mined,
        "commit": None,
        "parent": None,
        "date": None,
        "reason": reason,
        "detail": detail,
    }


def description_row(said: Description, stored: Stored) -> Row:
    claim = Claim("", f"about {said.cve}", (said.cve,), said.cwes)
    earlier = stored.get((claim.repo, claim.revision, False))
    return _claim_row(
        claim, DESCRIBED, " ".join(sorted(said.names.union(earlier["detail"].split() if earlier else ())))
    )


def _resolve(repository: Repository, claim: Claim) -> Row:
    commit = repository.commit(claim.revision)
    if commit is None:
        return _claim_row(claim, NOT_FOUND, f"{claim.repo} has no one commit named {claim.revision}")
    if not commit.parents:
        return _claim_row(claim, ROOT, f"{commit.id} has no parent to compare with")
    if repository.commit(commit.parents[0]) is None:
        return _claim_row(claim, NO_PARENT, f"{claim.repo} lacks {commit.parents[0]}: run git fetch --unshallow in it")
    return _claim_row(claim) | {"commit": commit.id, "parent": commit.parents[0], "date": commit.date}


def _look_up(path: Path, claims: Sequence[Claim]) -> list[Row]:
    with Repository(path) as repository:
        return [_resolve(repository, claim) for claim in claims]


def _resolve_listed(repo: str, claims: Sequence[Claim], network: Network) -> list[Row]:
    try:
        path = locate(repo, network=network)
    except UnreachableError as error:
        return [_claim_row(claim, error.reason, str(error)) for claim in claims]
    rows = _look_up(path, claims)
    missing = [row["revision"] for row in rows if row["reason"] in (NOT_FOUND, NO_PARENT)]
    if not missing or network.offline:
        return rows
    try:
        update_clone(repo, missing)
    except UnreachableError as error:
        why = f"; the clone could not be updated ({error.reason})"
        return [row | {"detail": row["detail"] + why} if row["revision"] in missing else row for row in rows]
    return _look_up(path, claims)


def _listed(repo: str, claims: Sequence[Claim], screen: Screen, network: Network) -> list[Row]:
    known = {
        claim: row | {"cves": list(claim.cves), "cwes": list(claim.cwes)}
        for claim in claims
        if (row := screen.stored.get((repo, claim.revision, False))) and row["commit"]
    }
    verdicts = screen.ruled_out(repo, [claim for claim in claims if claim not in known])
    if pending := [claim for claim in claims if claim not in known and claim not in verdicts]:
        known |= dict(zip(pending, _resolve_listed(repo, pending, network), strict=True))
        # Some may have come to light only now.
        verdicts |= screen.ruled_out(repo, pending, may_glance=False)
    return [_claim_row(claim) | verdicts[claim] if claim in verdicts else known[claim] for claim in claims]


def _mine(
    study: Study, repo: str, repository: Repository, network: Network, include_tests: bool, output: Output
) -> dict[str, int]:
    resolved, rows = [_resolve(repository, claim) for claim in candidates(repository, repo)], []
    download_fixes(study, network, to_slice(repository, resolved), include_tests)
    # Git is to start again, and so see what has come.
    repository.close()
    with (
        study.progress.task(f"mining {repo.rpartition('/')[2]}", len(resolved)) as advance,
        summariser(study.dataset.shared_cache_dir, repo) as summarise,
    ):
        for row in judge(repository, resolved, summarise, include_tests):
            rows.append(row)
            advance(1)
    output.write("claims", schemas.CLAIMS, rows or [_whole_repository(repo, "no message names a fixed CVE")])
    return {}


def _whole_repository(repo: str, reason: str, detail: str | None = None) -> Row:
    return _claim_row(Claim(repo, "", mined=True), reason, detail)


def _mined(study: Study, repo: str, path: Path | UnreachableError, network: Network) -> list[Row]:
    if isinstance(path, UnreachableError):
        return [_whole_repository(repo, path.reason, str(path))]
    include_tests = study.dataset.settings["include_tests"]
    try:
        with Repository(path) as repository:
            params = {"repo": repo, "include_tests": include_tests}
            params |= {"offline": True} if Downloads(repository, repo, network).goes_without else {}
            engine = {"engine": slicing_engine().fingerprint()}
            key = Key("mine", MINING_VERSION, {"tips": digest(repository.tips())}, params, engine)
            folder = study.folder_of(key)
            artifact = open_artifact(folder) or create_artifact(
                folder, key, lambda output: _mine(study, repo, repository, network, include_tests, output)
            )
    except MissingObjectError as error:
        return [_whole_repository(repo, "history unreadable", str(error))]
    except UnreachableError as error:
        return [_whole_repository(repo, error.reason, str(error))]
    return read_rows(artifact.path("claims"))


def _located(repo: str, network: Network) -> Path | UnreachableError:
    try:
        return locate(repo, network=network)
    except UnreachableError as error:
        return error


def resolve_sources(
    study: Study, claimed: SourceClaims, screen: Screen, limit: int | None, network: Network
) -> list[Row]:
    """In the sources' order. With a `limit`, stops once that many fixes are found, and clones nothing beyond them."""
    by_repo = claimed.by_repo()

    def prepare(repo: str) -> tuple[list[Row], Path | UnreachableError | None]:
        listed = _listed(repo, by_repo.get(repo, []), screen, network)
        return listed, _located(repo, network) if repo in claimed.to_mine else None

    found = [_claim_row(Claim("", item.item), item.reason, item.detail) for item in claimed.skipped]
    commits: set[str] = set()
    pool = ThreadPoolExecutor(CLONES_AT_ONCE)
    try:
        with study.progress.task("collect", len(claimed.repos)) as advance:
            prepared = pool.map(prepare, claimed.repos) if limit is None else map(prepare, claimed.repos)
            for repo, (listed, path) in zip(claimed.repos, prepared, strict=True):
                for row in screen.recent(listed + (_mined(study, repo, path, network) if path else [])):
                    found.append(row)
                    # A merge that is skipped later counts too, so that collecting again stops at the same place.
                    if row["reason"] is None or (row["commit"] and not row["mined"]):
                        commits.add(row["commit"])
                    if len(commits) == limit:
                        return found
                advance(1)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        process.end_all()
    return found
