"""The one call graph of a run's episodes, which is moved to whichever tree is asked about."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple, Protocol
from weakref import WeakKeyDictionary, WeakSet

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from vuleval.core.progress import Progress
from vuleval.languages.c.declared import Declared, declared_in
from vuleval.languages.c.linking.concordance import BETWEEN, Concordance, entries_of
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.linking.survey import Kind, Survey, key_of
from vuleval.languages.c.summaries import FileSummary
from vuleval.languages.c.syntax.engine import OutlineEngine
from vuleval.system.workers.pool import run_tasks

# Of functions and macros, and of declared names.
_MOST_OUTLINED, _MOST_DECLARED = 200_000, 500_000
# With fewer files, starting workers and showing progress are not worth it.
_MANY_FILES = 3000
_FILES_PER_TASK, _TASKS_AT_ONCE = 25, 32


class Source(Protocol):
    """One version of one file."""

    path: str
    language: str | None


class Sources(Protocol):
    """One tree."""

    @property
    def sources(self) -> Sequence[Source]: ...

    def code(self, path: str) -> bytes: ...


class _Surveyed(NamedTuple):
    keys: NDArray[np.uint32]
    defines: str
    includes: tuple[str, ...]


def _survey(texts: Iterable[bytes]) -> list[_Surveyed]:
    found = []
    for text in texts:
        includes = (survey := Survey()).add(text)
        found.append(_Surveyed(np.sort(survey.keys()), BETWEEN.join(survey.defines), includes))
    return found


class Graph:
    """It serves one thread at a time. What it knows of a file is dropped with the last tree that has it."""

    def __init__(self, jobs: int, progress: Progress) -> None:
        self._jobs, self._progress, self._engine = jobs, progress, OutlineEngine()
        self._surveys: WeakKeyDictionary[Source, _Surveyed] = WeakKeyDictionary()
        self._summaries: LRUCache[Source, FileSummary] = LRUCache(
            _MOST_OUTLINED, lambda it: min(5 + len(it.definitions) + len(it.macros), _MOST_OUTLINED)
        )
        self._declared: LRUCache[Source, dict[str, list[Declared]]] = LRUCache(
            _MOST_DECLARED, lambda it: min(5 + len(it), _MOST_DECLARED)
        )
        self._indexed: WeakSet[Source] = WeakSet()
        self._tree: Sources | None = None
        self._files: Mapping[str, Source] = {}
        self.index = Index.of({})

    def move_to(self, tree: Sources) -> None:
        if tree is self._tree:
            return
        self._tree, files = None, {file.path: file for file in tree.sources}
        if not all(map(self._indexed.__contains__, tree.sources)):
            self._survey(tree, [file for file in tree.sources if file not in self._surveys])
            self._index_anew()
        for path in self._files.keys() - files.keys():
            self.index.put(path, None)
        for path, file in files.items():
            if self._files.get(path) is not file:
                self.index.put(path, self._surveys[file].includes)
        self._tree, self._files = tree, files

    def _survey(self, tree: Sources, files: Sequence[Source]) -> None:
        jobs, progress = (self._jobs, self._progress) if len(files) >= _MANY_FILES else (1, Progress())
        batches = (files[at : at + _FILES_PER_TASK] for at in range(0, len(files), _FILES_PER_TASK))
        with progress.task("agent: surveying", len(files)) as advance:
            while some := list(islice(batches, _TASKS_AT_ONCE)):
                tasks = [([tree.code(file.path) for file in batch],) for batch in some]
                for at, found in run_tasks(_survey, tasks, jobs):
                    self._surveys.update(zip(some[at], found, strict=True))
                    advance(len(found))

    def _index_anew(self) -> None:
        """For all trees that are open, so that episodes may take turns."""
        self.index, self._files, known = Index.of({}), {}, list(self._surveys.items())
        entries = entries_of([(number, survey.keys) for number, (_, survey) in enumerate(known)])
        defines = [survey.defines for _, survey in known]
        concordance = Concordance([file.path for file, _ in known], entries, defines.__getitem__)
        self.index = Index(concordance, self._outline, self._engine.read)
        self._indexed = WeakSet(self._surveys)

    def _outline(self, path: str) -> FileSummary:
        assert self._tree
        if (file := self._files[path]) not in self._summaries:
            self._summaries[file] = self._engine.summarise(self._tree.code(path), file.language or "c")
        return self._summaries[file]

    def declared(self, path: str) -> dict[str, list[Declared]]:
        assert self._tree
        if (file := self._files[path]) not in self._declared:
            self._declared[file] = declared_in(self._tree.code(path), self.index.files[path].summary.definitions)
        return self._declared[file]

    def using(self, name: str, *kinds: Kind) -> Iterator[str]:
        """The paths whose files in this tree may use a name so, whichever other trees are open."""
        for kind in kinds:
            key = np.uint32(key_of(kind, name))
            for path in filter(self._files.__contains__, self.index.concordance.paths(kind, name)):
                keys = self._surveys[self._files[path]].keys
                yield from [path] if keys.searchsorted(key) < keys.searchsorted(key, "right") else ()
