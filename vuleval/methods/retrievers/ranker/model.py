"""Two models of which candidates are related, whose logarithms are averaged."""

from collections import Counter
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from sklearn.ensemble import ExtraTreesRegressor

from vuleval.core.hashing import uniform
from vuleval.core.records import Candidate, LabelledQuery, Sample
from vuleval.methods.retrievers.ranker.features import Described, describe

_ITERATIONS = 100
_LEAST_CANDIDATES_PER_TERM = 5
# One penalty serves all columns, so a group's scale sets how freely its weights move.
_TERM_SCALE, _CALLER_SCALE = 6.0, 3.0
_MOST_DEVIATIONS = 4.0
_LEAST_CHANCE = 1e-3

# Cross-fitting trains six models on the same queries, and describing them is most of the work.
_DESCRIBED: WeakKeyDictionary[LabelledQuery, Described] = WeakKeyDictionary()


def spread(ufunc: Any, values: Any, groups: Any) -> Any:
    """For each row, `ufunc` over its group. A group's rows stand together."""
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    return np.repeat(ufunc.reduceat(values, starts), np.diff(starts, append=len(groups)))


def fit_listwise(rows: Any, right: Any, groups: Any, importance: Any, penalty: float) -> Any:
    """The weights that minimise the groups' cross-entropy against an even choice among their right rows, with L2.

    `rows` is sparse, every group has a right row, and a row's `importance` is the weight of its group.
    """
    wanted = importance * right / spread(np.add, right.astype(float), groups)
    # Scaling each weight by its curvature lets rare and common terms converge alike.
    curvature = rows.power(2).T @ (importance / spread(np.add, np.ones(len(groups)), groups))
    scale = (penalty + 0.3 * curvature) ** -0.5

    def loss(scaled: Any) -> tuple[float, Any]:
        found = scaled * scale
        scores = rows @ found
        shifted = scores - spread(np.maximum, scores, groups)
        logs = shifted - np.log(spread(np.add, np.exp(shifted), groups))
        slope = rows.T @ (importance * np.exp(logs) - wanted) + penalty * found
        return penalty * np.sum(found**2) / 2 - np.sum(wanted * logs), slope * scale

    options = {"maxiter": _ITERATIONS, "maxcor": 5, "ftol": 1e-7}
    return scale * minimize(loss, np.zeros(len(scale)), jac=True, method="L-BFGS-B", options=options).x


def _described(train: Sequence[LabelledQuery]) -> Described:
    # File by file, as neighbours share the texts that are kept parsed.
    for query in sorted(train, key=lambda query: query.target.origin.path if query.target.origin else ""):
        if query not in _DESCRIBED:
            _DESCRIBED[query] = describe(query.target, query.candidates)
    numbers, callers, terms = zip(*(_DESCRIBED[query] for query in train), strict=True)
    return Described(np.vstack(numbers), np.concatenate(callers), sparse.vstack(terms, format="csr"))


class RankingModel:
    """A linear listwise model over numbers and terms, and randomised trees over the numbers."""

    def __init__(self, train: Sequence[LabelledQuery], penalty: float, trees: int, seed: int) -> None:
        found = _described(train)
        sizes = np.array([len(query.candidates) for query in train])
        groups = np.repeat(np.arange(len(train)), sizes)
        related = np.array([candidate.id in query.related for query in train for candidate in query.candidates])
        # A fix that makes one edit in ninety functions is not ninety lessons.
        per_fix = Counter(query.fix for query in train)
        weights = np.array([per_fix[query.fix] if query.fix else 1 for query in train]) ** -0.5
        importance = (weights / weights.mean())[groups]

        self._mean = found.numbers.mean(axis=0, dtype=float)
        self._deviation = found.numbers.std(axis=0, dtype=float) + 1e-6
        self._terms = np.flatnonzero(np.bincount(found.terms.indices) >= _LEAST_CANDIDATES_PER_TERM)
        self._weights = fit_listwise(self._linear_rows(found), related, groups, importance, penalty)
        self._trees = []
        if trees:
            state = int(uniform("ranker", seed) * 2**32)
            forest = ExtraTreesRegressor(trees, min_samples_leaf=8, max_features=0.15, random_state=state)
            forest.fit(self._tree_rows(found), related, sample_weight=importance / np.sqrt(sizes[groups]))
            # The forest's own `predict` spends far longer on checks than on one function's few candidates.
            self._trees = [each.tree_ for each in forest.estimators_]

    def _linear_rows(self, found: Described) -> Any:
        """Callers and callees have weights of their own."""
        numbers = np.clip((found.numbers - self._mean) / self._deviation, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        callers = found.callers[:, None]
        dense = np.hstack([numbers * callers, numbers * ~callers, _CALLER_SCALE * callers])
        terms = found.terms[:, self._terms].astype(float)
        lengths = np.sqrt(terms.power(2) @ np.ones(terms.shape[1]))
        terms.data *= _TERM_SCALE / np.repeat(lengths, np.diff(terms.indptr))
        return sparse.hstack([sparse.csr_matrix(dense), terms], format="csr")

    @staticmethod
    def _tree_rows(found: Described) -> Any:
        return np.column_stack([found.numbers, found.callers]).astype(np.float32)

    def scores(self, target: Sample, candidates: Sequence[Candidate]) -> Any:
        found = describe(target, candidates)
        linear = self._linear_rows(found) @ self._weights
        if not self._trees:
            return linear
        rows = self._tree_rows(found)
        chance = sum(tree.predict(rows).ravel() for tree in self._trees) / len(self._trees)
        return (linear + np.log(chance + _LEAST_CHANCE)) / 2
