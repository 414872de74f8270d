"""Scores one run, or compares two, whatever their task."""

import re
from collections.abc import Iterator

from vuleval.core.errors import VulevalError
from vuleval.metrics.names import CONSTANT
from vuleval.metrics.resampling import difference, estimate, with_room
from vuleval.store.artifacts import Artifact
from vuleval.store.runs import notes_of
from vuleval.store.tables import Row
from vuleval.tasks.registry import task_named


def score_rows(run: Artifact) -> Iterator[Row]:
    task, varies = task_named(run.summary["task"]), run.summary["method"] not in CONSTANT
    for found in task.measure(run):
        sizes = {"group": found.group, "n": found.n, "positives": found.positives}
        for metric, draws in found.draws.items():
            value = estimate(draws, found.clusters)
            if varies and re.fullmatch(task.shares, metric) and not found.is_difference:
                value = with_room(value, found.clusters)
            yield sizes | {"metric": metric, **value._asdict()}


def compare_runs(first: Artifact, second: Artifact) -> list[Row]:
    """Each metric that both have: the first's value less the second's, with its interval and p-value."""
    one, other = first.summary, second.summary
    task = task_named(one["task"]).plain
    if one["sample"] != other["sample"] or task is not task_named(other["task"]).plain:
        raise VulevalError(
            f"{first.folder.name} and {second.folder.name} were scored on different samples, so a difference would "
            "say nothing about the methods. Run both on the dataset as it now is, with the same --split, --protocol "
            "and --limit."
        )
    theirs = {metric: draws for found in task.measure(second, groups=False) for metric, draws in found.draws.items()}
    rows = []
    for found in task.measure(first, groups=False):
        for metric in filter(theirs.get, found.draws):
            lead = difference(found.draws[metric], theirs[metric], found.clusters)
            a, b = (estimate(draws, 0).value for draws in (found.draws[metric], theirs[metric]))
            rows.append(
                {"first": first.folder.name, "second": second.folder.name, "metric": metric}
                | {"n": found.n, "positives": found.positives, "first_value": a, "second_value": b}
                | {"difference": lead.value.value, "low": lead.value.low, "high": lead.value.high, "p": lead.p}
                | {"reason": lead.value.reason, "first_notes": notes_of(first), "second_notes": notes_of(second)}
            )
    return rows
