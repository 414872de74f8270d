"""Scores of verdicts against labels. The positive class is "vulnerable"."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from vuleval.metrics.resampling import Draws, Floats, Indices, Resamples, share, unseen, with_room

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


def _f1(tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
    return 2 * tp / np.maximum(2 * tp + fp + fn, 1)


def verdict_scores(resamples: Resamples, rows: Indices, labels: Codes, verdicts: Codes) -> dict[str, Draws]:
    """Over the chosen `rows`. A verdict is 0, 1 or FAILED."""
    tn, fp, failed_safe, fn, tp, failed_vulnerable = resamples.totals(rows, 3 * labels[rows] + verdicts[rows], 6)
    missed = fn + failed_vulnerable
    positives, negatives = tp + missed, tn + fp + failed_safe
    total, both, one_class = positives + negatives, (positives > 0) & (negatives > 0), one_class_reason(positives)
    with_flaws, with_alarms = (resamples.clusters_among(rows[each[rows] == 1]) for each in (labels, verdicts))
    # The vulnerable functions and the alarms that one unseen fix would bring.
    flaws, alarms = positives * unseen(with_flaws, len(tp)), (tp + fp) * unseen(with_alarms, len(tp))

    def bounded(formula: Callable[..., Floats], wrong: Floats, defined: NDArray[np.bool_], reason: str) -> Draws:
        tables = (tp, wrong, missed), (tp, wrong + alarms, missed + flaws), (tp + flaws, wrong, missed)
        values, lower, upper = (np.where(defined, formula(*table, tn), np.nan) for table in tables)
        return Draws(values, reason, (lower, upper))

    mcc = bounded(_mcc, fp, both, one_class)
    # The MCC of constant verdicts is 0 by convention, and not by measurement.
    if (tp + fp)[0] in (0, total[0]):
        mcc = Draws(mcc.values, one_class, (mcc.values, mcc.values))
    # False alarms come in bursts, in a few fixes that a sample often lacks. So the unseen fix brings twice as many.
    doubts = share(tp, tp + fp + 2 * alarms, "").values, share(tp + alarms, tp + fp + alarms, "").values
    return {
        "precision": replace(share(tp, tp + fp, "no alarm was raised"), bounds=doubts),
        "recall": share(tp, positives, NO_POSITIVES),
        "f1": bounded(_f1, fp, positives > 0, NO_POSITIVES),
        "mcc": mcc,
        "mcc_worst": bounded(_mcc, fp + failed_safe, both, one_class) if failed_safe[0] else mcc,
        "accuracy": share(tp + tn, total, NO_SAMPLES),
        "coverage": share(tp + fp + fn + tn, total, NO_SAMPLES),
        "alarm_rate": share(tp + fp, tp + fp + fn + tn, "no sample got a verdict"),
    }


def fix_recall(resamples: Resamples, rows: Indices, fixes: Sequence[Hashable], verdicts: Codes) -> Draws:
    """The share of fixes with an alarm on any of their vulnerable functions, which are the `rows`."""
    # One row stands for each fix. Later rows replace earlier ones, and those with an alarm come last.
    standing = {fixes[row]: row for row in sorted(rows.tolist(), key=lambda row: verdicts[row] == 1)}
    chosen = np.array(list(standing.values()), dtype=np.intp)
    found = share(resamples.total(chosen, verdicts[chosen] == 1), resamples.total(chosen), NO_POSITIVES)
    return with_room(found, resamples.clusters_among(chosen))


PAIR_OUTCOMES = ("pair_correct", "pair_both_vulnerable", "pair_both_safe", "pair_reversed", "pair_failed")


def pair_scores(resamples: Resamples, rows: Indices, before: Codes, after: Codes) -> dict[str, Draws]:
    """Shares of pairs, from the verdicts on each vulnerable function (at `rows`) and on its fixed version."""
    outcomes = np.array([[2, 3, 4], [0, 1, 4], [4, 4, 4]])[before, after]
    counts = resamples.totals(rows, outcomes, len(PAIR_OUTCOMES))
    return {
        name: share(count, counts.sum(axis=0), "no vulnerable function has a fixed version")
        for name, count in zip(PAIR_OUTCOMES, counts, strict=True)
    }
