"""Learns how to weigh several detectors. In every array a row is a function, and NaN stands for a failure."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from vuleval.metrics.resampling import Floats


class Said(NamedTuple):
    """One member's verdicts, as 0 and 1, and its scores. A verdict may lack its score."""

    verdicts: Floats
    scores: Floats


def _scale(scores: Floats) -> Callable[[Floats], Floats]:
    """Probabilities become log odds, as a strong detector's crowd at 0 and 1. Other scores lose their long tails."""
    if scores.min() < 0 or scores.max() > 1:
        middle = np.median(scores)
        spread = np.median(np.abs(scores - middle)) or scores.std() or 1
        return lambda given: np.arcsinh((given - middle) / spread)
    inside = np.append(scores[(scores > 0) & (scores < 1)], 0.5)
    low, high = max(inside.min() / 2, 1e-300), min((1 + inside.max()) / 2, 1 - 1e-16)
    return lambda given: np.log(np.clip(given, low, high)) - np.log1p(-np.clip(given, low, high))


def _reader(valid: Said, tuned: bool) -> Callable[[Said], Floats]:
    """Gives a member's columns. The validation part decides which it has, and on what scale."""
    scored = ~np.isnan(valid.scores)
    if not scored.any() or (scored != ~np.isnan(valid.verdicts)).any():
        return lambda said: said.verdicts[:, None]
    scale = _scale(valid.scores[scored])
    # A threshold that was chosen on these labels makes the verdicts look better here than they will be in the test.
    return lambda said: np.column_stack([scale(said.scores), *[said.verdicts] * (not tuned)])


class Stack:
    """Logistic regression, fitted to the validation functions that every member judged."""

    def __init__(self, valid: Sequence[Said], tuned: Sequence[bool], labels: np.ndarray) -> None:
        from sklearn.linear_model import LogisticRegression

        self._readers = [_reader(said, own) for said, own in zip(valid, tuned, strict=True)]
        columns = np.hstack(self._columns(valid))
        self.learned_from = ~np.isnan(columns).any(axis=1)
        whole = columns[self.learned_from]
        self._mean, spread = whole.mean(axis=0), np.where(np.ptp(whole, axis=0) > 0, whole.std(axis=0), np.inf)
        model = LogisticRegression(class_weight="balanced", tol=1e-8, max_iter=1000)
        model.fit((whole - self._mean) / spread, labels[self.learned_from])
        self._weights, self._bias = model.coef_[0] / spread, model.intercept_[0]
        terms = self._terms(valid)
        self._least, self._most = np.nanmin(terms, axis=0), np.nanmax(terms, axis=0)
        # For each member, how far its answers move the log odds.
        self.influence = terms[self.learned_from].std(axis=0).tolist()

    def _columns(self, members: Sequence[Said]) -> list[Floats]:
        return [read(said) for read, said in zip(self._readers, members, strict=True)]

    def _terms(self, members: Sequence[Said]) -> Floats:
        """What each member adds to the log odds."""
        columns = self._columns(members)
        starts = np.cumsum([0, *(own.shape[1] for own in columns[:-1])])
        return np.add.reduceat((np.hstack(columns) - self._mean) * self._weights, starts, axis=1)

    def scores(self, members: Sequence[Said]) -> tuple[Floats, Floats, Floats]:
        """The lowest, the likely and the highest score, which differ by what failed members might have said."""
        terms = self._terms(members)

        def score(unknown: Floats | float) -> Floats:
            odds = self._bias + np.where(np.isnan(terms), unknown, terms).sum(axis=1)
            return np.exp(-np.logaddexp(0, -odds))

        return score(self._least), score(0.0), score(self._most)
