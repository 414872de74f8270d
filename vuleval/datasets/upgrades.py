"""Decides whether a table that another release or parser built stays as it is.

Such a table is as good as it ever was, and stored runs rest on it. Building it again takes the clones.
"""

from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import Any

from vuleval.core.errors import SetupError, VulevalError
from vuleval.store.artifacts import Artifact
from vuleval.store.dataset import DatasetFolder
from vuleval.store.keys import Key
from vuleval.store.publishing import published_artifact
from vuleval.store.tables import read_rows


class Renewing(Enum):
    NEVER = auto()
    WITH_CLONES_AT_HAND = auto()
    CLONING = auto()


def built_otherwise(stored: Artifact, key: Key) -> bool:
    """Whether it answers the same question as the key, with other code."""
    old, new = stored.manifest["key"], key.as_json()
    return old != new and all(old[part] == new[part] for part in ("stage", "inputs", "params"))


def missing_source(dataset: DatasetFolder, renewing: Renewing) -> str | None:
    """Why the tables could not be built again in full, if there is a reason."""
    from vuleval.datasets.repositories import locate
    from vuleval.system.git.repository import Repository

    fixes = published_artifact(dataset, "collect")
    commits: dict[str, list[str]] = {}
    for fix in read_rows(fixes.path("fixes"), ["repo", "commit"]) if fixes else ():
        commits.setdefault(fix["repo"], []).append(fix["commit"])
    for repo, wanted in commits.items():
        try:
            with Repository(locate(repo, offline=renewing is not Renewing.CLONING)) as repository:
                if lost := next((commit for commit in wanted if not repository.has(commit)), None):
                    return f"{repo} lacks {lost}"
        except VulevalError:
            return f"{repo} is not at hand"
    return None


def engine_fingerprints(dataset: DatasetFolder, engine: str, ask: Callable[[], str]) -> Mapping[str, Any]:
    """Dependencies that an engine found can still be read on a machine that lacks it."""
    try:
        return {engine: ask()}
    except SetupError:
        stored = published_artifact(dataset, "deps")
        if not stored or engine not in stored.manifest["key"]["fingerprints"]:
            raise
        return stored.manifest["key"]["fingerprints"]
