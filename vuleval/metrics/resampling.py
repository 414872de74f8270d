"""The bootstrap over whole fixes. Functions of one fix share their faults, so they are no independent evidence.

Every metric is a function of weighted counts. A resample is one row of weights, so all of them are one product of
matrices.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse, special

from vuleval.core.hashing import opaque_id

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

RESAMPLES = 1000
# Beyond this, clusters share buckets at random. Buckets are as independent as clusters, and the weights stay small.
_MOST_CLUSTERS = 4096
_MOST_CELLS_AT_ONCE = 1 << 20


class Value(NamedTuple):
    value: float | None
    reason: str | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Draws:
    """A metric on the sample itself, and then on each resample. NaN where it is undefined, for `reason`."""

    values: Floats
    reason: str


def share(part: Floats, whole: Floats, reason: str) -> Draws:
    return Draws(np.divide(part, whole, out=np.full(np.shape(part), np.nan), where=whole > 0), reason)


class Resamples:
    """`clusters` names each row's fix. The same names give the same resamples, which pairs any two runs."""

    def __init__(self, clusters: Sequence[str], resamples: int = RESAMPLES, seed: int = 0) -> None:
        names = sorted(set(clusters), key=lambda name: opaque_id("cluster", name))
        self.size = max(1, min(len(names), _MOST_CLUSTERS))
        numbers = {name: number % self.size for number, name in enumerate(names)}
        self.cluster_of: Indices = np.array([numbers[name] for name in clusters], dtype=np.intp)
        # Unlike the newer generators, this one gives the same numbers in every release of NumPy.
        picks = np.random.RandomState(seed).randint(self.size, size=(resamples, self.size))
        picks += np.arange(resamples)[:, None] * self.size
        drawn = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape)
        # One column per draw. The first is the sample itself.
        self._weights = np.ascontiguousarray(np.vstack([np.ones(self.size), drawn]).T)

    def blocks(self, rows: Indices, cells: ArrayLike, width: int, amounts: ArrayLike = 1.0) -> Iterator[Floats]:
        """`totals`, a few draws at a time, for cells that are too many to hold for all."""
        values = np.broadcast_to(np.asarray(amounts, dtype=float), rows.shape)
        places = np.broadcast_to(np.asarray(cells, dtype=np.intp), rows.shape), self.cluster_of[rows]
        by_cluster = sparse.csr_matrix((values, places), shape=(width, self.size))
        step = max(1, _MOST_CELLS_AT_ONCE // width)
        for start in range(0, self._weights.shape[1], step):
            yield by_cluster @ self._weights[:, start : start + step]

    def totals(self, rows: Indices, cells: ArrayLike, width: int, amounts: ArrayLike = 1.0) -> Floats:
        """For each of `width` cells and each draw, the summed amounts of those `rows` that fall in the cell."""
        return np.hstack(list(self.blocks(rows, cells, width, amounts)))

    def total(self, rows: Indices, amounts: ArrayLike = 1.0) -> Floats:
        return self.totals(rows, 0, 1, amounts)[0]

    def clusters_among(self, rows: Indices) -> int:
        return len(np.unique(self.cluster_of[rows]))


def _tail(clusters: int) -> float:
    """The share to cut from each end for 95%. Plain percentiles are too narrow where clusters are few."""
    return float(special.ndtr(-math.sqrt(clusters / (clusters - 1)) * special.stdtrit(clusters - 1, 0.975)))


def _defined(draws: Draws) -> Floats:
    return draws.values[1:][~np.isnan(draws.values[1:])]


def estimate(draws: Draws, clusters: int) -> Value:
    """The value and its 95% interval. One cluster says nothing about spread, and so gives no interval."""
    value, resampled = float(draws.values[0]), _defined(draws)
    if math.isnan(value):
        return Value(None, draws.reason)
    if clusters < 2 or not len(resampled):
        return Value(value)
    low, high = np.quantile(resampled, [_tail(clusters), 1 - _tail(clusters)])
    return Value(value, None, min(value, float(low)), max(value, float(high)))


def with_room(share: Value, clusters: int) -> Value:
    """Resampling a share of none or all only repeats it, though 0 of 3 is far from surely 0.

    So such a share gets the exact binomial (Clopper-Pearson) interval, with each cluster as one trial.
    """
    if share.low is None or share.value not in (0, 1):
        return share
    edge = 0.025 ** (1 / clusters)
    return share._replace(low=edge) if share.value else share._replace(high=1 - edge)


class Difference(NamedTuple):
    value: Value
    # Two-sided. It is under 0.05 just when the interval leaves out zero, but for rounding at the edge.
    p: float | None


def difference(first: Draws, second: Draws, clusters: int) -> Difference:
    """First less second, on the same resamples."""
    reason = first.reason if math.isnan(first.values[0]) else second.reason
    draws = Draws(first.values - second.values, reason)
    value, resampled = estimate(draws, clusters), _defined(draws)
    if value.low is None:
        return Difference(value, None)
    tail = (1 + min(np.sum(resampled <= 1e-12), np.sum(resampled >= -1e-12))) / (1 + len(resampled))
    spread = special.ndtri(min(tail, 0.5)) * math.sqrt((clusters - 1) / clusters)
    return Difference(value, float(2 * special.stdtr(clusters - 1, spread)))
