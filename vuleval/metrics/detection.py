"""Scores of verdicts against labels. The positive class is "vulnerable"."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from vuleval.metrics.values import Value, ratio


@dataclass(frozen=True)
class Confusion:
    """Failed samples are counted apart: they raise no alarm and earn no credit."""

    tp: int = 0
    fp: int = 0
    fn: int = 0
    tn: int = 0
    failed_vulnerable: int = 0
    failed_safe: int = 0

    @classmethod
    def of(cls, outcomes: Iterable[tuple[int, int | None]]) -> "Confusion":
        """From (label, verdict) pairs. A failure's verdict is None."""
        count = Counter(outcomes)
        return cls(count[1, 1], count[0, 1], count[1, 0], count[0, 0], count[1, None], count[0, None])

    @property
    def positives(self) -> int:
        return self.tp + self.fn + self.failed_vulnerable

    @property
    def total(self) -> int:
        return self.positives + self.fp + self.tn + self.failed_safe


def mcc(tp: int, fp: int, fn: int, tn: int) -> float:
    """0 for constant verdicts, which is the formula's limit and scikit-learn's answer."""
    spread = (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)
    return (tp * tn - fp * fn) / math.sqrt(spread) if spread else 0.0


def detection_scores(counts: Confusion) -> dict[str, Value]:
    tp, fp, tn, total = counts.tp, counts.fp, counts.tn, counts.total
    missed = counts.fn + counts.failed_vulnerable
    no_positives = "no function is vulnerable"
    one_class = Value(None, "no function is safe" if counts.positives else no_positives)
    both = 0 < counts.positives < total
    return {
        "precision": ratio(tp, tp + fp, "no alarm was raised"),
        "recall": ratio(tp, counts.positives, no_positives),
        "f1": Value(2 * tp / (2 * tp + fp + missed)) if counts.positives else Value(None, no_positives),
        "mcc": Value(mcc(tp, fp, missed, tn)) if both else one_class,
        "mcc_worst": Value(mcc(tp, fp + counts.failed_safe, missed, tn)) if both else one_class,
        "accuracy": ratio(tp + tn, total, "there are no samples"),
        "coverage": ratio(tp + fp + counts.fn + tn, total, "there are no samples"),
    }
