"""The dependency task: which of a vulnerable function's callers and callees have to do with its flaw?"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from vuleval.core.interfaces import Setup
from vuleval.core.progress import counted
from vuleval.documents.document import Table
from vuleval.metrics.names import FEW_POSITIVES, RETRIEVAL_CUTS
from vuleval.tasks.base.options import LIMIT, MAX_COST, SEED, SPLITTING, TRAIN_LIMIT
from vuleval.tasks.base.task import Headline, JobClass, Measures, StoredRun, Task
from vuleval.tasks.tables.papers import Paper, vuleval_retrievers
from vuleval.tasks.tables.scored import UNITS, ScoredRun, coverage_warnings, few_warning, headed, run_table

_RETRIEVAL = [f"{name}@{k}" for name in ("pre", "pre_capped", "rec") for k in RETRIEVAL_CUTS]


class DependencyTask(Task):
    name = "dependency"
    summary = "rank a vulnerable function's callers and callees"
    title = "Dependency retrieval"
    place = 20
    qualifier = "retrieval, "
    method_kind = "retriever"
    options = (*SPLITTING, SEED, LIMIT, TRAIN_LIMIT, MAX_COST)
    headline = Headline(
        "pre@1", "pre@1", meaning="pre@1 is how often the caller or callee that is ranked first has to do with the fix."
    )
    tabled = tuple(f"{name}@{k}" for name in ("pre", "rec") for k in RETRIEVAL_CUTS)

    def told(self, setup: Setup) -> Setup:
        return replace(setup, ranking_is_scored=True)

    def job(self) -> JobClass:
        from vuleval.tasks.retrieval.job import RetrievalJob

        return RetrievalJob

    def measure(self, run: StoredRun, groups: bool = True) -> Measures:
        from vuleval.tasks.retrieval.measures import measure_retrieval

        return measure_retrieval(run, groups)

    def measure_trusted(self, run: StoredRun, tiers: Mapping[str, str]) -> Measures:
        from vuleval.tasks.retrieval.measures import measure_trusted

        return measure_trusted(run, tiers)

    def tables(self, runs: Sequence[ScoredRun], title: str, in_full: bool) -> list[Table]:
        facts = runs[0].facts
        related = counted(facts["positives"], "related dependency", "related dependencies")
        caption = f"{counted(facts['n'], 'query', 'queries')}, {related}. {UNITS}"
        columns, trusted = headed(runs, {metric: metric for metric in _RETRIEVAL} | {"Coverage": "coverage"})
        hard = {metric: (f"candidates>{metric.partition('@')[2]}", metric) for metric in _RETRIEVAL}
        sizes = {k: runs[0].cells[hard[f"pre@{k}"]]["n"] for k in RETRIEVAL_CUTS}
        listed = ", ".join(f"{size:,} at K={k}" for k, size in sizes.items())
        few = ", ".join(f"K={k}" for k, size in sizes.items() if size < FEW_POSITIVES)
        noisy = [f"Under {FEW_POSITIVES} queries at {few}: those scores and intervals are mostly noise."] * bool(few)
        note = "pre@K is hits over K; pre_capped@K is hits over min(K, related), as VulEval's tables compute it."
        warnings = few_warning(facts["n"], "query", "queries") + coverage_warnings(runs, "a ranking for")
        harder = run_table(runs, f"{title}: queries with more than K candidates", f"Queries: {listed}.", hard, [])
        return [
            replace(run_table(runs, title, caption, columns, [note, *trusted]), warnings=warnings),
            replace(harder, warnings=noisy),
        ]

    def size(self, scores: Mapping[str, Any]) -> str:
        return counted(scores["n"], "query", "queries")

    def evidence(self, scores: Mapping[str, Any]) -> tuple[int, Sequence[str]]:
        return scores["n"], ["query", "queries"]

    def is_baseline(self, method: str) -> bool:
        return method == "random"

    def paper(self, split: str, groups: Collection[str]) -> Paper:
        return vuleval_retrievers(split)


TASK = DependencyTask()
