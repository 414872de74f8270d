"""Moves through a repository's commits by the source files that differ."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from vuleval.datasets.functions.summary_cache import Version
from vuleval.languages.c.paths import is_auxiliary, language_to_link, may_be_table
from vuleval.system.git.repository import MissingFolder, Repository, empty_tree


def is_linked(path: str, include_tests: bool) -> bool:
    return bool(language_to_link(path)) and (include_tests or not is_auxiliary(path))


class TreeWalker:
    """Remembers the last snapshot, so that a step reads only the folders that changed."""

    def __init__(self, repository: Repository, include_tests: bool) -> None:
        self._repository = repository
        self._include_tests = include_tests
        self._tree: str | None = None
        # Folders and tables of this snapshot that the clone lacks, with their ids.
        self.missing: dict[str, str] = {}

    def step(self, commit: str) -> dict[str, Version | None]:
        """Each path that differs from the last snapshot, with its version here or None if it is gone."""
        found = self._repository.commit(commit)
        old_tree, self._tree = self._tree or empty_tree(commit), found.tree if found else "0" * len(commit)
        versions: dict[str, Version | None] = {}
        for change in self._repository.differences(old_tree, self._tree):
            if isinstance(change, MissingFolder):
                if change.in_old_tree:
                    self.missing.pop(change.path, None)
                elif is_linked(f"{change.path}a.c", self._include_tests):
                    self.missing[change.path] = change.tree
                continue
            path = change.new_path or change.old_path or ""
            if (language := language_to_link(path)) and is_linked(path, self._include_tests):
                # In a tree that is out of order, git may see one file come and also go.
                versions[path] = Version(path, change.new_blob, language) if change.new_blob else versions.get(path)
        for path in filter(may_be_table, versions) if self._repository.is_in_part else ():
            # Earlier releases downloaded none, and their clones must still serve without a network.
            self.missing.pop(path, None)
            if (version := versions[path]) and not self._repository.has(version.blob):
                versions[path], self.missing[path] = None, version.blob
        return versions


def in_history_order(repository: Repository, fixes: Sequence[Mapping[str, Any]]) -> list[Any]:
    """By date. A rebased series shares one date, and only its own order keeps each snapshot close to the last."""
    sharing = Counter(fix["date"] for fix in fixes)
    depths: dict[str, int] = {}

    def depth(fix: Mapping[str, Any]) -> int:
        """Grows along a line of commits with its date."""
        chain, name = [], fix["commit"]
        while name not in depths and (found := repository.commit(name)) and found.date == fix["date"]:
            chain.append(name)
            name = found.parents[0] if found.parents else ""
        for count, commit in enumerate(reversed(chain), depths.get(name, 0) + 1):
            depths[commit] = count
        return depths.get(fix["commit"], 0)

    return sorted(fixes, key=lambda fix: (fix["date"], depth(fix) if sharing[fix["date"]] > 1 else 0, fix["fix_id"]))
