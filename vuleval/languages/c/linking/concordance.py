"""For each word, the files that may use it in a given way. One serves any number of a repository's trees."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from vuleval.languages.c.linking.survey import HASH_BITS, Kind, key_of
from vuleval.languages.c.summaries import Macro
from vuleval.languages.c.syntax.directives import read_directive

# Sorted. The upper half of each is a survey's key, and the lower half the number of its file.
Entries = NDArray[np.uint64]
_FILE = 2**32 - 1
_REMEMBERED = 1 << 16
# It parts a file's definitions of macros.
BETWEEN = "\n\0"


def entries_of(surveys: Sequence[tuple[int, NDArray[np.uint32]]]) -> Entries:
    """From each file's number and keys."""
    entries, start = np.empty(sum(len(keys) for _, keys in surveys), np.uint64), 0
    for number, keys in surveys:
        entries[start : (start := start + len(keys))] = keys.astype(np.uint64) << np.uint64(32) | np.uint64(number)
    entries.sort()
    return entries


class Concordance:
    """`defines` gives the `#define`s of the file with that number. All that it says may be true of any version."""

    def __init__(self, paths: Sequence[str], entries: Entries, defines: Callable[[int], str] = lambda _: "") -> None:
        self.all_paths, self._entries, self._defines = paths, entries, defines
        self._sorted = entries.data
        # These are asked about every name in every function that is linked.
        self.may_be = cache(lambda kind: lru_cache(_REMEMBERED)(partial(self.has, kind)))
        kinds = Kind.MACRO, Kind.WORDY_MACRO, Kind.FUNCTION
        self.may_be_macro, self.may_be_wordy, self.may_be_function = map(self.may_be, kinds)

    def has(self, kind: Kind, word: str) -> bool:
        key = key_of(kind, word)
        at = bisect_left(self._sorted, key << 32)
        return at < len(self._sorted) and self._sorted[at] >> 32 == key

    def _span(self, kind: Kind, word: str) -> slice:
        entries, least = self._sorted, key_of(kind, word) << 32
        start = bisect_left(entries, least)
        if start == len(entries) or entries[start] > least | _FILE:
            return slice(0)
        return slice(start, bisect_left(entries, least + _FILE + 1, start))

    def _numbers(self, kind: Kind, word: str) -> list[int]:
        return [entry & _FILE for entry in self._sorted[self._span(kind, word)]]

    def paths(self, kind: Kind, word: str) -> list[str]:
        return list(map(self.all_paths.__getitem__, self._numbers(kind, word)))

    def writers(self, word: str) -> set[str]:
        """The files in which a function may write it."""
        return {*self.paths(Kind.IN_BODY, word), *self.paths(Kind.OUTSIDE, word)}

    def writing(self, words: Iterable[str]) -> int:
        """A bit for each of the `writers` of any of them. Common words take no longer so, and need little memory."""
        found = np.zeros(len(self.all_paths), bool)
        for span in (self._span(kind, word) for word in words for kind in (Kind.IN_BODY, Kind.OUTSIDE)):
            if span.stop:
                found[self._entries[span].astype(np.uint32)] = True
        return int.from_bytes(np.packbits(found, bitorder="little").tobytes(), "little")

    def paths_in(self, bits: int) -> list[str]:
        packed = np.frombuffer(bits.to_bytes(len(self.all_paths) // 8 + 1, "little"), np.uint8)
        return [self.all_paths[number] for number in np.unpackbits(packed, bitorder="little").nonzero()[0].tolist()]

    def _of_kind(self, kind: Kind) -> Entries:
        start, end = (bisect_left(self._sorted, at << HASH_BITS + 32) for at in (kind, kind + 1))
        return self._entries[start:end]

    def making_names(self) -> list[str]:
        """The files in which one of the project's macros may make a function's name."""
        makers, macros = self._of_kind(Kind.MAKER), self._of_kind(Kind.MACRO)
        least = (makers & ~np.uint64(_FILE)) + np.uint64(Kind.MACRO - Kind.MAKER << HASH_BITS + 32)
        known = macros.searchsorted(least) < macros.searchsorted(least + np.uint64(_FILE))
        return sorted({self.all_paths[entry & _FILE] for entry in makers[known].tolist()})

    def macros(self, kind: Kind, word: str, text: str = "") -> Iterator[tuple[str, Macro]]:
        """Each with its file: those that have the word, or else the text, in the files that use the word so."""
        for number in dict.fromkeys(self._numbers(kind, word)):
            for define in _having(self._defines(number), text or word):
                if macro := read_directive(define, 0)[0].macro:
                    yield self.all_paths[number], macro


def _having(defines: str, text: str) -> Iterable[str]:
    if not text.isascii():
        return filter(None, defines.split(BETWEEN))
    found, at, is_name = [], 0, text.isidentifier()
    while (at := defines.find(text, at)) >= 0:
        end = at + len(text)
        if not (is_name and (defines[at - 1].isalpha() or f"a{defines[end : end + 1] or ' '}".isidentifier())):
            end = stop if (stop := defines.find(BETWEEN, end)) >= 0 else len(defines)
            found.append(defines[defines.rfind("\0", 0, at) + 1 : end])
        at = end
    return found
