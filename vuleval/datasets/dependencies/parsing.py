"""Fills the summary cache on all cores: each blob once, and all versions of a file in one task."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from vuleval.core.records import MISSING_OBJECT
from vuleval.datasets.dependencies.snapshots import TreeWalker
from vuleval.datasets.functions.summarising import engine_here, outline_engine, rare_collections, summarise_blobs
from vuleval.datasets.functions.summary_cache import BodyCache, SummaryCache, Version
from vuleval.datasets.study import Study
from vuleval.languages.c.engines.cflow import TIMED_OUT
from vuleval.system.git.repository import Repository
from vuleval.system.workers.pool import run_tasks

_MOST_BLOBS_PER_TASK = 400
_FEWEST_BLOBS_PER_TASK = 40
# Not worth keeping: a missing blob may be fetched, and the machine may be less busy.
_MAY_PASS = (MISSING_OBJECT, TIMED_OUT)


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

    def open_bodies(self) -> BodyCache:
        return BodyCache(self.cache_root, self.fingerprint, self.repo, outline_engine().read)


def _parse(codebase: Codebase, versions: Sequence[Version]) -> int:
    with Repository(codebase.path) as repository, rare_collections():
        parsed = zip(versions, summarise_blobs(repository, engine_here(codebase.engine), versions), strict=True)
        lasting = ((version, summary) for version, summary in parsed if summary.failure not in _MAY_PASS)
        return codebase.open_cache().store(lasting)


def _uncached(codebase: Codebase, commits: Iterable[str]) -> list[Version]:
    """In the order of the commits."""
    found: dict[str, Version] = {}
    with Repository(codebase.path) as repository:
        walker = TreeWalker(repository, codebase.include_tests)
        for commit in commits:
            for version in filter(None, walker.step(commit).values()):
                found.setdefault(version.key, version)
    cached = codebase.open_cache()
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


def parse_snapshots(study: Study, commits: Mapping[Codebase, Sequence[str]]) -> int:
    """Caches a summary of every source file of these commits. Returns how many blobs had to be parsed."""
    # With fewer repositories than cores, each is listed in stretches.
    size = -(-sum(map(len, commits.values())) // study.jobs)
    stretches = [(one, some[at : at + size]) for one, some in commits.items() for at in range(0, len(some), size)]
    listed: dict[int, list[Version]] = {}
    with study.progress.task("deps: listing", sum(map(len, commits.values()))) as advance:
        for position, versions in run_tasks(_uncached, stretches, study.jobs, study.cluster):
            listed[position] = versions
            advance(len(stretches[position][1]))
    found: dict[Codebase, dict[str, Version]] = {codebase: {} for codebase in commits}
    for position, (codebase, _) in enumerate(stretches):
        for version in listed[position]:
            found[codebase].setdefault(version.key, version)
    wanted = {codebase: sorted(found[codebase].values(), key=lambda version: version.path) for codebase in commits}
    total = sum(map(len, wanted.values()))
    size = max(_FEWEST_BLOBS_PER_TASK, min(_MOST_BLOBS_PER_TASK, total // (6 * study.jobs)))
    tasks = [(codebase, batch) for codebase in commits for batch in _batches(wanted[codebase], size)]
    parsed = 0
    with study.progress.task("deps: parsing", total) as advance:
        for position, count in run_tasks(_parse, tasks, study.jobs, study.cluster):
            parsed += count
            advance(len(tasks[position][1]))
    return parsed
