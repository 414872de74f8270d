"""Scores that are made of several views' scores: VulBench's two means, and its ablations."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from vuleval.metrics.values import Draws
from vuleval.metrics.views import ABLATIONS, MEANS
from vuleval.tasks.base.measured import Measured


def _combined(group: str, parts: Sequence[Measured], weights: Sequence[float]) -> Measured:
    """Resample by resample, so that two views of one challenge stay paired."""
    draws = {}
    for metric in parts[0].draws:
        own = [part.draws[metric] for part in parts]
        values = np.array(weights) @ np.array([each.values for each in own])
        reason = next((each.reason for each in own if np.isnan(each.values[0])), own[0].reason)
        draws[metric] = Draws(values, f"in one view, {reason}")
    sizes = sum(part.n for part in parts), sum(part.positives for part in parts)
    return Measured(group, *sizes, min(part.clusters for part in parts), draws, is_difference=min(weights) < 0)


def across_views(measured: Iterable[Measured]) -> Iterator[Measured]:
    """The groups as they come, and then each mean and ablation for which the run has every view."""
    views = {}
    for found in measured:
        if found.group.startswith("view="):
            views[found.group] = found
        yield found
    for group, names in MEANS.items():
        if all(name in views for name in names):
            yield _combined(group, [views[name] for name in names], [1 / len(names)] * len(names))
    for group, pair in ABLATIONS.items():
        if all(name in views for name in pair):
            yield _combined(group, [views[name] for name in pair], [-1, 1])
