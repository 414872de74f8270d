"""Finds the repository that a `repo` cell names."""

from pathlib import Path

from vuleval.datasets import fixture
from vuleval.system.git.clones import ensure_clone
from vuleval.system.git.remotes import SYNTHETIC


def is_synthetic(repo: str) -> bool:
    """Whether it is one of the embedded fixture's projects, whose code and CVE ids are made up."""
    return repo.startswith(SYNTHETIC)


def locate(repo: str, *, offline: bool = False) -> Path:
    """The repository's folder, cloned or built if need be. Raises `clones.UnreachableError`."""
    if is_synthetic(repo):
        return fixture.fixture_repository(repo)
    return ensure_clone(repo, offline=offline)
