"""A linear model of which rows of a group are the right ones."""

from typing import Any

import numpy as np
from scipy.optimize import minimize

_ITERATIONS = 100


def spread(ufunc: Any, values: Any, groups: Any) -> Any:
    """For each row, `ufunc` over its group. A group's rows stand together."""
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    return np.repeat(ufunc.reduceat(values, starts), np.diff(starts, append=len(groups)))


def log_softmax(scores: Any, groups: Any) -> Any:
    shifted = scores - spread(np.maximum, scores, groups)
    return shifted - np.log(spread(np.add, np.exp(shifted), groups))


def fit_listwise(rows: Any, right: Any, groups: Any, importance: Any, penalty: float) -> Any:
    """The weights that minimise the groups' cross-entropy against an even choice among their right rows, with L2.

    `rows` is sparse, every group has a right row, and a row's `importance` is the weight of its group.
    """
    wanted = importance * right / spread(np.add, right.astype(float), groups)
    # Scaling each weight by its curvature lets rare and common terms converge alike.
    curvature = rows.power(2).T @ (importance / spread(np.add, np.ones(len(groups)), groups))
    scale = (penalty + 0.3 * curvature) ** -0.5

    def loss(scaled: Any) -> tuple[float, Any]:
        found = scaled * scale
        logs = log_softmax(rows @ found, groups)
        slope = rows.T @ (importance * np.exp(logs) - wanted) + penalty * found
        return penalty * np.sum(found**2) / 2 - np.sum(wanted * logs), slope * scale

    options = {"maxiter": _ITERATIONS, "maxcor": 5, "ftol": 1e-7}
    return scale * minimize(loss, np.zeros(len(scale)), jac=True, method="L-BFGS-B", options=options).x
