"""Makes the plans behind `export --format trees`, `score --findings` and `scan`."""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.hashing import digest
from vuleval.core.secrets import hidden
from vuleval.core.spending import Budget
from vuleval.datasets.study import Study
from vuleval.methods.binding import changes_for
from vuleval.methods.cards.card import Card, HeldCard
from vuleval.runs.measuring import choose_runs
from vuleval.runs.planning import RunRequest, make_plans, plans_for, request_for
from vuleval.runs.rebuilding import card_of
from vuleval.runs.run import run
from vuleval.runs.score import scored_runs
from vuleval.runs.supplied import check_name
from vuleval.store.artifacts import Artifact
from vuleval.tasks.base.options import ISOLATE, MAX_COST, PROTOCOL, SEED, SPLIT
from vuleval.tasks.detection.task import TASK as FUNCTION_TASK
from vuleval.tasks.registry import task_named
from vuleval.tasks.scan.job import ScanJob
from vuleval.tasks.scan.options import FILTERS
from vuleval.tasks.scan.outside.findings import SuppliedFindings
from vuleval.tasks.scan.outside.ranking import Worker
from vuleval.tasks.scan.outside.trained import StoredModel
from vuleval.tasks.scan.pairs import tree_ids
from vuleval.tasks.scan.task import TASK

Given = Mapping[str, Any]


def scan_request(given: Given, *methods: str | Card, changes: Given | None = None) -> RunRequest:
    return request_for(TASK.name, methods, changes, **given)


def sample_job(study: Study, given: Given, method: str | Card = "never") -> ScanJob:
    """The sample is the same for every method."""
    (plan,) = plans_for(study, scan_request(given, method), Budget())
    return ScanJob.gather(study, plan)


def store_findings(study: Study, folder: Path, name: str, given: Given) -> Artifact:
    check_name(name)
    supplied = SuppliedFindings(folder, study.progress)
    job = sample_job(study, given, HeldCard(name, "findings", make_adapter=lambda _: supplied))
    # The key holds the files' content, and so is not asked for before this.
    supplied.take({key for fix in job.fixes() for key in tree_ids(fix).values()})
    words = ["vuleval", "score", "-d", study.dataset.name, "--findings", str(folder), "--name", name, *job.plan.flags]
    return run(replace(job, plan=replace(job.plan, repeated_by=shlex.join(words))))


def worker_of_method(study: Study, method: str | Card, given: Given, changes: Given) -> Worker:
    request = scan_request({PROTOCOL.name: "strict", **given}, method, changes=changes)
    if (card := request.cards()[0]).learns:
        raise UsageError(
            f"{card.name} learns, so it needs a run's trained model. Make one with 'vuleval run --method "
            f"{shlex.quote(card.reference)}', and pass its name to --run in place of --method."
        )
    (plan,) = make_plans(study, request)
    return Worker(plan.method, request.values)


def worker_of_run(study: Study, name: str, given: Given, changes: Given) -> Worker:
    """With the run's parameters, seed and filters, unless others are given."""
    (stored,) = choose_runs(scored_runs(study), [name])
    facts, then, name = stored.summary, stored.manifest["key"]["fingerprints"]["method"], stored.folder.name
    if (task := task_named(facts["task"])) not in (TASK, FUNCTION_TASK):
        raise UsageError(
            f"{name} is a run of --task {task.name}. Name one of --task {FUNCTION_TASK.name} or {TASK.name}."
        )
    card = task.adapted(card_of(stored, "scan with"))
    kept = {option.name: facts.get(option.name) for option in (PROTOCOL, SEED, *FILTERS)}
    kept |= {key: value for key, value in given.items() if value not in (None, "")}
    defaults, params = hidden(card.resolve(facts["protocol"])), card.earlier | then["params"]
    own = {key: params[key] for key, default in defaults.items() if params.get(key, default) != default}
    if not card.learns:
        worker = worker_of_method(study, card, kept, own | {**changes})
        if digest(worker.method.identity["fingerprint"]) != digest(then["fingerprint"]):
            study.progress.warn(f"{card.name} has changed since {name}, whose scores may no longer hold for it.")
        return replace(worker, run=name)
    if fixed := sorted(changes_for(card, changes).keys() - {*card.unkeyed}):
        raise UsageError(f"--set {fixed[0]} would make another model than that of {name}. Leave it out.")
    trained = {option.name: kept.get(option.name) for option in (PROTOCOL, SEED, MAX_COST, ISOLATE)}
    # No split is made. This one is named since the dataset may remember one that has no training part.
    request = request_for(FUNCTION_TASK.name, [card], own | {**changes}, **trained, **{SPLIT.name: "random"})
    (plan,) = make_plans(study, request)
    if digest(plan.method.identity) != digest(then):
        raise VulevalError(
            f"{card.name} or its tools have changed since {name}, so that run's model and threshold no longer fit. "
            f"Run it again with: {facts['command']}"
        )
    notes = [note for note in facts["notes"] if note.startswith("trained on ")]
    notes = notes or ["trained on synthetic data"] * ("synthetic data" in facts["notes"])
    ready = cache(StoredModel(study, stored, plan.method).detector)
    return Worker(plan.method, scan_request(kept).values, name, ready, facts["threshold"], notes)
