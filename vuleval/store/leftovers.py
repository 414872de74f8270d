"""Finds and clears the unfinished writes of commands that were killed."""

import shutil
from contextlib import suppress
from pathlib import Path

from vuleval.store.atomic import REPLACED, TEMPORARY
from vuleval.store.presence import alone, has_been_used

# Where stages write. A walk of the whole workspace would also list each of a million stored replies.
_PLACES = (
    "data/*",
    "data/*/splits",
    "data/*/.cache",
    "data/*/.cache/*",
    "data/*/.cache/shards/*",
    "data/.cache/summaries-*/*/*",
    "data/.cache/summaries-*/*/*/bodies",
    "results/*",
    "results/*/runs",
    "results/*/.cache",
    "results/*/.cache/*",
)
_HASH = "[0-9a-f]" * 12


def _found(workspace: Path, pattern: str) -> list[Path]:
    return sorted(path for place in _PLACES for path in workspace.glob(f"{place}/{pattern}"))


def _origin(replaced: Path) -> Path:
    return replaced.with_name(replaced.name.split("-", 2)[2])


def remove(path: Path) -> None:
    """A link is removed, and never followed."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def leftovers(workspace: Path) -> list[Path]:
    """While a command is at work, some of these are its own."""
    replaced = [path for path in _found(workspace, f"{REPLACED}{_HASH}-*") if _origin(path).exists()]
    return _found(workspace, TEMPORARY + _HASH) + replaced


def put_back(workspace: Path) -> None:
    """Returns each folder that was moved aside for a successor that never came."""
    for path in _found(workspace, f"{REPLACED}{_HASH}-*"):
        if not _origin(path).exists():
            path.rename(_origin(path))


def tidy(workspace: Path) -> None:
    """Only if no command is at work. What cannot be cleared now harms nothing, and waits for the next time."""
    if not has_been_used(workspace):
        return
    with suppress(OSError), alone(workspace / "data") as free:
        if free:
            put_back(workspace)
            for path in leftovers(workspace):
                remove(path)
