"""Notices when a clone has gained an object whose absence shaped a cached result."""

from pathlib import Path

from vuleval.core.errors import VulevalError
from vuleval.core.records import MISSING_OBJECT
from vuleval.store.artifacts import Artifact, open_artifact
from vuleval.store.tables import read_rows


def _has_any(repo: str, objects: set[str]) -> bool:
    from vuleval.datasets.repositories import locate
    from vuleval.system.git.repository import Repository

    try:
        with Repository(locate(repo, offline=True)) as repository:
            return any(map(repository.has, objects))
    except VulevalError:
        # Without its clone, the result is the best there is.
        return False


def open_current(folder: Path) -> Artifact | None:
    """None if the artifact is absent or damaged, or would now come out fuller. Some clones lack objects for good."""
    artifact = open_artifact(folder)
    if artifact is None or not artifact.has("skipped") or not artifact.rows("skipped"):
        return artifact
    missing: dict[str, set[str]] = {}
    for row in read_rows(artifact.path("skipped"), ["item", "reason", "repo", "detail", "stage"]):
        if row["reason"] == MISSING_OBJECT and row["stage"] in ("slice", "deps"):
            name = row["detail"] if row["stage"] == "slice" else row["item"].partition(":")[0]
            missing.setdefault(row["repo"], set()).update(filter(None, [name]))
    return None if any(_has_any(repo, objects) for repo, objects in missing.items()) else artifact
