"""Fills the summary cache on all cores: each blob once, and all versions of a file in one task."""

import gc
import multiprocessing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from vuleval.core.progress import Progress
from vuleval.core.records import MISSING_OBJECT
from vuleval.datasets.dependencies.snapshots import TreeWalker
from vuleval.datasets.functions.summarising import engine_here, outline_engine
from vuleval.datasets.functions.summary_cache import BodyCache, SummaryCache, Version
from vuleval.languages.c.engines.cflow import TIMED_OUT
from vuleval.languages.c.summaries import Engine, FileSummary
from vuleval.system.git.repository import Repository
from vuleval.system.workers.cluster import Cluster
from vuleval.system.workers.pool import run_tasks

_MOST_BLOBS_PER_TASK = 400
_FEWEST_BLOBS_PER_TASK = 40
# Not worth keeping: a missing blob may be fetched, and the machine may be less busy.
_MAY_PASS = (MISSING_OBJECT, TIMED_OUT)


@dataclass(frozen=True)
class Source:
    """A repository and how to read it: all that a worker needs."""

    repo: str
    path: Path
    engine: str
    fingerprint: str
    cache_root: Path
    include_tests: bool

    def open_cache(self) -> SummaryCache:
        return SummaryCache(self.cache_root, self.fingerprint, self.repo)

    def open_bodies(self) -> BodyCache:
        return BodyCache(self.cache_root, self.fingerprint, self.repo, outline_engine().read)


@contextmanager
def rare_collections() -> Iterator[None]:
    """Summaries are millions of small tuples without cycles, which the garbage collector would scan again and again."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000, 20, 20)
    try:
        yield
    finally:
        if multiprocessing.parent_process():
            # What a worker keeps for its next task need not be scanned then, or when the worker exits.
            gc.freeze()
        gc.set_threshold(*thresholds)


def collect_now() -> None:
    """Frees what `rare_collections` has put out of the collector's reach, and is no longer used."""
    if multiprocessing.parent_process():
        gc.unfreeze()
        gc.collect()


def summarise(repository: Repository, engine: Engine, version: Version) -> FileSummary:
    return next(_summarise_all(repository, engine, [version]))


def _summarise_all(repository: Repository, engine: Engine, versions: Sequence[Version]) -> Iterator[FileSummary]:
    for (_, _, language), data in zip(versions, repository.read_all([v.blob for v in versions]), strict=True):
        yield FileSummary(language, failure=MISSING_OBJECT) if data is None else engine.summarise(data, language)


def _parse(source: Source, versions: Sequence[Version]) -> int:
    parsed = 0

    def summaries(repository: Repository) -> Iterator[tuple[Version, FileSummary]]:
        nonlocal parsed
        engine = engine_here(source.engine)
        for version, summary in zip(versions, _summarise_all(repository, engine, versions), strict=True):
            if summary.failure not in _MAY_PASS:
                parsed += 1
                yield version, summary

    with Repository(source.path) as repository, rare_collections():
        source.open_cache().store(summaries(repository))
    return parsed


def _uncached(source: Source, commits: Iterable[str]) -> list[Version]:
    """In the order of the commits."""
    found: dict[str, Version] = {}
    with Repository(source.path) as repository:
        walker = TreeWalker(repository, source.include_tests)
        for commit in commits:
            for version in filter(None, walker.step(commit).values()):
                found.setdefault(version.key, version)
    cached = source.open_cache()
    return [version for version in found.values() if version not in cached]


def _batches(versions: Sequence[Version], size: int) -> Iterator[list[Version]]:
    batch: list[Version] = []
    for version in versions:
        if len(batch) >= size and version.path != batch[-1].path:
            yield batch
            batch = []
        batch.append(version)
    if batch:
        yield batch


def parse_snapshots(
    commits: Mapping[Source, Sequence[str]], jobs: int, cluster: Cluster | None, progress: Progress
) -> int:
    """Caches a summary of every source file of these commits. Returns how many blobs had to be parsed."""
    # With fewer repositories than cores, each is listed in stretches.
    size = -(-sum(map(len, commits.values())) // jobs)
    stretches = [(source, some[at : at + size]) for source, some in commits.items() for at in range(0, len(some), size)]
    listed: dict[int, list[Version]] = {}
    with progress.task("deps: listing", sum(map(len, commits.values()))) as advance:
        for position, versions in run_tasks(_uncached, stretches, jobs, cluster):
            listed[position] = versions
            advance(len(stretches[position][1]))
    found: dict[Source, dict[str, Version]] = {source: {} for source in commits}
    for position, (source, _) in enumerate(stretches):
        for version in listed[position]:
            found[source].setdefault(version.key, version)
    wanted = {source: sorted(found[source].values(), key=lambda version: version.path) for source in commits}
    total = sum(map(len, wanted.values()))
    size = max(_FEWEST_BLOBS_PER_TASK, min(_MOST_BLOBS_PER_TASK, total // (6 * jobs)))
    tasks = [(source, batch) for source in commits for batch in _batches(wanted[source], size)]
    parsed = 0
    with progress.task("deps: parsing", total) as advance:
        for position, count in run_tasks(_parse, tasks, jobs, cluster):
            parsed += count
            advance(len(tasks[position][1]))
    return parsed
