"""Gives a run the name that its user asked for."""

import re

from vuleval.core.errors import UsageError
from vuleval.datasets.study import Study
from vuleval.methods.registry import ENSEMBLE_CARDS, KINDS, builtin_cards
from vuleval.runs.planning import RunRequest
from vuleval.store.artifacts import Artifact
from vuleval.store.run_names import give_name
from vuleval.store.runs import stored_runs
from vuleval.tasks.base.options import SEED


def check_name(study: Study, request: RunRequest, name: str) -> None:
    """A name must mean one thing wherever a run can be named."""
    if not re.fullmatch(r"\w[\w.+-]*", name):
        raise UsageError(f"--name '{name}': use letters, digits and . + - _ alone, and start with a letter or digit.")
    if len(request.methods) + len(request.ensembles) > 1 or {*request.more_seeds} - {request[SEED]}:
        raise UsageError("--name names one run. Give it one method and one seed.")
    runs = stored_runs(study.dataset, lambda _: None)
    taken = {*ENSEMBLE_CARDS, *(card.name for kind in KINDS for card in builtin_cards(kind))}
    if name in taken.union(*((each.folder.name, each.summary["method"]) for each in runs)):
        raise UsageError(f"--name {name} already means a method or a run. Choose another.")


def name_run(study: Study, made: Artifact, name: str) -> None:
    with study.exclusively():
        if former := give_name(made, name):
            study.progress.warn(f"the name '{name}' has moved from {former} to {made.folder.name}.")
