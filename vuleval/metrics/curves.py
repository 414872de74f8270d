"""Scores that need no threshold, or set their own. A failed sample has the score minus infinity, and ranks last."""

import numpy as np

from vuleval.metrics.detection import NO_POSITIVES, Codes, one_class_reason
from vuleval.metrics.resampling import Draws, Floats, Indices, Resamples, share

# VD-S is the share of vulnerable functions missed at this false-positive rate, as PrimeVul defines it.
VDS_RATE = 0.005


def _sums(counts: Floats, levels: Floats, has_sample: bool) -> Floats:
    """`counts` has a row for the positives at each level, then for the negatives above, at and below each."""
    hits, safe = counts[: len(levels)], counts[len(levels) :]
    tp, passed = np.cumsum(hits, axis=0), np.cumsum(safe, axis=0)
    fp, negatives = passed[1::2], passed[-1]
    beaten = np.sum(hits * (negatives - fp + safe[1::2] / 2), axis=0)
    # The top of a ranking is few functions, and resampling them never yields a false alarm that they lack. So each
    # resample gets one there. Without it, intervals lie above the true PR AUC too often.
    unseen = np.ones(counts.shape[1])
    unseen[0] = not has_sample
    precisions = np.sum(hits * tp / np.maximum(tp + fp + unseen, 1), axis=0)
    within = (fp <= VDS_RATE * negatives + 1e-9) & np.isfinite(levels)[:, None]
    return np.array([hits.sum(axis=0), negatives, beaten, precisions, np.max(tp * within, axis=0, initial=0)])


def curve_scores(resamples: Resamples, rows: Indices, labels: Codes, scores: Floats) -> dict[str, Draws]:
    """PR AUC is average precision. The curves step only at a positive's score, so only those levels are kept."""
    vulnerable, falling = labels[rows] == 1, -scores[rows]
    levels = np.unique(falling[vulnerable])
    above, upto = (np.searchsorted(levels, falling, side) for side in ("left", "right"))
    cells = np.where(vulnerable, above, len(levels) + above + upto)
    blocks = resamples.blocks(rows, cells, 3 * len(levels) + 1)
    sums = [_sums(counts, levels, has_sample=at == 0) for at, counts in enumerate(blocks)]
    positives, negatives, beaten, precisions, found = np.hstack(sums)
    reason, usable = one_class_reason(positives), positives * (negatives > 0)
    return {
        "roc_auc": share(beaten, positives * negatives, reason),
        "pr_auc": share(precisions, usable, reason),
        "vds": share(positives - found, usable, reason),
    }


def vds_cut(labels: Codes, scores: Floats) -> float | None:
    """Scores above this raise false alarms on at most VDS_RATE of these functions. None if none of them is safe."""
    safe = np.sort(scores[labels == 0])[::-1]
    return float(safe[int(VDS_RATE * len(safe) + 1e-9)]) if len(safe) else None


def scores_at_cut(resamples: Resamples, rows: Indices, labels: Codes, scores: Floats, cut: float) -> dict[str, Draws]:
    """VD-S at a cut from the validation part, and the false-positive rate that it really reaches."""
    tn, fp, fn, tp = resamples.totals(rows, 2 * labels[rows] + (scores[rows] > cut), 4)
    return {"vds_valid": share(fn, fn + tp, NO_POSITIVES), "fpr_valid": share(fp, fp + tn, "no function is safe")}
