"""Finds near-copies in near-linear time: MinHash bands propose them, and the exact Jaccard index decides.

Each text needs only one near-copy as a witness. So a family of thousands costs no more than as many strangers,
where listing every pair would be quadratic.

Texts need 20 tokens. A pair at the threshold is proposed with probability 99.9%, and none that is found is false.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import count

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.intp]
Shingles = NDArray[np.uint32]

THRESHOLD = 0.7
SHINGLE_TOKENS = 3
# Shorter functions are alike by chance.
LEAST_TOKENS = 20

# Two texts at the threshold share a band with probability 1 - (1 - 0.7**4)**24 = 0.9986.
_BANDS, _ROWS = 24, 4
# Three standard deviations under the threshold.
_LEAST_AGREEMENT = 0.55
_TRIED_PER_BAND = 8
_TEXTS_AT_ONCE = 256
_QUERIES_AT_ONCE = 8192
_ODD = np.uint64(0x9E3779B97F4A7C15)
_FACTORS = np.random.RandomState(0).randint(1 << 32, size=_BANDS * _ROWS, dtype=np.uint32) | np.uint32(1)


def _mixed(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    values = (values ^ (values >> np.uint64(31))) * _ODD
    return (values ^ (values >> np.uint64(29))) * _ODD


def _shingles(numbers: Sequence[int]) -> Shingles:
    """The distinct hashes of the runs of tokens, in order."""
    tokens = np.array(numbers, dtype=np.uint64)
    runs = tokens[SHINGLE_TOKENS - 1 :]
    for offset in range(SHINGLE_TOKENS - 1):
        runs = runs * _ODD + tokens[offset : offset + len(runs)]
    hashes = np.sort((_mixed(runs) >> np.uint64(32)).astype(np.uint32))
    return hashes[np.concatenate(([True], hashes[1:] != hashes[:-1]))]


def _signatures(texts: Sequence[Shingles]) -> Shingles:
    starts, joined = np.cumsum([0, *map(len, texts[:-1])]), np.concatenate(texts)
    return np.array([np.minimum.reduceat(joined * factor, starts) for factor in _FACTORS]).T


class Shingler:
    """Takes texts one by one, and keeps no code."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = defaultdict(count(1).__next__)
        self.texts: list[Shingles] = []

    def add(self, tokens: Sequence[str]) -> int:
        """The text's number, or -1 if it is too short to compare."""
        if len(tokens) < LEAST_TOKENS:
            return -1
        self.texts.append(_shingles(list(map(self._numbers.__getitem__, tokens))))
        return len(self.texts) - 1


class NearCopies:
    def __init__(self, texts: Sequence[Shingles]) -> None:
        self._texts = texts
        self._keys = np.zeros((_BANDS, len(texts)), dtype=np.uint64)
        # One byte of each hash is enough to pass over most false candidates.
        self._sketches = np.zeros((len(texts), _BANDS * _ROWS), dtype=np.uint8)
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            block = slice(start, start + _TEXTS_AT_ONCE)
            signatures = _signatures(texts[block])
            self._sketches[block] = signatures.astype(np.uint8)
            for row in range(_ROWS):
                self._keys[:, block] = _mixed(self._keys[:, block] + signatures[:, row::_ROWS].T)

    def similarity(self, first: int, second: int) -> float:
        one, other = self._texts[first], self._texts[second]
        shared = len(np.intersect1d(one, other, assume_unique=True))
        return shared / (len(one) + len(other) - shared)

    def _candidates(self, band: int, queries: Indices, targets: Indices) -> Iterator[tuple[int, int]]:
        """Positions in `queries` and `targets`. In a crowded bucket, each band tries other members."""
        order = np.argsort(self._keys[band, targets], kind="stable")
        keys = self._keys[band, targets[order]]
        # Sorted look-ups stay in the processor's cache.
        asking = np.argsort(self._keys[band, queries], kind="stable")
        for start in range(0, len(asking), _QUERIES_AT_ONCE):
            block = asking[start : start + _QUERIES_AT_ONCE]
            first, last = (np.searchsorted(keys, self._keys[band, queries[block]], side) for side in ("left", "right"))
            row, step = np.nonzero(np.arange(_TRIED_PER_BAND) < (last - first)[:, None])
            own, other = block[row], order[first[row] + (band * _TRIED_PER_BAND + step) % (last - first)[row]]
            distinct = queries[own] != targets[other]
            own, other = own[distinct], other[distinct]
            agreement = np.mean(self._sketches[queries[own]] == self._sketches[targets[other]], axis=1)
            likely = agreement >= _LEAST_AGREEMENT
            yield from zip(own[likely].tolist(), other[likely].tolist(), strict=True)

    def witnesses(self, queries: Indices, targets: Indices, allowed: Callable[[int, int], bool]) -> dict[int, int]:
        """For each query that has one, another text among the targets that is near it.

        Both hold numbers of texts. The result and `allowed` speak of positions in them.
        """
        found: dict[int, int] = {}
        tried: set[tuple[int, int]] = set()
        waiting = np.ones(len(queries), dtype=bool)
        for band in range(_BANDS):
            left = np.flatnonzero(waiting)
            for position, target in self._candidates(band, queries[left], targets):
                query = int(left[position])
                if query in found or (query, target) in tried:
                    continue
                tried.add((query, target))
                if allowed(query, target) and self.similarity(queries[query], targets[target]) >= THRESHOLD:
                    found[query], waiting[query] = target, False
        return found
