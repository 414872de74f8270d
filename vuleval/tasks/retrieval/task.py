"""The dependency task: which of a vulnerable function's callers and callees have to do with its flaw?"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from vuleval.core.interfaces import Setup
from vuleval.core.progress import counted
from vuleval.documents.document import Table
from vuleval.tasks.base.options import LIMIT, MAX_COST, SEED, SPLITTING, TRAIN_LIMIT
from vuleval.tasks.base.task import Headline, Task
from vuleval.tasks.retrieval.tables import retrieval_tables
from vuleval.tasks.tables.papers import Paper, vuleval_retrievers
from vuleval.tasks.tables.scored import ScoredRun

if TYPE_CHECKING:
    from vuleval.store.artifacts import Artifact
    from vuleval.tasks.base.job import Job
    from vuleval.tasks.base.measured import Measured


class DependencyTask(Task):
    name = "dependency"
    summary = "rank a vulnerable function's callers and callees"
    title = "Dependency retrieval"
    place = 20
    qualifier = "retrieval, "
    method_kind = "retriever"
    options = (*SPLITTING, SEED, LIMIT, TRAIN_LIMIT, MAX_COST)
    headline = Headline("pre@1", "pre@1")
    shares = r"(?:pre|pre_capped|rec)@\d+"

    def told(self, setup: Setup) -> Setup:
        return replace(setup, ranking_is_scored=True)

    def job(self) -> type["Job"]:
        from vuleval.tasks.retrieval.job import RetrievalJob

        return RetrievalJob

    def measure(self, run: "Artifact", groups: bool = True) -> Iterator["Measured"]:
        from vuleval.tasks.retrieval.measures import measure_retrieval

        return measure_retrieval(run, groups)

    def tables(self, runs: Sequence[ScoredRun], title: str, in_full: bool) -> list[Table]:
        return retrieval_tables(runs, title)

    def size(self, scores: Mapping[str, Any]) -> str:
        return counted(scores["n"], "query", "queries")

    def evidence(self, scores: Mapping[str, Any]) -> tuple[int, Sequence[str]]:
        return scores["n"], ["query", "queries"]

    def is_baseline(self, method: str) -> bool:
        return method == "random"

    def paper(self, split: str, groups: Collection[str]) -> Paper:
        return vuleval_retrievers(split)


TASK = DependencyTask()
