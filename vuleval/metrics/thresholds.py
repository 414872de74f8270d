"""Chooses a learned method's threshold."""

from collections.abc import Iterable
from itertools import groupby, pairwise


def _mcc(tp: int, fp: int, fn: int, tn: int) -> float:
    spread = (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)
    return (tp * tn - fp * fn) / spread**0.5 if spread else 0.0


def best_threshold(scored: Iterable[tuple[int, float | None]]) -> float | None:
    """The cut with the best MCC over (label, score) pairs; a score at or above it is an alarm.

    A failure's score is None. The cut lies midway between two scores, the highest one on a tie. None means that
    all scores are equal, so that no cut tells anything apart.
    """
    pairs = list(scored)
    ranked = sorted(((score, label) for label, score in pairs if score is not None), reverse=True)
    levels = [(score, [label for _, label in same]) for score, same in groupby(ranked, lambda pair: pair[0])]
    positives = sum(label for label, _ in pairs)
    negatives = sum(1 - label for _, label in ranked)
    best, cut = -2.0, None
    tp = fp = 0
    for (score, labels), (below, _) in pairwise(levels):
        tp += sum(labels)
        fp += len(labels) - sum(labels)
        if (value := _mcc(tp, fp, positives - tp, negatives - fp)) > best:
            # Between neighbouring floats the midpoint may round down onto the lower one.
            best, cut = value, middle if (middle := (score + below) / 2) > below else score
    return cut
