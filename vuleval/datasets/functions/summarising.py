"""Gives the slicer each file's definitions, parsing a blob only if no earlier build has."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from vuleval.core.engines import BUILTIN, engine_named
from vuleval.datasets.functions.summary_cache import SummaryCache, Version
from vuleval.languages.c.engines.registry import open_engine
from vuleval.languages.c.summaries import Engine, FileSummary
from vuleval.languages.c.syntax.engine import OutlineEngine

_MOST_UNSAVED = 400


@cache
def outline_engine() -> OutlineEngine:
    return OutlineEngine()


@cache
def engine_here(name: str) -> Engine:
    """This process's engine for building datasets. Where it can, it leaves function bodies unread."""
    return outline_engine() if engine_named(name) == BUILTIN else open_engine(name)


def slicing_engine() -> Engine:
    """Functions are cut the same way whichever engine finds their calls, so their ids never depend on it."""
    return engine_here(BUILTIN)


@contextmanager
def summariser(cache_dir: Path, repo: str) -> Iterator[Callable[[Version, bytes], FileSummary]]:
    cache = SummaryCache(cache_dir, slicing_engine().fingerprint(), repo)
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
