"""Scores of verdicts against labels. The positive class is "vulnerable"."""

import numpy as np
from numpy.typing import NDArray

from vuleval.metrics.resampling import Draws, Floats, Indices, Resamples, share

# The verdict of a sample that has none. It raises no alarm and earns no credit.
FAILED = 2
NO_POSITIVES = "no function is vulnerable"
NO_SAMPLES = "there are no samples"

Codes = NDArray[np.int8]


def one_class_reason(positives: Floats) -> str:
    return "no function is safe" if positives[0] else NO_POSITIVES


def _mcc(tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
    """0 for constant verdicts, which is the formula's limit and scikit-learn's answer."""
    spread = np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    return np.divide(tp * tn - fp * fn, spread, out=np.zeros_like(spread), where=spread > 0)


def verdict_scores(resamples: Resamples, rows: Indices, labels: Codes, verdicts: Codes) -> dict[str, Draws]:
    """Over the chosen `rows`. A verdict is 0, 1 or FAILED."""
    tn, fp, failed_safe, fn, tp, failed_vulnerable = resamples.totals(rows, 3 * labels[rows] + verdicts[rows], 6)
    missed = fn + failed_vulnerable
    positives, negatives = tp + missed, tn + fp + failed_safe
    total, both, one_class = positives + negatives, (positives > 0) & (negatives > 0), one_class_reason(positives)
    return {
        "precision": share(tp, tp + fp, "no alarm was raised"),
        "recall": share(tp, positives, NO_POSITIVES),
        "f1": share(2 * tp, (positives + tp + fp) * (positives > 0), NO_POSITIVES),
        "mcc": Draws(np.where(both, _mcc(tp, fp, missed, tn), np.nan), one_class),
        "mcc_worst": Draws(np.where(both, _mcc(tp, fp + failed_safe, missed, tn), np.nan), one_class),
        "accuracy": share(tp + tn, total, NO_SAMPLES),
        "coverage": share(tp + fp + fn + tn, total, NO_SAMPLES),
        "alarm_rate": share(tp + fp, tp + fp + fn + tn, "no sample got a verdict"),
    }


PAIR_OUTCOMES = ("pair_correct", "pair_both_vulnerable", "pair_both_safe", "pair_reversed", "pair_failed")


def pair_scores(resamples: Resamples, rows: Indices, before: Codes, after: Codes) -> dict[str, Draws]:
    """Shares of pairs, from the verdicts on each vulnerable function (at `rows`) and on its fixed version."""
    outcomes = np.array([[2, 3, 4], [0, 1, 4], [4, 4, 4]])[before, after]
    counts = resamples.totals(rows, outcomes, len(PAIR_OUTCOMES))
    return {
        name: share(count, counts.sum(axis=0), "no vulnerable function has a fixed version")
        for name, count in zip(PAIR_OUTCOMES, counts, strict=True)
    }
