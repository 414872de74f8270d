"""Where the functions of a tree's files stand. Trees share most files, and each is parsed once."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from vuleval.core.scans import Scan, VersionedTree
from vuleval.datasets.functions.labelling import Excerpt, functions_of
from vuleval.datasets.functions.slicing import Summarise
from vuleval.datasets.functions.summary_cache import Version
from vuleval.languages.c.paths import language_of
from vuleval.languages.c.summaries import FileSummary

# Every tree of a project asks about the same paths.
_language_of = lru_cache(maxsize=1 << 17)(language_of)


def number_of(*names: object) -> int:
    """The same for a file, or a function, in both trees of a fix."""
    return int.from_bytes(blake2b(ascii(names).encode(), digest_size=8).digest(), signed=True)


class Span(NamedTuple):
    """One function. `ordinal` tells apart those of one name in a file."""

    first: int
    last: int
    name: str
    ordinal: int

    @classmethod
    def of(cls, function: Excerpt) -> "Span":
        return cls(function.definition.start_line, function.definition.end_line, function.name, function.ordinal)


class Outline(NamedTuple):
    language: str
    spans: Sequence[Span]

    def around(self, line: int) -> Span | None:
        at = bisect_right(self.spans, line, key=lambda span: span.first)
        return self.spans[at - 1] if at and line <= self.spans[at - 1].last else None


def sources_of(scan: Scan) -> Iterator[Version]:
    """The C and C++ files to look at."""
    versions = scan.tree.versions()
    for path in scan.files or versions:
        if language := _language_of(path):
            yield Version(path, versions[path], language)


class Outlines:
    """`prepare` parses many files ahead, so that `summarise` only has to fetch them."""

    def __init__(self, summarise: Summarise, prepare: Callable[[Sequence[Version]], None] = lambda _: None) -> None:
        self._summarise, self._prepare = summarise, prepare
        self._known: dict[str, Outline] = {}

    def prepare(self, versions: Iterable[Version]) -> None:
        self._prepare([version for version in versions if version.key not in self._known])

    def functions(self, tree: VersionedTree, version: Version) -> list[Excerpt]:
        """None, if the clone lacks the file."""
        try:
            data = tree.read(version.path)
            summary = self._summarise(version, data)
        except FileNotFoundError:
            data, summary = b"", FileSummary(version.language)
        found = functions_of(0, data, summary)
        self._known[version.key] = Outline(summary.language, sorted(map(Span.of, found)))
        return found

    def of(self, tree: VersionedTree, version: Version) -> Outline:
        if version.key not in self._known:
            self.functions(tree, version)
        return self._known[version.key]
