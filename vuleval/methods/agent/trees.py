"""What the episodes of one run know of their trees. Each version of a file is read and parsed when it is needed.

Neighbouring trees share nearly all their files, and what is known of a file is dropped with the last tree that has it.
"""

import threading
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from weakref import WeakValueDictionary

from cachetools import LRUCache

from vuleval.core.progress import Progress
from vuleval.core.scans import VersionedTree
from vuleval.languages.c.paths import is_auxiliary, language_of
from vuleval.methods.agent.graphs import Graph
from vuleval.system.files.decoding import decode

_TEXT_BYTES = 256 * 2**20
_WORDS = bytes(ord(it.lower()) if it.isascii() and (it.isalnum() or it == "_") else 32 for it in map(chr, range(256)))


@dataclass(eq=False)
class File:
    """One version of one file."""

    path: str
    version: str
    language: str | None
    is_auxiliary: bool
    # Its distinct words in lower case, which are a fraction of its size and rule most files out of a search.
    words: bytes | None = None


class Library:
    """Any thread may use it. The graph serves one at a time, under `linking`."""

    def __init__(self, jobs: int = 1, progress: Progress | None = None) -> None:
        self.linking, self.graph = threading.RLock(), Graph(jobs, progress or Progress())
        self._lock = threading.Lock()
        self._files: WeakValueDictionary[tuple[str, str], File] = WeakValueDictionary()
        self._texts: LRUCache[str, bytes] = LRUCache(_TEXT_BYTES, lambda text: len(text) + 200)
        self._trees: dict[str, Tree] = {}
        self._readers: Counter[str] = Counter()
        self._last: Tree | None = None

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

    def code(self, path: str) -> bytes:
        return self.text(self.files[path]) or b""

    @contextmanager
    def linked(self) -> Iterator[Graph]:
        with self.library.linking:
            self.library.graph.move_to(self)
            yield self.library.graph
