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
        columns = self._columns(valid)
        self._ends = np.array([np.nanmin(columns, axis=0), np.nanmax(columns, axis=0)])
        self.learned_from = ~np.isnan(columns).any(axis=1)
        whole = columns[self.learned_from]
        self._mean, spread = whole.mean(axis=0), np.where(np.ptp(whole, axis=0) > 0, whole.std(axis=0), np.inf)
        model = LogisticRegression(class_weight="balanced", tol=1e-8, max_iter=1000)
        model.fit((whole - self._mean) / spread, labels[self.learned_from])
        self._weights, self._bias = model.coef_[0] / spread, model.intercept_[0]
        # For each member, how far its answers move the log odds: their standard deviation.
        starts = np.cumsum([0, *(read(said).shape[1] for read, said in zip(self._readers, valid, strict=True))])
        self.influence = np.add.reduceat(whole * self._weights, starts[:-1], axis=1).std(axis=0).tolist()

    def _columns(self, members: Sequence[Said]) -> Floats:
        return np.hstack([read(said) for read, said in zip(self._readers, members, strict=True)])

    def scores(self, members: Sequence[Said]) -> tuple[Floats, Floats, Floats]:
        """The lowest, the likely and the highest score, which differ by what failed members might have said."""
        terms, ends = ((each - self._mean) * self._weights for each in (self._columns(members), self._ends))

        def score(unknown: Floats | float) -> Floats:
            odds = self._bias + np.where(np.isnan(terms), unknown, terms).sum(axis=1)
            return np.exp(-np.logaddexp(0, -odds))

        return score(ends.min(axis=0)), score(0.0), score(ends.max(axis=0))
