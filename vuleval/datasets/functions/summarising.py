"""Parses blobs into summaries, with engines that each process keeps from task to task."""

import gc
import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from vuleval.core.choices import BUILTIN, engine_named
from vuleval.core.records import MISSING_OBJECT
from vuleval.datasets.functions.summary_cache import SummaryCache, Version
from vuleval.languages.c.engines.registry import open_engine
from vuleval.languages.c.summaries import Engine, FileSummary
from vuleval.languages.c.syntax.engine import OutlineEngine
from vuleval.system.git.repository import Repository

_MOST_UNSAVED = 400


@cache
def slicing_engine() -> OutlineEngine:
    """Functions are cut the same way whichever engine finds their calls, so their ids never depend on it."""
    return OutlineEngine()


@cache
def engine_here(name: str) -> Engine:
    """This process's engine for building datasets. Where it can, it leaves function bodies unread."""
    return slicing_engine() if engine_named(name) == BUILTIN else open_engine(name)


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


def summarise_blobs(repository: Repository, engine: Engine, versions: Sequence[Version]) -> Iterator[FileSummary]:
    for (_, _, language), data in zip(versions, repository.read_all([v.blob for v in versions]), strict=True):
        yield FileSummary(language, failure=MISSING_OBJECT) if data is None else engine.summarise(data, language)


@contextmanager
def summariser(
    cache_dir: Path, repo: str, cache: SummaryCache | None = None
) -> Iterator[Callable[[Version, bytes], FileSummary]]:
    """Gives the slicer each file's definitions, parsing a blob only if no earlier build has."""
    cache = cache or SummaryCache(cache_dir, slicing_engine().fingerprint(), repo)
    unsaved: dict[Version, FileSummary] = {}

    def save() -> None:
        if unsaved:
            cache.store(sorted(unsaved.items(), key=lambda item: item[0].path))
            unsaved.clear()

    def summarise(version: Version, data: bytes) -> FileSummary:
        if len(unsaved) >= _MOST_UNSAVED:
            save()
        summary = unsaved.get(version) or cache.get(version)
        return summary or unsaved.setdefault(version, slicing_engine().summarise(data, version.language))

    yield summarise
    save()
