"""Scores one run, or compares two, whatever their task."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from vuleval.core.errors import UsageError, VulevalError, unknown_name
from vuleval.metrics.names import CONSTANT
from vuleval.metrics.resampling import difference, estimate
from vuleval.store.artifacts import Artifact
from vuleval.store.run_names import name_of, run_names
from vuleval.store.runs import notes_of, superseded_by
from vuleval.store.tables import Row
from vuleval.tasks.registry import task_named

# These say how a run went, and not how good its method is.
_FACTS = re.compile(r"coverage\w*|truncated|unstable|pair_failed|alarm_rate|off_threshold")


def score_rows(run: Artifact, tiers: Mapping[str, str] | None = None) -> Iterator[Row]:
    """`tiers` has the tier of each vulnerable function, if they are known."""
    task, constant = task_named(run.summary["task"]), run.summary["method"] in CONSTANT
    for found in chain(task.measure(run), task.measure_trusted(run, tiers) if tiers is not None else ()):
        sizes = {"group": found.group, "n": found.n, "positives": found.positives}
        for metric, draws in found.draws.items():
            value = estimate(draws, found.clusters)
            # No further fix could give `always` another recall.
            if (constant or _FACTS.fullmatch(metric)) and not draws.varies and found.clusters > 1:
                value = value._replace(low=value.value, high=value.value)
            yield sizes | {"metric": metric, **value._asdict()}


def runs_named(runs: Sequence[Artifact], text: str) -> list[Artifact]:
    """A given name, a run's folder or its start, or a method. A superseded run counts only if no other fits."""
    text = text.rstrip("/").rpartition("/runs/")[2]
    names = run_names(runs[0].folder.parents[1])
    found = [run for run in runs if names.get(run.folder.name) == text]
    found = found or [run for run in runs if text in (run.folder.name, run.summary["method"])]
    if found := found or [run for run in runs if run.folder.name.startswith(text)]:
        return [run for run in found if not superseded_by(run)] or found
    raise unknown_name("run", text, [names.get(run.folder.name, run.folder.name) for run in runs])


def choose_runs(runs: Sequence[Artifact], texts: Sequence[str]) -> list[Artifact]:
    """A name that fits several runs means the one on the other's sample, if there is just one."""
    sides = [runs_named(runs, text) for text in texts]
    shared = set.intersection(*({run.summary["sample"] for run in side} for side in sides))
    chosen = []
    for text, side in zip(texts, sides, strict=True):
        side = [run for run in side if run.summary["sample"] in shared] or side
        if len(side) > 1:
            raise UsageError(f"'{text}' fits several runs. Name one: {', '.join(run.folder.name for run in side)}.")
        chosen.append(side[0])
    return chosen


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
                | {"first_name": name_of(first), "second_name": name_of(second)}
            )
    return rows
