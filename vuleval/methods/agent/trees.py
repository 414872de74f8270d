"""What the episodes of one run know of their trees. Each version of a file is read and parsed once, when it is needed.

Neighbouring trees share nearly all their files, and what is known of a file is dropped with the last tree that has it.
"""

import threading
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from cachetools import LRUCache

from vuleval.core.scans import VersionedTree
from vuleval.languages.c.declared import Declared, declared_in
from vuleval.languages.c.linking.files import SourceFile
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.linking.linker import Linker
from vuleval.languages.c.paths import is_auxiliary, language_of
from vuleval.languages.c.syntax.engine import OutlineEngine
from vuleval.system.files.decoding import decode

_TEXT_BYTES = 256 * 2**20
# Functions and macros in all the call graphs together. Beyond it a graph is moved from tree to tree.
_MOST_INDEXED = 1_200_000
_WORDS = bytes(ord(it.lower()) if it.isascii() and (it.isalnum() or it == "_") else 32 for it in map(chr, range(256)))


@dataclass(eq=False)
class File:
    """One version of one file. `source` and `declared` are only for C and C++."""

    path: str
    version: str
    language: str | None
    is_auxiliary: bool
    # Its distinct words in lower case, which are a fraction of its size and rule most files out of a search.
    words: bytes | None = None
    source: SourceFile | None = None
    declared: dict[str, list[Declared]] | None = None


@dataclass(eq=False)
class _Graph:
    index: Index
    linker: Linker
    size: int = 0


@dataclass
class Library:
    """Any thread may use it. The parser and the graphs serve one at a time, under `linking`."""

    linking: threading.RLock = field(default_factory=threading.RLock)

    def __post_init__(self) -> None:
        self.engine = OutlineEngine()
        self._lock = threading.Lock()
        self._files: WeakValueDictionary[tuple[str, str], File] = WeakValueDictionary()
        self._texts: LRUCache[str, bytes] = LRUCache(_TEXT_BYTES, lambda text: len(text) + 200)
        self._trees: dict[str, Tree] = {}
        self._readers: Counter[str] = Counter()
        self._last: Tree | None = None
        # By tree, the longest unused first.
        self._graphs: dict[str, _Graph] = {}

    @contextmanager
    def opened(self, source: VersionedTree) -> Iterator["Tree"]:
        with self._lock:
            if source.id not in self._trees:
                same = self._last if self._last and self._last.source.id == source.id else None
                self._trees[source.id] = same or Tree(self, source, self._files_of(source))
            tree = self._trees[source.id]
            self._readers[source.id] += 1
        try:
            yield tree
        finally:
            with self._lock:
                self._readers[source.id] -= 1
                if not self._readers[source.id]:
                    # It keeps its files known for the next tree.
                    self._last = self._trees.pop(source.id)

    def _files_of(self, source: VersionedTree) -> dict[str, File]:
        """Sorted, as the order in which a tree lists its files could show which of them a fix added."""
        files = {}
        for key in sorted(source.versions().items()):
            if (file := self._files.get(key)) is None:
                file = self._files[key] = File(*key, language_of(key[0]), is_auxiliary(key[0]))
            files[file.path] = file
        return files

    def text(self, source: VersionedTree, file: File) -> bytes:
        with self._lock:
            text = self._texts.get(file.version)
        if text is None:
            data = source.read(file.path).replace(b"\r\n", b"\n")
            # A stray zero byte must not hide source code, which the parser reads all the same.
            is_binary = data[:8000].count(0) > (100 if file.language else 0)
            text = b"\0" if is_binary else data if data.isascii() else decode(data).encode()
            with self._lock, suppress(ValueError):
                self._texts[file.version] = text
        return text

    def graph(self, tree: "Tree") -> tuple[Index, Linker]:
        """Valid while `linking` is held."""
        if not (graph := self._graphs.pop(tree.source.id, None)):
            files = {file.path: tree.parsed(file) for file in tree.sources}
            size = sum(len(file.summary.definitions) + len(file.summary.macros) for file in files.values())
            index = self._spare_index(size)
            for path in index.files.keys() - files.keys():
                index.put_file(path, None)
            for path, file in files.items():
                if index.files.get(path) is not file:
                    index.put_file(path, file)
            graph = _Graph(index, Linker(index), size)
        self._graphs[tree.source.id] = graph
        return graph.index, graph.linker

    def _spare_index(self, size: int) -> Index:
        """Frees those of finished trees, and others until there is room. To move one costs only what differs."""
        freed = [self._graphs.pop(key) for key in list(self._graphs) if key not in self._trees]
        while self._graphs and size + sum(graph.size for graph in self._graphs.values()) > _MOST_INDEXED:
            freed.append(self._graphs.pop(next(iter(self._graphs))))
        return min(freed, key=lambda graph: abs(graph.size - size)).index if freed else Index(self.engine.read)


class Tree:
    """Only the paths in `files` can be read, and they hold no link."""

    def __init__(self, library: Library, source: VersionedTree, files: dict[str, File]) -> None:
        self.library, self.source, self.files = library, source, files
        self._paths = list(files)
        # The product's code first, then its tests, then all else.
        self.by_interest = sorted(files.values(), key=lambda file: (not file.language, file.is_auxiliary))
        self.sources = [file for file in self.by_interest if file.language]

    def under(self, folder: str) -> Sequence[str]:
        """The paths at any depth. The top is the empty folder."""
        if not folder:
            return self._paths
        return self._paths[bisect_left(self._paths, f"{folder}/") : bisect_left(self._paths, f"{folder}0")]

    def text(self, file: File) -> bytes | None:
        """In UTF-8. None for a binary file, and for one that the clone lacks."""
        with suppress(FileNotFoundError):
            return text if (text := self.library.text(self.source, file)) != b"\0" else None
        return None

    def lines(self, file: File) -> list[bytes]:
        """As in git, only a line feed ends one."""
        return text.removesuffix(b"\n").split(b"\n") if (text := self.text(file)) else []

    def words(self, file: File) -> bytes:
        if file.words is None:
            # Several threads would only do the same work over.
            with self.library.linking:
                if file.words is None:
                    file.words = b" %b " % b" ".join(set((self.text(file) or b"").translate(_WORDS).split()))
        return file.words

    def parsed(self, file: File) -> SourceFile:
        if file.source is None:
            with self.library.linking:
                file.source = file.source or SourceFile(
                    file.path, self.library.engine.summarise(self.text(file) or b"", file.language or "c")
                )
        return file.source

    def declared(self, file: File) -> dict[str, list[Declared]]:
        if file.declared is None:
            with self.library.linking:
                if file.declared is None:
                    file.declared = declared_in(self.text(file) or b"", self.parsed(file).summary.definitions)
        return file.declared
