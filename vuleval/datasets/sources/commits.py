"""Asks a repository whether a claimed fix exists, and for its parent and date."""

from typing import Any

from vuleval.datasets.claims import Claim
from vuleval.system.git.repository import Repository

NOT_FOUND = "commit not found"
NO_PARENT = "parent missing from the clone"
ROOT = "root commit"
RELEASE = "release commit"


def claim_row(claim: Claim, reason: str | None = None, detail: str | None = None) -> dict[str, Any]:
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


def resolve(repository: Repository, claim: Claim) -> dict[str, Any]:
    commit = repository.commit(claim.revision)
    if commit is None:
        return claim_row(claim, NOT_FOUND, f"{claim.repo} has no one commit named {claim.revision}")
    if claim.advised:
        from vuleval.datasets.sources.messages import is_announcement

        if is_announcement(commit.message):
            return claim_row(claim, RELEASE, commit.message.strip().partition("\n")[0])
    if not commit.parents:
        return claim_row(claim, ROOT, f"{commit.id} has no parent to compare with")
    if repository.commit(commit.parents[0]) is None:
        return claim_row(claim, NO_PARENT, f"{claim.repo} lacks {commit.parents[0]}: run git fetch --unshallow in it")
    return claim_row(claim) | {"commit": commit.id, "parent": commit.parents[0], "date": commit.date}
