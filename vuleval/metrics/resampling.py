"""The bootstrap over whole fixes. Functions of one fix share their faults, so they are no independent evidence.

Every metric is a function of weighted counts. A resample is one row of weights, so all of them are one product of
matrices.

Resampling only repeats what a sample holds, and a few fixes often lack the rare case. So an interval's lower end allows
for one unseen fix that goes badly, and its upper end for one that goes well. Where each fix is one hit or one miss,
and all are alike, that is the exact binomial (Clopper-Pearson) interval.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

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
    # The values with one unseen fix that lowers them, and with one that raises them. None treats them as shares.
    bounds: tuple[Floats, Floats] | None = None

    @property
    def varies(self) -> bool:
        return bool(np.any(np.abs(self.values - self.values[0]) > 1e-12))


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

    def clusters_among(self, rows: Indices, amounts: ArrayLike = 1.0) -> float:
        """How many fixes of equal size the rows are worth (Kish's number). One large fix can outweigh many."""
        sizes = np.bincount(self.cluster_of[rows], np.broadcast_to(np.asarray(amounts, dtype=float), rows.shape))
        return float(sizes.sum() ** 2 / np.sum(sizes**2)) if sizes.any() else 0.0


def unseen(clusters: float, draws: int) -> Floats:
    """For each draw, the weight of one more fix, if all the sample's fixes together weigh 1."""
    ranks = np.arange(1, draws) / (draws - 1)
    return np.concatenate([[0.0], ranks ** (-1 / max(clusters, 1)) - 1])


def _bounds(draws: Draws, clusters: float) -> tuple[Floats, Floats]:
    more = unseen(clusters, len(draws.values))
    # A share that never differs is the same in the resamples that leave it undefined, and its interval is then exact.
    values = draws.values if draws.varies else draws.values[0]
    return draws.bounds or (values / (1 + more), (values + more) / (1 + more))


def with_room(draws: Draws, clusters: float) -> Draws:
    """Gives a share its bounds: the unseen fix counts wholly against it, or wholly for it."""
    return replace(draws, bounds=_bounds(draws, clusters))


def weighted_sum(terms: Sequence[tuple[float, Draws, float]]) -> Draws:
    """Draw by draw, so that the terms stay paired. Each is a weight, a metric and its number of clusters."""
    sums = np.zeros((3, len(terms[0][1].values)))
    for weight, draws, clusters in terms:
        lower, upper = _bounds(draws, clusters)
        sums += weight * np.array([draws.values, lower, upper] if weight > 0 else [draws.values, upper, lower])
    reason = next((draws.reason for _, draws, _ in terms if math.isnan(draws.values[0])), terms[0][1].reason)
    return Draws(sums[0], reason, (sums[1], sums[2]))


def _resampled(draws: Draws, clusters: float) -> list[Floats]:
    return [side[1:][~np.isnan(side[1:])] for side in _bounds(draws, clusters)]


def estimate(draws: Draws, clusters: float) -> Value:
    """The value and its 95% interval. One cluster says nothing about spread, and so gives no interval."""
    value, (lower, upper) = float(draws.values[0]), _resampled(draws, clusters)
    if math.isnan(value):
        return Value(None, draws.reason)
    if clusters <= 1 or not len(lower) or not len(upper):
        return Value(value)
    # A fortieth of the resamples lies at or beyond each end.
    low, high = float(np.sort(lower)[(len(lower) - 1) // 40]), float(np.sort(upper)[::-1][(len(upper) - 1) // 40])
    # Resamples that lie to one side of the value are biased, and those that never differ show nothing.
    is_sound = low - 1e-9 <= value <= high + 1e-9 and high - low > 1e-9
    return Value(value, None, low, high) if is_sound else Value(value)


class Difference(NamedTuple):
    value: Value
    # Two-sided. It is under 0.05 just when the interval leaves out zero, but for rounding at the edge.
    p: float | None


def difference(first: Draws, second: Draws, clusters: float) -> Difference:
    """First less second, on the same resamples."""
    draws = weighted_sum([(1, first, clusters), (-1, second, clusters)])
    value, (lower, upper) = estimate(draws, clusters), _resampled(draws, clusters)
    if value.low is None:
        return Difference(value, None)
    tail = min((1 + np.sum(side)) / (1 + len(side)) for side in (lower <= 1e-12, upper >= -1e-12))
    return Difference(value, min(1.0, 2 * float(tail)))
