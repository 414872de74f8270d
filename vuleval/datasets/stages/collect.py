"""The `collect` stage: what sources claim, kept in `claims.parquet`, and the fixes that follow from it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from vuleval.core.dates import date_text
from vuleval.core.errors import VulevalError
from vuleval.core.hashing import digest, opaque_id
from vuleval.core.progress import counted
from vuleval.core.records import Skipped
from vuleval.datasets.claims import SourceClaims
from vuleval.datasets.functions.downloading import download_fixes
from vuleval.datasets.repositories import download, is_synthetic, locate
from vuleval.datasets.sources.advisories import NO_COMMIT
from vuleval.datasets.sources.catalogue import download_note
from vuleval.datasets.sources.ledger import Ledger, key_of
from vuleval.datasets.sources.merges import SAME, with_merges_judged
from vuleval.datasets.sources.reading import read_sources
from vuleval.datasets.sources.resolving import DESCRIBED, description_row, resolve_sources
from vuleval.datasets.sources.screening import RULED_OUT, Screen
from vuleval.datasets.stages.imported import imported
from vuleval.datasets.stages.moving import carried_over, follow_moves, is_gone
from vuleval.datasets.stages.runner import Stage
from vuleval.datasets.study import Study, count_reasons, list_reasons
from vuleval.store import schemas
from vuleval.store.artifacts import Artifact, Key, Output
from vuleval.store.publishing import published_artifact
from vuleval.store.tables import Row, read_rows, read_table
from vuleval.system.git.downloads import Downloads
from vuleval.system.git.remotes import is_remote
from vuleval.system.git.transfers import Network

VERSION = 1


def _merged(rows: Iterable[Row], column: str) -> list[str]:
    return sorted({value for row in rows for value in row[column]})


def _build(study: Study, output: Output) -> dict[str, Any]:
    claims = study.dataset.read_claims()
    by_commit: dict[str, list[Row]] = {}
    for claim in claims:
        if claim["reason"] is None:
            by_commit.setdefault(claim["commit"], []).append(claim)
    # A hash that one repository lacks may be a fix in another, and its ids hold for it all the same.
    ids = {commit: list(same) for commit, same in by_commit.items()}
    for claim in claims:
        if claim["reason"] and not claim["mined"] and claim["revision"] in ids:
            ids[claim["revision"]].append(claim)
        elif claim["reason"] == SAME and claim["detail"] in ids:
            ids[claim["detail"]].append(claim)
    described = {claim["cves"][0]: claim for claim in claims if claim["reason"] == DESCRIBED}
    for own in ids.values():
        own += [described[cve] for cve in _merged(own, "cves") if cve in described]
    fixes: list[Row] = [
        # The same commit in two forks is one fix, whichever was collected first.
        min(same, key=lambda claim: claim["repo"])
        | {"fix_id": opaque_id(commit), "cves": _merged(ids[commit], "cves"), "cwes": _merged(ids[commit], "cwes")}
        for commit, same in by_commit.items()
    ]
    fixes.sort(key=lambda fix: (fix["repo"], fix["date"], fix["commit"]))
    fixed = set(_merged(fixes, "cves"))
    skipped = [
        asdict(Skipped("collect", claim["revision"] or claim["repo"], claim["reason"], claim["repo"], claim["detail"]))
        for claim in claims
        if claim["reason"] not in (None, DESCRIBED)
        and claim["revision"] not in (fixed if claim["reason"] == NO_COMMIT else by_commit)
    ]
    output.write("fixes", schemas.FIXES, fixes)
    output.write("skipped", schemas.SKIPPED, skipped)
    repos = {fix["repo"] for fix in fixes}
    names = {cve: claim["detail"] for cve, claim in described.items() if cve in fixed and claim["detail"]}
    return {
        "fixes": len(fixes),
        "repositories": len(repos),
        "cves": len(_merged(fixes, "cves")),
        "cwes": len(_merged(fixes, "cwes")),
        # Of what advisories name, on which label tiers rest.
        "names": digest(names)[:12] if names else None,
        "synthetic": any(map(is_synthetic, repos)),
        "skipped": count_reasons(skipped),
    }


def _nothing_left(study: Study, reasons: Mapping[str, int], example: str | None = None) -> VulevalError:
    return VulevalError(
        f"no fix is left ({list_reasons(reasons) or 'nothing was collected'}). "
        + (f"{example.rstrip('.')}. " if example else "")
        + f"{study.dataset.data_dir / 'skipped.parquet'} lists each; mend the source and collect again."
    )


def _stage(study: Study) -> Artifact:
    stage = Stage(study, Key("collect", VERSION, {"claims": study.dataset.claims_digest()}))
    artifact = stage.cached or stage.create(partial(_build, study))
    totals = artifact.summary
    fixes = counted(totals["fixes"], "fix", "fixes")
    words = f"{fixes} in {counted(totals['repositories'], 'repository', 'repositories')}"
    with carried_over(study, artifact):
        stage.show(artifact, {"fixes": "fixes.parquet"}, f"{words}, synthetic" if totals["synthetic"] else words)
    return artifact


def collected(study: Study) -> Artifact:
    """The fixes collected so far. This needs no clone."""
    if found := imported(study):
        return found
    with study.exclusively():
        artifact = _stage(study)
        if (sought := f"sought {study.dataset.name}") not in study.announced:
            study.announced.add(sought)
            repos = read_table(artifact.path("fixes"), ["repo"])["repo"].unique().to_pylist()
            if any(map(is_gone, repos)) and follow_moves(study):
                artifact = _stage(study)
    if not artifact.summary["fixes"]:
        raise _nothing_left(study, artifact.summary["skipped"])
    return artifact


@dataclass(frozen=True)
class CollectRequest:
    """`sources` are as the user typed them, with paths relative to `base`."""

    sources: Sequence[str] = ()
    repos: Sequence[str] = ()
    limit: int | None = None
    offline: bool = False
    base: Path = Path()
    # Refuse a dataset that holds fixes from anywhere else.
    alone: bool = False
    # Take every merge for a fix, as the dataset of a lock file is to be repeated exactly.
    exact: bool = False
    # Take back what these sources gave before and no longer give.
    replace: bool = False
    # Download all of each repository now, so that no later stage needs the network.
    full_clones: bool = False
    # Leave out the fixes that were committed before this.
    since: datetime | None = None


def _stored(study: Study) -> dict[tuple[str, str, bool], Row]:
    return {key_of(row): row for row in study.dataset.read_claims()}


def known_repos(study: Study) -> set[str]:
    if not study.dataset.exists:
        return set()
    with study.exclusively():
        return {repo for repo, _, _ in _stored(study)}


def _describe_only_recent(claimed: SourceClaims, screen: Screen, found: Sequence[Row]) -> None:
    """Older fixes keep their CWEs and their label tiers."""
    recent = [row for row in (*found, *screen.stored.values()) if row["commit"] and not screen.is_old(row["date"])]
    cves = set(_merged(recent, "cves"))
    for own in (claimed, *claimed.by_source.values()):
        own.descriptions = [said for said in own.descriptions if said.cve in cves]


def _fixes_in(claims: Iterable[Row]) -> set[str]:
    return {claim["commit"] for claim in claims if claim["reason"] is None}


def _check_some_use(study: Study, claimed: SourceClaims, found: Sequence[Row], claims: Sequence[Row]) -> None:
    # Advisories that name no commit are of use all the same, if they describe a fix that the dataset has.
    fixed = set(_merged((claim for claim in claims if claim["reason"] is None), "cves"))
    if not any(said.cve in fixed for said in claimed.descriptions):
        judged = {key_of(claim): claim for claim in claims}
        found = [judged[key_of(row)] for row in found]
        if all(row["reason"] not in (None, SAME) for row in found):
            raise _nothing_left(study, count_reasons(found), next((row["detail"] for row in found), None))


def _check_replaceable(claimed: SourceClaims, found: Sequence[Row]) -> None:
    """A list in the wrong folder, or a clone that is not at hand, must not empty a dataset."""
    if claimed.repos and not any(row["commit"] for row in found):
        example = next((f" {row['detail'].rstrip('.')}." for row in found if row["detail"]), "")
        raise VulevalError(f"nothing was replaced, as no fix is found ({list_reasons(count_reasons(found))}).{example}")


def _warn_of_second_names(study: Study, named: Sequence[str], claims: Sequence[Row]) -> None:
    """A folder that shares a commit with another repository is most likely a clone of it."""
    repos: dict[str, set[str]] = {}
    for claim in claims:
        if claim["commit"]:
            repos.setdefault(claim["commit"], set()).add(claim["repo"])
    for own in sorted({tuple(sorted(own)) for own in repos.values() if len(own) > 1}):
        if Path(own[0]).is_absolute() and not set(own).isdisjoint(named):
            study.progress.warn(
                f"{' and '.join(own)} share commits, but count as different projects, which 'split --by project' "
                "may put in different parts. To avoid that, give every source the same URL or path, in a new dataset."
            )


def _download_ahead(study: Study, network: Network, artifact: Artifact, named: Collection[str]) -> None:
    """So that a function-level study needs the network only for `collect`."""
    fixes = read_rows(artifact.path("fixes"), ["repo", "commit", "parent"])
    if network.full_clones:
        repos = dict.fromkeys(fix["repo"] for fix in fixes)
        # Fixes that were collected before may have lost their clone since.
        for repo in filter(is_remote, repos):
            locate(repo, network=network)
        download(network, repos, "full clones", Downloads.everything)
    elif not network.offline and not published_artifact(study.dataset, "slice"):
        own = (fix for fix in fixes if fix["repo"] in named)
        download_fixes(study, network, own, study.dataset.settings["include_tests"])


def collect(study: Study, request: CollectRequest) -> Artifact:
    """Add what the sources name to the dataset."""
    dataset = study.dataset
    if dataset.is_imported:
        raise VulevalError(f"the dataset '{dataset.name}' holds an import. Name a new one with -d.")
    network = Network(study.progress, request.offline, request.full_clones)
    claimed = read_sources(request.sources, request.repos, request.base, known_repos(study), study.progress)
    for text in claimed.warnings:
        study.progress.warn(text)
    with study.exclusively():
        follow_moves(study, claimed.repos)
        stored = _stored(study)
        if request.alone and not {repo for repo, _, _ in stored}.issubset(claimed.repos):
            raise VulevalError(f"the dataset '{dataset.name}' holds other fixes. Name a new one with -d.")
        screen, earlier = Screen(request.since, network, stored), _fixes_in(stored.values())
        needed = {claim.repo for claim in claimed.claims if not screen.presumed(claim)}.union(claimed.to_mine)
        if not request.offline and (size := download_note(needed, request.full_clones)):
            study.progress.note(f"collect: {size}{', or less with --limit' * bool(request.limit)}")
        found = resolve_sources(study, claimed, screen, request.limit, network)
        if request.since:
            _describe_only_recent(claimed, screen, found)
        # A dataset that is up to date is no failure.
        up_to_date = request.since and earlier and all(row["reason"] in RULED_OUT for row in found if row["repo"])
        # A clone that was just made may stand in for a folder that is gone.
        if follow_moves(study, claimed.repos):
            stored = _stored(study)
        # An empty revision stands for a repository that could not be mined, and the new attempt replaces it.
        for repo in {row["repo"] for row in found if row["mined"]}:
            stored.pop((repo, "", True), None)
        ledger = Ledger(study, stored, request.repos, request.since)
        if request.replace and not up_to_date:
            _check_replaceable(claimed, found)
        for row in found + [description_row(said, stored) for said in claimed.descriptions]:
            both = [row, stored.get(key_of(row), row)]
            stored[key_of(row)] = row | {"cves": _merged(both, "cves"), "cwes": _merged(both, "cwes")}
        ledger.add(claimed, found)
        # Saved before the claims gain a row and after they lose one, so that a kill leaves none without its source.
        ledger.save()
        if request.replace:
            ledger.take_back()
        elif not request.exact:
            ledger.warn_of_losses()
        claims = [stored[key] for key in sorted(stored)]
        dataset.write_claims(claims := claims if request.exact else with_merges_judged(claims, network))
        ledger.save()
        dataset.remember(**{"offline": request.offline} if request.offline or "offline" in dataset.settings else {})
        artifact = _stage(study)
        _download_ahead(study, network, artifact, claimed.repos)
    if not up_to_date:
        _check_some_use(study, claimed, found, claims)
    if request.since:
        new = counted(len(_fixes_in(claims) - earlier), "new fix", "new fixes")
        study.progress.note(f"collect: {new}, committed on or after {date_text(request.since)}")
    _warn_of_second_names(study, claimed.repos, claims)
    return artifact
