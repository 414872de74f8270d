"""Moves through a repository's snapshots by the source files that differ, and has each blob parsed once."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vuleval.core.choices import BUILTIN
from vuleval.core.records import MISSING_OBJECT
from vuleval.datasets.functions.slicing import UNPARSED
from vuleval.datasets.functions.summarising import engine_here, rare_collections, slicing_engine, summarise_blobs
from vuleval.datasets.functions.summary_cache import BodyCache, SummaryCache, Version
from vuleval.datasets.functions.texts import Texts
from vuleval.datasets.study import Study
from vuleval.languages.c.engines.cflow import TIMED_OUT
from vuleval.languages.c.linking.files import IndexedFunction
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.paths import is_auxiliary, language_of
from vuleval.languages.c.summaries import FileSummary
from vuleval.system.git.repository import MissingFolder, Repository, empty_tree
from vuleval.system.workers.pool import run_tasks

_MOST_BLOBS_PER_TASK = 400
_FEWEST_BLOBS_PER_TASK = 40
# Not worth keeping: a missing blob may be fetched, and the machine may be less busy.
_MAY_PASS = (MISSING_OBJECT, TIMED_OUT)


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


@dataclass(frozen=True)
class Codebase:
    """A repository and how to read it: all that a worker needs."""

    repo: str
    path: Path
    engine: str
    fingerprint: str
    cache_root: Path
    include_tests: bool
    # Tells one build from the next, between which the cache or the clone may have changed.
    build_id: str

    def open_cache(self) -> SummaryCache:
        return SummaryCache(self.cache_root, self.fingerprint, self.repo)


def _parse(codebase: Codebase, versions: Sequence[Version]) -> int:
    with Repository(codebase.path) as repository, rare_collections():
        parsed = zip(versions, summarise_blobs(repository, engine_here(codebase.engine), versions), strict=True)
        lasting = ((version, summary) for version, summary in parsed if summary.failure not in _MAY_PASS)
        return codebase.open_cache().store(lasting)


def _uncached(codebase: Codebase, commits: Iterable[str]) -> dict[str, Version]:
    """By key, in the order of the commits."""
    found: dict[str, Version] = {}
    with Repository(codebase.path) as repository:
        walker = TreeWalker(repository, codebase.include_tests)
        for commit in commits:
            for version in filter(None, walker.step(commit).values()):
                found.setdefault(version.key, version)
    cached = codebase.open_cache()
    return {key: version for key, version in found.items() if version not in cached}


def _batches(versions: Sequence[Version], size: int) -> Iterator[list[Version]]:
    """All versions of a file go in one."""
    batch: list[Version] = []
    for version in versions:
        if len(batch) >= size and version.path != batch[-1].path:
            yield batch
            batch = []
        batch.append(version)
    if batch:
        yield batch


def parse_snapshots(study: Study, commits: Mapping[Codebase, Sequence[str]], label: str = "deps") -> int:
    """Caches a summary of every source file of these commits, on all cores. Returns how many blobs were parsed."""
    # With fewer repositories than cores, each is listed in stretches.
    size = -(-sum(map(len, commits.values())) // study.jobs)
    stretches = [(one, some[at : at + size]) for one, some in commits.items() for at in range(0, len(some), size)]
    found: dict[Codebase, dict[str, Version]] = {codebase: {} for codebase in commits}
    with study.progress.task(f"{label}: listing", sum(map(len, commits.values()))) as advance:
        for position, versions in run_tasks(_uncached, stretches, study.jobs, study.cluster):
            codebase, stretch = stretches[position]
            found[codebase] |= versions
            advance(len(stretch))
    wanted = {codebase: sorted(found[codebase].values(), key=lambda version: version.path) for codebase in commits}
    total = sum(map(len, wanted.values()))
    size = max(_FEWEST_BLOBS_PER_TASK, min(_MOST_BLOBS_PER_TASK, total // (6 * study.jobs)))
    tasks = [(codebase, batch) for codebase in commits for batch in _batches(wanted[codebase], size)]
    parsed = 0
    with study.progress.task(f"{label}: parsing", total) as advance:
        for position, count in run_tasks(_parse, tasks, study.jobs, study.cluster):
            parsed += count
            advance(len(tasks[position][1]))
    return parsed


class Snapshot:
    """The index of one commit's sources at a time, with the caches that it is read from."""

    def __init__(self, codebase: Codebase) -> None:
        self._engine, self._cache = engine_here(codebase.engine), codebase.open_cache()
        self.repository = Repository(codebase.path)
        self.bodies = BodyCache(codebase.cache_root, codebase.fingerprint, codebase.repo, slicing_engine().read)
        self.index = Index(self.bodies.get)
        self.parsed, self._is_builtin = 0, codebase.engine == BUILTIN
        self._walker = TreeWalker(self.repository, codebase.include_tests)
        self._faults: dict[str, tuple[str, str | None]] = {}
        # A file's text, and the code of its functions by position.
        self._data: dict[str, tuple[Texts, dict[int, str]]] = {}
        self.versions: dict[str, Version] = {}

    def move_to(self, commit: str) -> None:
        for path, version in self._walker.step(commit).items():
            for table in (self._faults, self._data, self.versions):
                table.pop(path, None)
            if not version:
                self.index.put(path, None)
                continue
            if not (summary := self._cache.get(version)):
                # The cache was damaged after it was filled, or the clone lacks the blob.
                (summary,) = summarise_blobs(self.repository, self._engine, [version])
                self.parsed += summary.failure != MISSING_OBJECT
            self.versions[path] = version
            self.index.put(path, summary)
            if fault := fault_of(summary):
                self._faults[path] = fault

    def faults(self) -> Iterator[tuple[str, str, str | None]]:
        """(`OBJECT:PATH`, reason, detail) for each file or folder that could not be read in full."""
        for folder, tree in self._walker.missing.items():
            yield f"{tree}:{folder}", MISSING_OBJECT, None
        for path, fault in self._faults.items():
            yield self.item(path), *fault

    def item(self, path: str) -> str:
        return f"{self.versions[path].blob if path in self.versions else ''}:{path}"

    def code(self, function: IndexedFunction) -> str:
        path = function.file.path
        if path not in self._data:
            data, definitions = self.repository.read(self.versions[path].blob), function.file.summary.definitions
            if path in self._faults and not self._is_builtin:
                # A function that another engine has missed may still share a line with this one.
                definitions = slicing_engine().summarise(data, self.versions[path].language).definitions
            self._data[path] = Texts(data, definitions), {}
        texts, codes = self._data[path]
        if function.position not in codes:
            codes[function.position] = texts.of(function.definition)
        return codes[function.position]
