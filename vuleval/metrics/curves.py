"""Scores that need no threshold, or set their own. A failed sample has the score minus infinity, and ranks last."""

import numpy as np

from vuleval.metrics.detection import NO_POSITIVES, Codes, one_class_reason
from vuleval.metrics.resampling import Draws, Floats, Indices, Resamples, share, unseen

# VD-S is the share of vulnerable functions missed at this false-positive rate, as PrimeVul defines it.
VDS_RATE = 0.005
# That rate allows few false alarms, so where its cut falls is unsure by this many of them.
_SPARE = 2


def _sums(counts: Floats, levels: Floats) -> Floats:
    """`counts` has a row for the positives at each level, then for the negatives above, at and below each."""
    hits, safe = counts[: len(levels)], counts[len(levels) :]
    tp, passed = np.cumsum(hits, axis=0), np.cumsum(safe, axis=0)
    fp, negatives = passed[1::2], passed[-1]
    beaten = np.sum(hits * (negatives - fp + safe[1::2] / 2), axis=0)
    # The top of a ranking is few functions, and resampling them never yields a false alarm that they lack. So the
    # worse end of an interval has one more there.
    precisions = [np.sum(hits * tp / np.maximum(tp + fp + more, 1), axis=0) for more in (0, 1)]
    spare = np.where(np.isfinite(levels)[:, None], VDS_RATE * negatives + 1e-9 - fp, -np.inf)
    found = [np.max(tp * (spare >= more), axis=0, initial=0) for more in (0, -_SPARE, _SPARE)]
    return np.array([hits.sum(axis=0), negatives, beaten, *precisions, *found])


def curve_scores(resamples: Resamples, rows: Indices, labels: Codes, scores: Floats) -> dict[str, Draws]:
    """PR AUC is average precision. The curves step only at a positive's score, so only those levels are kept."""
    vulnerable, falling = labels[rows] == 1, -scores[rows]
    levels = np.unique(falling[vulnerable])
    above, upto = (np.searchsorted(levels, falling, side) for side in ("left", "right"))
    cells = np.where(vulnerable, above, len(levels) + above + upto)
    blocks = resamples.blocks(rows, cells, 3 * len(levels) + 1)
    positives, negatives, beaten, *sums = np.hstack([_sums(counts, levels) for counts in blocks])
    reason, usable = one_class_reason(positives), positives * (negatives > 0)
    roc = share(beaten, positives * negatives, reason).values
    pr, worse_pr, found, most_found, fewest_found = (share(each, usable, reason).values for each in sums)
    more = unseen(resamples.clusters_among(rows[vulnerable]), len(roc))

    def bounded(values: Floats, lower: Floats, upper: Floats) -> Draws:
        return Draws(values, reason, (lower / (1 + more), (upper + more) / (1 + more)))

    return {
        # A fix that goes badly is ranked by chance, and so takes off half of its weight.
        "roc_auc": bounded(roc, roc + more * np.maximum(roc - 0.5, 0), roc),
        # Its false alarms count too, as far as this detector raises any.
        "pr_auc": bounded(pr, worse_pr / (1 + more * (1 - pr)), pr),
        "vds": bounded(1 - found, 1 - most_found, 1 - fewest_found),
    }


def vds_cut(labels: Codes, scores: Floats) -> float | None:
    """Scores above this raise false alarms on at most VDS_RATE of these functions. None if none of them is safe."""
    safe = np.sort(scores[labels == 0])[::-1]
    return float(safe[int(VDS_RATE * len(safe) + 1e-9)]) if len(safe) else None


def scores_at_cut(resamples: Resamples, rows: Indices, labels: Codes, scores: Floats, cut: float) -> dict[str, Draws]:
    """VD-S at a cut from the validation part, and the false-positive rate that it really reaches."""
    tn, fp, fn, tp = resamples.totals(rows, 2 * labels[rows] + (scores[rows] > cut), 4)
    return {"vds_valid": share(fn, fn + tp, NO_POSITIVES), "fpr_valid": share(fp, fp + tn, "no function is safe")}
