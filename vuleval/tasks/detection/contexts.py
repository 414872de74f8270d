"""Chooses each function's context for the repository task."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from vuleval.core.records import Candidate, Failure
from vuleval.datasets.study import Study
from vuleval.runs.planning import Plan
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row, read_rows
from vuleval.tasks.base.inputs import Inputs
from vuleval.tasks.base.samples import read_candidates
from vuleval.tasks.retrieval.ranking import failures_of, rankings_for


@dataclass
class Contexts:
    """`rows` are rankings cut to what was given. A function whose retriever failed fails too."""

    given: dict[str, tuple[Candidate, ...]] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    failures: dict[str, Failure] = field(default_factory=dict)


def _oracle(dependencies: Artifact, ids: Collection[str]) -> list[Row]:
    related = read_rows(dependencies.path("dependencies"), ["function_id", "dependency_id"], ("related", [True]))
    places: dict[str, int] = {}
    rows = []
    for row in sorted(related, key=lambda row: (row["function_id"], row["dependency_id"])):
        if row["function_id"] in ids:
            places[row["function_id"]] = places.get(row["function_id"], 0) + 1
            rows.append(row | {"rank": places[row["function_id"]]})
    return rows


def contexts_for(study: Study, plan: Plan, inputs: Inputs, ids: Collection[str]) -> Contexts:
    if inputs.dependencies is None:
        return Contexts()
    if plan.retriever and plan.k:
        rankings = rankings_for(study, plan.retriever, inputs, ids)
        found = Contexts(rows=read_rows(rankings.path("rankings"), where=("rank", range(1, plan.k + 1))))
        found.failures = failures_of(rankings)
    else:
        found = Contexts(rows=_oracle(inputs.dependencies, set(ids)))
    places = {row["dependency_id"]: row["rank"] for row in found.rows}
    # A popular callee is the context of thousands of functions, and one copy of its text is enough.
    texts: dict[str, str] = {}
    for function_id, candidates in read_candidates(inputs.dependencies, "dependency_id", places):
        ordered = sorted(candidates, key=lambda candidate: places[candidate.id])
        found.given[function_id] = tuple(replace(item, code=texts.setdefault(item.code, item.code)) for item in ordered)
    return found
