"""Finds the repository that a `repo` cell names, and downloads what a stage is about to read in it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from vuleval.core.progress import counted
from vuleval.datasets import fixture
from vuleval.system.git.clones import clone_path, ensure_clone
from vuleval.system.git.downloads import Downloads, Wanted
from vuleval.system.git.remotes import SYNTHETIC
from vuleval.system.git.repository import Repository, git_dir_of
from vuleval.system.git.transfers import Network
from vuleval.system.process import in_threads

CLONES_AT_ONCE = 4


def is_synthetic(repo: str) -> bool:
    """Whether it is one of the embedded fixture's projects, whose code and CVE ids are made up."""
    return repo.startswith(SYNTHETIC)


def locate(repo: str, *, offline: bool = False, network: Network | None = None) -> Path:
    """The repository's folder, cloned or built if need be. Raises `transfers.UnreachableError`.

    A new clone may hold only commits. Download its folders and files before reading them.
    """
    if is_synthetic(repo):
        return fixture.fixture_repository(repo)
    network = network or Network()
    return ensure_clone(repo, offline=offline or network.offline, network=network)


def download(network: Network, repos: Iterable[str], what: str, get: Callable[[Downloads], object]) -> None:
    """Calls `get` for each of the repositories that is at hand as a partial clone, several at a time."""

    def received(repo: str, _: object = None) -> list[int]:
        with Repository(clone_path(repo)) as repository:
            downloads = Downloads(repository, repo, network)
            if downloads.is_partial:
                get(downloads)
            return [downloads.received]

    at_hand = [repo for repo in repos if not is_synthetic(repo) and git_dir_of(clone_path(repo))]
    with network.progress.task(f"downloading {what}", len(at_hand)) as advance:
        sizes = []
        # When a thread fails, every transfer is ended. Mining, which asks for one, goes on beside other clones.
        for size in received(*at_hand) if len(at_hand) == 1 else in_threads(received, at_hand, CLONES_AT_ONCE):
            sizes += [size] * bool(size)
            advance(1)
    if sizes:
        amount = f"{sum(sizes) / 1e6:,.1f} MB" if sum(sizes) >= 1e6 else f"{-(-sum(sizes) // 1000)} kB"
        network.progress.note(f"downloaded {what}: {amount} from {counted(len(sizes), 'repository', 'repositories')}")


def parents_of(fixes: Iterable[Mapping[str, Any]]) -> dict[str, list[str]]:
    """By repository."""
    parents: dict[str, list[str]] = {}
    for fix in fixes:
        parents.setdefault(fix["repo"], []).append(fix["parent"])
    return parents


def download_trees(
    network: Network, commits: Mapping[str, Collection[str]], wanted: Wanted = bool, spare: Wanted | None = None
) -> None:
    """The wanted files of each repository's commits, by default all. A step can do without the `spare` ones."""
    download(network, commits, "source trees", lambda it: it.trees(commits[it.repo], wanted, spare))
