"""Finds again the method and the job of a stored run."""

import shlex
from collections.abc import Mapping
from contextlib import chdir
from itertools import pairwise
from pathlib import Path
from typing import Any

from vuleval.core.choices import ENSEMBLE
from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.hashing import digest
from vuleval.core.spending import Budget
from vuleval.datasets.study import Study
from vuleval.methods.cards.card import Card
from vuleval.methods.registry import find_card, is_card_file
from vuleval.runs.planning import check_runnable, plans_for, request_for
from vuleval.runs.run import gather
from vuleval.store.artifacts import Artifact
from vuleval.tasks.base.job import Job
from vuleval.tasks.base.options import RETRIEVER
from vuleval.tasks.registry import task_named

# The entries of methods that existed only while their run was made.
_HELD = ("predictions", "findings", "python")


def card_of(stored: Artifact, purpose: str) -> Card:
    """A user's own method is looked for where the run found it."""
    card, name = stored.summary["card"], stored.folder.name
    if card["entry"] in (*_HELD, ENSEMBLE):
        source = "other runs" if card["entry"] == ENSEMBLE else "a file or of an object in Python"
        raise UsageError(f"{name} was made of {source}, so it has no method to {purpose}.")
    reference, folder = card.get("given_as") or card["name"], Path(card.get("folder") or ".")
    if not folder.is_dir():
        return find_card("detector", reference)
    with chdir(folder):
        return find_card("detector", Path(reference).name if is_card_file(reference) else reference)


def job_of(study: Study, stored: Artifact, card: Card, unkeyed: Mapping[str, Any], budget: Budget) -> Job:
    """Raises unless it has the run's key, and so would answer as the run did."""
    facts, key = stored.summary, stored.manifest["key"]
    # Only its command has the parameters that the user set, and the path of a retriever's card.
    flags = list(pairwise(shlex.split(facts["command"])))
    changes = dict(text.split("=", 1) for flag, text in flags if flag == "--set")
    changes |= {f"{card.name}.{name}": value for name, value in unkeyed.items()}
    given = {each.name: facts.get(each.name) for each in task_named(facts["task"]).options if each.flag in dict(flags)}
    request = request_for(facts["task"], [card], changes, **given | {RETRIEVER.name: dict(flags).get(RETRIEVER.flag)})
    plan = plans_for(study, request, budget)[0]
    check_runnable(study, plan)
    if (job := gather(study, plan)).key.digest != digest(key):
        what = f"{card.name} or its tools have" if job.key.inputs == key["inputs"] else "the dataset or its split has"
        raise VulevalError(f"{what} changed since {stored.folder.name}. Run it again with: {facts['command']}")
    return job
