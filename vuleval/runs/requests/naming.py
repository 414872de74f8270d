"""Gives a run the name that its user asked for."""

import re

from vuleval.core.errors import UsageError
from vuleval.datasets.study import Study
from vuleval.methods.registry import ENSEMBLE_CARDS, KINDS, builtin_cards
from vuleval.runs.measuring import choose_runs
from vuleval.runs.planning import RunRequest
from vuleval.store.artifacts import Artifact
from vuleval.store.run_names import give_name, run_names
from vuleval.store.runs import stored_runs
from vuleval.tasks.base.options import SEED


def _check_free(study: Study, name: str, subject: str) -> None:
    """A name must mean one thing wherever a run can be named."""
    if not re.fullmatch(r"\w[\w.+-]*", name):
        raise UsageError(
            f"{subject} '{name}': use letters, digits and . + - _ alone, and start with a letter or digit."
        )
    runs = stored_runs(study.dataset, lambda _: None)
    taken = {*ENSEMBLE_CARDS, *(card.name for kind in KINDS for card in builtin_cards(kind))}
    if name in taken.union(*((each.folder.name, each.summary["method"]) for each in runs)):
        raise UsageError(f"{subject} {name} already means a method or a run. Choose another.")


def check_name(study: Study, request: RunRequest, name: str) -> None:
    _check_free(study, name, "--name")
    if len(request.methods) + len(request.ensembles) > 1 or {*request.more_seeds} - {request[SEED]}:
        raise UsageError("--name names one run. Give it one method and one seed.")


def name_run(study: Study, made: Artifact, name: str) -> None:
    with study.exclusively():
        if former := give_name(made, name):
            study.progress.warn(f"the name '{name}' has moved from {former} to {made.folder.name}.")


def rename_run(study: Study, text: str, name: str) -> str:
    """Returns the run's id. No other run loses its name."""
    with study.exclusively():
        (run,) = choose_runs(stored_runs(study.dataset, study.progress.warn), [text])
        _check_free(study, name, "the name")
        for other, own in run_names(study.dataset.results_dir).items():
            if own == name and other != run.folder.name and run.folder.with_name(other).exists():
                raise UsageError(f"the name {name} belongs to {other}. Choose another, or rename that run first.")
        give_name(run, name)
    return run.folder.name
