"""Scores of named types against true ones, as VulBench computes them.

Any of a sample's types is right, and a miss counts against the last. A resample that lacks a rare type keeps the
sample's score for it.
"""

from collections.abc import Sequence

import numpy as np

from vuleval.metrics.detection import NO_SAMPLES
from vuleval.metrics.resampling import Draws, Floats, Indices, Resamples, share


def truth_for(accepted: Sequence[str], said: str | None) -> str:
    """Any of a sample's types is right, and is then its class. A miss counts against the last one."""
    return said if said is not None and said in accepted else accepted[-1]


def _ratio(part: Floats, whole: Floats) -> Floats:
    return np.divide(part, whole, out=np.zeros_like(part), where=whole > 0)


def type_scores(resamples: Resamples, rows: Indices, truths: Indices, said: Indices, classes: int) -> dict[str, Draws]:
    """Classes are numbers under `classes`, and a failure says `classes` itself. Means are over the classes that occur.

    A class that is never named has precision 0, as in scikit-learn.
    """
    cells = resamples.totals(rows, (classes + 1) * truths[rows] + said[rows], classes * (classes + 1))
    counts = cells.reshape(classes, classes + 1, -1)
    right, true, named = counts[np.arange(classes), np.arange(classes)], counts.sum(axis=1), counts.sum(axis=0)[:-1]
    each = {
        "macro_f1": _ratio(2 * right, true + named),
        "macro_precision": _ratio(right, named),
        "macro_recall": _ratio(right, true),
    }
    # A resample that lacks a rare class keeps the sample's score for it. A mean over fewer would be another metric.
    sums = {name: np.where(true > 0, values, values[:, :1]).sum(axis=0) for name, values in each.items()}
    occurring = np.full(true.shape[1], float(np.count_nonzero(true[:, 0])))
    return {name: share(total, occurring, NO_SAMPLES) for name, total in sums.items()} | {
        "accuracy": share(right.sum(axis=0), true.sum(axis=0), NO_SAMPLES),
        "coverage": share(named.sum(axis=0), true.sum(axis=0), NO_SAMPLES),
    }
