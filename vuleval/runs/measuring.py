"""Scores one run, whatever its task, and finds the runs that a user names."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from vuleval.core.errors import UsageError, unknown_name
from vuleval.metrics.names import CONSTANT
from vuleval.metrics.resampling import estimate
from vuleval.store.artifacts import Artifact
from vuleval.store.run_names import name_of, run_names
from vuleval.store.runs import superseded_by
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


def _start(text: str) -> str:
    return re.sub(r"^(?:.*/)?runs/", "", text.rstrip("/"))


def _fitting(runs: Sequence[Artifact], text: str) -> list[Artifact]:
    """A given name, a run's folder or its start, or a method."""
    names = run_names(runs[0].folder.parents[1]) if runs else {}
    found = [run for run in runs if names.get(run.folder.name) == text]
    found = found or [run for run in runs if text == run.summary["method"]]
    start = _start(text)
    found = found or [run for run in runs if start in (run.folder.name, run.summary["method"])]
    if found := found or [run for run in runs if start and run.folder.name.startswith(start)]:
        return found
    known = {each for run in runs for each in (run.summary["method"], names.get(run.folder.name, run.folder.name))}
    raise unknown_name("run", text, known)


def runs_named(runs: Sequence[Artifact], text: str) -> list[Artifact]:
    """A superseded run counts only if no other fits."""
    found = _fitting(runs, text)
    return [run for run in found if not superseded_by(run)] or found


def _the_one(found: Sequence[Artifact], text: str) -> Artifact:
    if len(found) > 1:
        raise UsageError(f"'{text}' fits several runs. Name one: {', '.join(run.folder.name for run in found)}.")
    return found[0]


def spelled_out(found: Sequence[Artifact], text: str) -> Sequence[Artifact]:
    """Raises if the text only starts a method's name: `bm25` must not delete or relabel the run of `bm25plus`."""
    start = _start(text)
    for run in found:
        stem = run.folder.name.rpartition("-")[0]
        if stem.startswith(start) and start not in (stem, run.summary["method"], name_of(run)):
            raise UsageError(f"'{text}' is only the start of {run.folder.name}. If you mean that run, give its id.")
    return found


def only_run(runs: Sequence[Artifact], text: str) -> Artifact:
    """For what cannot be undone: no other run may fit, not even a superseded one."""
    return _the_one(spelled_out(_fitting(runs, text), text), text)


def choose_runs(runs: Sequence[Artifact], texts: Sequence[str]) -> list[Artifact]:
    """A name that fits several runs means the one on the other's sample, if there is just one."""
    sides = [runs_named(runs, text) for text in texts]
    shared = set.intersection(*({run.summary["sample"] for run in side} for side in sides))
    return [
        _the_one([run for run in side if run.summary["sample"] in shared] or side, text)
        for text, side in zip(texts, sides, strict=True)
    ]
