"""Measures a run of the type task."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from vuleval.core.progress import counted
from vuleval.core.type_table import NO_VULNERABILITY, type_table
from vuleval.metrics.detection import NO_SAMPLES
from vuleval.metrics.names import NO_ANSWER, TRUSTED_GROUP, view_group
from vuleval.metrics.resampling import Draws, Indices, share
from vuleval.metrics.types import truth_for, type_scores
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row
from vuleval.tasks.base.measured import Measured, Mistakes, trusted_among
from vuleval.tasks.detection.measures import across_views, measured_in
from vuleval.tasks.detection.verdicts import Judged, one_per_fix


class _Named:
    """A run's true and named types, as numbers. The last name stands for a failure."""

    def __init__(self, judged: Judged) -> None:
        self._judged = judged
        said = [row["predicted_type"] for row in judged.rows]
        accepted = [judged.functions[at]["types"] or [NO_VULNERABILITY] for at in judged.function_of.tolist()]
        truths = list(map(truth_for, accepted, said))
        self._names = [*sorted({*truths, *filter(None, said)}), NO_ANSWER]
        self._truths = np.array([self._names.index(name) for name in truths], dtype=np.intp)
        self._said = np.array([self._names.index(name or NO_ANSWER) for name in said], dtype=np.intp)

    def scores(self, rows: Indices) -> dict[str, Draws]:
        return type_scores(self._judged.resamples, rows, self._truths, self._said, len(self._names) - 1)

    def confusion(self, prefix: str, rows: Indices) -> Iterator[Measured]:
        """For each true type, the share of each answer that it got. Here `n` counts answers, and so every trial."""
        resamples = self._judged.resamples
        for truth in np.unique(self._truths[rows]).tolist():
            own, name = rows[self._truths[rows] == truth], self._names[truth]
            counts = resamples.totals(own, self._said[own], len(self._names))
            draws = {
                f"said={said}": share(count, counts.sum(axis=0), NO_SAMPLES)
                for said, count in zip(self._names, counts, strict=True)
                if count[0]
            }
            positives = len(own) * (name != NO_VULNERABILITY)
            yield Measured(f"{prefix}truth={name}", len(own), positives, resamples.clusters_among(own), draws)


def _measured(run: Artifact, groups: bool) -> Iterator[Measured]:
    judged = Judged(run)
    named, every = _Named(judged), np.arange(len(judged.rows))
    cut = judged.resamples.total(every, [row["truncated"] for row in judged.rows])
    truncated = {"truncated": share(cut, judged.resamples.total(every), NO_SAMPLES)}
    yield measured_in(judged, "all", every, named.scores(every) | truncated)
    if not groups:
        return
    yield from named.confusion("", every)
    views = defaultdict(list)
    for position, row in enumerate(judged.functions):
        if row["view"]:
            views[view_group(row["view"], row["scope"])].append(position)
    for group in sorted(views):
        rows = judged.rows_of(views[group])
        yield measured_in(judged, group, rows, named.scores(rows))
        yield from named.confusion(f"{group},", rows)


def measure_types(run: Artifact, groups: bool) -> Iterator[Measured]:
    return across_views(_measured(run, groups))


def measure_trusted(run: Artifact, tiers: Mapping[str, str]) -> Iterator[Measured]:
    judged = Judged(run)
    if (positions := trusted_among(judged.functions, tiers)) is not None:
        rows = judged.rows_of(positions)
        yield measured_in(judged, TRUSTED_GROUP, rows, _Named(judged).scores(rows))


def _true_types(function: Row) -> str:
    return ", ".join(type_table().types_of(function["types"] if function["label"] else ())) or NO_VULNERABILITY


def wrong_types(run: Artifact, most: int) -> Mistakes:
    judged, wrong = Judged(run), []
    for at, row in enumerate(judged.rows):
        accepted = judged.functions[judged.function_of[at]]["types"] or [NO_VULNERABILITY]
        if row["predicted_type"] and row["predicted_type"] not in accepted:
            wrong.append((row["function_id"], row["trial"], at))
    chosen = one_per_fix(judged, "Wrong type", (at for *_, at in sorted(wrong)), most)
    return Mistakes(chosen, counted(len(wrong), "wrong type"), _true_types, lambda row: row["predicted_type"])
