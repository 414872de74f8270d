"""Has a retriever rank the callers and callees of each vulnerable test function."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vuleval.core.errors import VulevalError
from vuleval.core.hashing import digest
from vuleval.core.interfaces import Repeating
from vuleval.core.records import Failure, Verdict
from vuleval.datasets.stages.deps import deps
from vuleval.datasets.study import Study
from vuleval.methods.binding import Method
from vuleval.store.artifacts import Artifact, Output
from vuleval.store.schemas import INT, INTS, TEXT, TEXTS, table
from vuleval.store.tables import Row
from vuleval.tasks.base.inputs import Inputs
from vuleval.tasks.base.job import Job, Plan, require_dependencies
from vuleval.tasks.base.journals import Journals, tally
from vuleval.tasks.base.options import LIMIT, TRAIN_LIMIT
from vuleval.tasks.base.samples import read_candidates, read_samples
from vuleval.tasks.retrieval.queries import queries_among
from vuleval.tasks.retrieval.ranking import RANKINGS, failures_of, rank, rankings_for

QUERIES = table(
    function_id=TEXT, fix_id=TEXT, status=TEXT, candidates=INT, related=TEXTS, detail=TEXT, related_ranks=INTS
)


def _related_ranks(method: Method, inputs: Inputs, queries: Sequence[Row]) -> dict[str, list[int]]:
    """The ranks of each query's related dependencies under all of the method's seeds. Empty if it has one seed."""
    retriever = method.build()
    if not isinstance(retriever, Repeating) or retriever.repeats() == 1:
        return {}
    assert inputs.dependencies is not None
    seeds = range(method.setup.seed, method.setup.seed + retriever.repeats())
    seeded = [replace(method, setup=replace(method.setup, seed=seed)).retriever() for seed in seeds]
    related = {query["function_id"]: set(query["related"]) for query in queries}
    targets = read_samples(inputs.functions, related, method.card.origin)
    ranks: dict[str, list[int]] = defaultdict(list)
    with inputs.study.progress.task(f"ranking under {len(seeds)} seeds", len(queries)) as advance:
        for key, candidates in read_candidates(inputs.dependencies, "function_id", related):
            for seed, each in zip(seeds, seeded, strict=True):
                ranking = rank(each, targets[key], candidates, seed)
                if isinstance(ranking, Failure):
                    raise VulevalError(f"{method.card.name} failed under seed {seed}: {ranking.detail}")
                ranks[key] += [row["rank"] for row in ranking if row["dependency_id"] in related[key]]
            advance(1)
    return ranks


class RetrievalJob(Job):
    @classmethod
    def check_dataset(cls, study: Study, plan: Plan) -> None:
        require_dependencies(study, plan)

    @classmethod
    def dependencies(cls, study: Study, plan: Plan) -> Artifact:
        return deps(study)

    def execute(self, journals: Journals, output: Output) -> dict[str, Any]:
        study, plan, inputs = self.study, self.plan, self.inputs
        assert inputs.dependencies is not None
        queries = queries_among(inputs.part("test"), inputs.dependencies, plan[LIMIT])
        if not queries:
            raise VulevalError(
                "no vulnerable function in the test part has a related dependency, so there is nothing to retrieve. "
                f"{study.more_data}, or test on everything with --split none."
            )
        self.warn_if_few(len(queries), "queries")
        ids = [query["function_id"] for query in queries]
        rankings = rankings_for(plan.method, inputs, ids, plan[TRAIN_LIMIT])
        failures = failures_of(rankings)
        sample = digest([[query["function_id"], query["candidates"], query["related"]] for query in queries])[:12]
        ranks = _related_ranks(plan.method, inputs, queries)
        for query in queries:
            query["related_ranks"] = ranks.get(query["function_id"])
            failure = failures.get(query["function_id"])
            query |= {"status": str(failure.kind), "detail": failure.detail} if failure else {"status": "ok"}
        output.join("rankings", RANKINGS, [rankings])
        output.write("queries", QUERIES, queries)
        return tally([failures.get(key) or Verdict(key, True) for key in ids]) | {"sample": sample}
