"""A paired test of two runs, on their whole sample or on one group of it."""

from collections.abc import Iterator, Sequence
from itertools import chain

from vuleval.core.choices import TRUSTED
from vuleval.core.errors import VulevalError
from vuleval.datasets.study import Study
from vuleval.metrics.names import TRUSTED_GROUP
from vuleval.metrics.resampling import difference, estimate
from vuleval.runs.score import score, tiers_of
from vuleval.store.artifacts import Artifact
from vuleval.store.run_names import name_of
from vuleval.store.runs import notes_of
from vuleval.store.tables import Row
from vuleval.tasks.base.measured import Measured, trusted_among
from vuleval.tasks.detection.contrasts import contrast
from vuleval.tasks.detection.verdicts import Judged
from vuleval.tasks.registry import task_named
from vuleval.tasks.tables.headings import group_named

_ON_TRUSTED = ("precision", "recall", "f1", "mcc", "accuracy", "coverage", "roc_auc", "pr_auc")


def _measured(study: Study, run: Artifact, group: str) -> list[Measured]:
    task = task_named(run.summary["task"]).plain
    if group == "all":
        return list(task.measure(run, groups=False))
    tiers = tiers_of(study, run) if group == TRUSTED_GROUP else None
    every = chain(task.measure(run), () if tiers is None else task.measure_trusted(run, tiers))
    return [found for found in every if found.group == group]


def _check_group(study: Study, first: Artifact, second: Artifact, text: str) -> str:
    """A group may hold other samples for each run, as the fixes after each model's own cut-off do."""
    sizes: dict[str, dict[str, set[tuple[int, int]]]] = {}
    for row in score(study, announce=False):
        if row["run"] in (first.folder.name, second.folder.name):
            sizes.setdefault(row["group"], {}).setdefault(row["run"], set()).add((row["n"], row["positives"]))
    group = group_named(text, sizes)
    is_same = sizes[group].get(first.folder.name) == sizes[group].get(second.folder.name)
    if group == TRUSTED_GROUP:
        one, other = (tiers_of(study, run) or {} for run in (first, second))
        is_same &= all(other.get(key, tier) == tier for key, tier in one.items())
    if not is_same and group != "all":
        raise VulevalError(
            f"the group {group} holds different samples in {first.folder.name} and {second.folder.name}, so a "
            "difference would say nothing about the methods. Compare them on another group."
        )
    return group


def _paired(study: Study, first: Artifact, second: Artifact, group: str) -> Iterator[Row]:
    theirs = {metric: draws for found in _measured(study, second, group) for metric, draws in found.draws.items()}
    for found in _measured(study, first, group):
        for metric in filter(theirs.get, found.draws):
            lead = difference(found.draws[metric], theirs[metric], found.clusters)
            a, b = (estimate(draws, 0).value for draws in (found.draws[metric], theirs[metric]))
            yield (
                {"metric": metric, "n": found.n, "positives": found.positives, "first_value": a, "second_value": b}
                | {"difference": lead.value.value, "low": lead.value.low, "high": lead.value.high, "p": lead.p}
                | {"reason": lead.value.reason}
            )


def _on_trusted(study: Study, runs: Sequence[Artifact]) -> Iterator[Row]:
    """A run with --labels trusted and one without differ in their samples. Nothing, unless the trusted parts agree."""
    sides, samples = [], []
    for run in runs:
        judged, tiers = Judged(run), tiers_of(study, run)
        positions = (tiers and trusted_among(judged.functions, tiers)) or []
        sides.append((judged, judged.rows_of(positions)))
        samples.append({(judged.functions[at]["function_id"], judged.functions[at]["label"]) for at in positions})
    for row in contrast(sides, _ON_TRUSTED) if samples[0] and samples[0] == samples[1] else ():
        one, other = row.pop("first"), row.pop("second")
        values = {"first_value": one["value"], "second_value": other["value"], "reason": None}
        yield row | {"n": one["n"], "positives": one["positives"]} | values


def compare_runs(study: Study, first: Artifact, second: Artifact, group: str = "all") -> list[Row]:
    """Each metric that both have: the first's value less the second's, with its interval and p-value."""
    task, other = (task_named(run.summary["task"]).plain for run in (first, second))
    if task is other and first.summary["sample"] == second.summary["sample"]:
        group = group if group == "all" else _check_group(study, first, second, group)
        if not (rows := list(_paired(study, first, second, group))):
            raise VulevalError(f"the two runs share no metric in the group {group}. Compare them on another group.")
    else:
        may_agree = task is other and task.is_binary and group in (TRUSTED, TRUSTED_GROUP)
        group, rows = TRUSTED_GROUP, list(_on_trusted(study, [first, second])) if may_agree else []
    if not rows:
        raise VulevalError(
            f"{first.folder.name} and {second.folder.name} were scored on different samples, so a difference would "
            "say nothing about the methods. Run both on the dataset as it now is, with the same --split, --protocol "
            "and --limit. If only one has --labels trusted, pass that here too."
        )
    facts: Row = {"first_notes": notes_of(first), "second_notes": notes_of(second)}
    facts |= {"first_name": name_of(first), "second_name": name_of(second), "group": group}
    return [{"first": first.folder.name, "second": second.folder.name} | row | facts for row in rows]
