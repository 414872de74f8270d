"""Measures a run of the dependency task."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from vuleval.metrics.names import RETRIEVAL_CUTS
from vuleval.metrics.resampling import Draws, Indices, share
from vuleval.metrics.retrieval import Query, retrieval_scores
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import read_rows
from vuleval.tasks.base.measured import Measured, resamples_for


def measure_retrieval(run: Artifact, groups: bool) -> Iterator[Measured]:
    ranked = defaultdict(list)
    for row in sorted(read_rows(run.path("rankings")), key=lambda row: row["rank"]):
        ranked[row["function_id"]].append(row["dependency_id"])
    asked = read_rows(run.path("queries"))
    queries = [
        Query(ranked[row["function_id"]], set(row["related"]), row["candidates"], row["related_ranks"]) for row in asked
    ]
    resamples, every = resamples_for(asked), np.arange(len(asked))

    def measured(group: str, rows: Indices, draws: dict[str, Draws]) -> Measured:
        related = sum(len(queries[row].related) for row in rows)
        return Measured(group, len(rows), related, resamples.clusters_among(rows), draws)

    for k in RETRIEVAL_CUTS:
        yield measured("all", every, retrieval_scores(resamples, every, queries, k))
    answered = resamples.total(every, [row["status"] == "ok" for row in asked])
    yield measured("all", every, {"coverage": share(answered, resamples.total(every), "there are no queries")})
    for k in RETRIEVAL_CUTS if groups else ():
        # With k candidates or fewer, any ranking is right.
        hard = np.flatnonzero([query.candidates > k for query in queries])
        yield measured(f"candidates>{k}", hard, retrieval_scores(resamples, hard, queries, k))
