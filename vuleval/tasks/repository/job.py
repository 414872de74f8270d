"""Gives each function its context: retrieved or related dependencies, or its project's tree."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import Any

from vuleval.core.errors import VulevalError
from vuleval.core.records import Candidate
from vuleval.datasets.repositories import download_trees, locate, parents_of
from vuleval.datasets.stages.deps import deps
from vuleval.datasets.stages.imported import imported, lacking, uneven_dependencies
from vuleval.datasets.study import Study
from vuleval.metrics.names import ORACLE_CONTROL
from vuleval.store.artifacts import Artifact, Output
from vuleval.store.tables import Row, read_rows
from vuleval.system.git.trees import GitTree, Trees
from vuleval.tasks.base.inputs import Inputs
from vuleval.tasks.base.job import Plan, require_dependencies
from vuleval.tasks.base.samples import read_candidates
from vuleval.tasks.detection.job import DetectionJob
from vuleval.tasks.detection.rows import Given
from vuleval.tasks.repository.options import CONTEXT, PREDICTED, TREE, UPPER, K
from vuleval.tasks.retrieval.ranking import RANKINGS, failures_of, rankings_for


def _context(plan: Plan) -> str:
    return plan[CONTEXT] or TREE


def _related(dependencies: Artifact, ids: Collection[str]) -> list[Row]:
    """As rankings, in the order of their ids."""
    related = read_rows(dependencies.path("dependencies"), ["function_id", "dependency_id"], ("related", [True]))
    ordered = sorted(related, key=itemgetter("function_id", "dependency_id"))
    owned = (own for key, own in groupby(ordered, itemgetter("function_id")) if key in ids)
    return [row | {"rank": rank} for own in owned for rank, row in enumerate(own, 1)]


def _contexts(dependencies: Artifact, ranked: Sequence[Row]) -> dict[str, tuple[Candidate, ...]]:
    places = {row["dependency_id"]: row["rank"] for row in ranked}
    # A popular callee is the context of thousands of functions, and one copy of its text is enough.
    texts: dict[str, str] = {}
    found = {}
    for function_id, candidates in read_candidates(dependencies, "dependency_id", places):
        ordered = sorted(candidates, key=lambda candidate: places[candidate.id])
        found[function_id] = tuple(replace(item, code=texts.setdefault(item.code, item.code)) for item in ordered)
    return found


def _fixes_of(inputs: Inputs, rows: Sequence[Row]) -> list[Row]:
    return read_rows(inputs.fixes.path("fixes"), where=("fix_id", {row["fix_id"] for row in rows}))


class RepositoryJob(DetectionJob):
    @classmethod
    def check_dataset(cls, study: Study, plan: Plan) -> None:
        if not (found := imported(study)):
            return
        if _context(plan) == TREE:
            raise lacking(study, "its projects' source trees, which this method reads", "Use --task function.")
        require_dependencies(study, plan)
        if _context(plan) == PREDICTED and (problem := uneven_dependencies(found.summary)):
            raise VulevalError(
                f"in the dataset '{study.dataset.name}', {problem}, so having a context would give the label away. "
                "Use --task function, or --context upper, which is marked as an oracle."
            )

    @classmethod
    def dependencies(cls, study: Study, plan: Plan) -> Artifact | None:
        built = None if _context(plan) == TREE else deps(study)
        return built if plan.method.card.repo_input == "context" else None

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {CONTEXT.name: _context(self.plan)}

    def caveats(self) -> list[str]:
        oracle = "oracle control" if self.plan.method.card.name == ORACLE_CONTROL else "oracle context"
        return [oracle] if self.plan[CONTEXT] == UPPER else []

    def download(self) -> None:
        if _context(self.plan) == TREE:
            download_trees(self.study.network, parents_of(_fixes_of(self.inputs, self.test_part())))

    def read(self, inputs: Inputs, rows: Sequence[Row], stack: ExitStack, output: Output | None) -> Given:
        """A function whose retriever failed fails too. The run stores the rankings, cut to what was given."""
        if _context(self.plan) == TREE:
            trees = stack.enter_context(closing(Trees(locate)))
            fixes = _fixes_of(inputs, rows)
            for repo in dict.fromkeys(fix["repo"] for fix in fixes):
                locate(repo, network=inputs.study.network)
            download_trees(inputs.study.network, parents_of(fixes))
            of_fix = {fix["fix_id"]: GitTree(trees, fix["repo"], fix["parent"]) for fix in fixes}
            return self.samples(inputs, rows, {row["function_id"]: of_fix[row["fix_id"]] for row in rows})
        if inputs.dependencies is None:
            return super().read(inputs, rows, stack, output)
        ids, failures = {row["function_id"] for row in rows}, {}
        if self.plan.retriever and (k := self.plan[K]):
            rankings = rankings_for(self.plan.retriever, inputs, ids)
            ranked = read_rows(rankings.path("rankings"), where=("rank", range(1, k + 1)))
            failures = failures_of(rankings)
        else:
            ranked = _related(inputs.dependencies, ids)
        if output:
            output.write("rankings", RANKINGS, ranked)
        contexts, alone = _contexts(inputs.dependencies, ranked), self.samples(inputs, rows)
        return {key: failures.get(key) or replace(alone[key], context=contexts.get(key, ())) for key in alone}
