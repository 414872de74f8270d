"""A linear model of which rows of a group are the right ones."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

_ITERATIONS = 30


def starts_of(groups: Any) -> Any:
    """Where each run of equal values begins."""
    return np.flatnonzero(np.diff(groups, prepend=-1))


def spread(ufunc: Any, values: Any, groups: Any) -> Any:
    """For each row, `ufunc` over its group. A group's rows stand together."""
    starts = starts_of(groups)
    return np.repeat(ufunc.reduceat(values, starts), np.diff(starts, append=len(groups)), axis=0)


def log_softmax(scores: Any, groups: Any) -> Any:
    shifted = scores - spread(np.maximum, scores, groups)
    return shifted - np.log(spread(np.add, np.exp(shifted), groups))


def fit_listwise(rows: Any, right: Any, groups: Any, penalty: float) -> Any:
    """The weights that minimise each group's cross-entropy against an even choice among its right rows, with L2."""
    weights = np.zeros(rows.shape[1])
    counts = spread(np.add, right.astype(float), groups) if len(groups) else np.zeros(0)
    if not (keep := counts > 0).any():
        return weights
    rows, groups, wanted = sparse.csr_matrix(rows)[keep], groups[keep], right[keep] / counts[keep]
    used = np.flatnonzero(np.bincount(rows.indices))
    rows = rows[:, used]
    # Scaling each weight by its curvature lets rare and common terms converge alike.
    scale = (penalty + 0.3 * (rows.power(2).T @ (1 / spread(np.add, np.ones(len(groups)), groups)))) ** -0.5

    def loss(scaled: Any) -> tuple[float, Any]:
        found = scaled * scale
        logs = log_softmax(rows @ found, groups)
        slope = rows.T @ (np.exp(logs) - wanted) + penalty * found
        return penalty * found @ found / 2 - wanted @ logs, slope * scale

    options = {"maxiter": _ITERATIONS, "maxcor": 5}
    weights[used] = scale * minimize(loss, np.zeros(len(used)), jac=True, method="L-BFGS-B", options=options).x
    return weights
