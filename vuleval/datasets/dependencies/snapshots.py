"""Moves through a repository's snapshots by the source files that differ between them."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from vuleval.core.records import MISSING_OBJECT
from vuleval.datasets.functions.labelling import whole_lines
from vuleval.datasets.functions.slicing import UNPARSED
from vuleval.datasets.functions.summary_cache import Version
from vuleval.languages.c.linking.files import IndexedFunction
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.paths import is_auxiliary, language_of
from vuleval.languages.c.summaries import FileSummary
from vuleval.system.git.repository import MissingFolder, Repository, empty_tree


class TreeWalker:
    """Remembers the last snapshot, so that a step reads only the folders that changed."""

    def __init__(self, repository: Repository, include_tests: bool) -> None:
        self._repository = repository
        self._include_tests = include_tests
        self._tree: str | None = None
        # Folders of this snapshot that the clone lacks, with their tree ids.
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
                elif self._is_wanted(f"{change.path}a.c"):
                    self.missing[change.path] = change.tree
                continue
            path = change.new_path or change.old_path or ""
            if (language := language_of(path)) and self._is_wanted(path):
                # In a tree that is out of order, git may see one file come and also go.
                versions[path] = Version(path, change.new_blob, language) if change.new_blob else versions.get(path)
        return versions

    def _is_wanted(self, path: str) -> bool:
        return self._include_tests or not is_auxiliary(path)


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


def fault_of(summary: FileSummary) -> tuple[str, str | None] | None:
    """(a fixed phrase, detail) if some of the file's functions or calls may be missing."""
    if summary.failure:
        return summary.failure, None
    if summary.unparsed:
        return UNPARSED, "lines " + ", ".join(f"{first}-{last}" for first, last in summary.unparsed)
    return None


class Snapshot:
    """The index of one commit's sources at a time."""

    def __init__(
        self, repository: Repository, summarise: Callable[[Version], FileSummary], index: Index, include_tests: bool
    ) -> None:
        self._repository = repository
        self._summarise = summarise
        self._walker = TreeWalker(repository, include_tests)
        self._faults: dict[str, tuple[str, str | None]] = {}
        # A file's bytes, and the code of its functions by position.
        self._data: dict[str, tuple[bytes, dict[int, str]]] = {}
        self.versions: dict[str, Version] = {}
        self.index = index

    def move_to(self, commit: str) -> None:
        for path, version in self._walker.step(commit).items():
            for table in (self._faults, self._data, self.versions):
                table.pop(path, None)
            summary = self._summarise(version) if version else None
            if version and summary:
                self.versions[path] = version
                if fault := fault_of(summary):
                    self._faults[path] = fault
            self.index.put(path, summary)

    def faults(self) -> Iterator[tuple[str, str, str | None]]:
        """(`OBJECT:PATH`, reason, detail) for each file or folder that could not be read in full."""
        for folder, tree in self._walker.missing.items():
            yield f"{tree}:{folder}", MISSING_OBJECT, None
        for path, fault in self._faults.items():
            yield self.item(path), *fault

    def item(self, path: str) -> str:
        return f"{self.versions[path].blob if path in self.versions else ''}:{path}"

    def code(self, function: IndexedFunction) -> str:
        """The whole lines that it stands on."""
        path = function.file.path
        if path not in self._data:
            self._data[path] = self._repository.read(self.versions[path].blob), {}
        data, codes = self._data[path]
        if function.position not in codes:
            codes[function.position] = whole_lines(data, function.definition)
        return codes[function.position]
