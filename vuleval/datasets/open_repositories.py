"""Keeps a repository open from task to task, as git remembers the objects that others are stored as changes to."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vuleval.system.git.repository import Repository
from vuleval.system.workers.forks import worker_lifetime

_kept: dict[Path, Repository] = {}


def _close_kept() -> None:
    while _kept:
        _kept.popitem()[1].close()


def repository_here(path: Path) -> Repository:
    """Only a forked worker keeps one. Any other process may outlive the build, and the clone may then change."""
    if not (lifetime := worker_lifetime()):
        return Repository(path)
    if path not in _kept:
        _close_kept()
        _kept[path] = Repository(path)
        lifetime.callback(_close_kept)
    return _kept[path]


@contextmanager
def for_task(repository: Repository) -> Iterator[Repository]:
    """Closes it at the end, unless it is kept."""
    try:
        yield repository
    finally:
        if repository not in _kept.values():
            repository.close()
