"""Measures a run of the dependency task."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from vuleval.metrics.names import RETRIEVAL_CUTS, TRUSTED_GROUP
from vuleval.metrics.resampling import Draws, Indices, share
from vuleval.metrics.retrieval import Query, retrieval_scores
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import read_rows
from vuleval.tasks.base.measured import Measured, resamples_for, trusted_among


class _Ranked:
    def __init__(self, run: Artifact) -> None:
        ranked = defaultdict(list)
        for row in sorted(read_rows(run.path("rankings")), key=lambda row: row["rank"]):
            ranked[row["function_id"]].append(row["dependency_id"])
        self.asked = read_rows(run.path("queries"))
        self.queries = [
            Query(ranked[row["function_id"]], set(row["related"]), row["candidates"], row["related_ranks"])
            for row in self.asked
        ]
        self.resamples = resamples_for(self.asked)

    def measured(self, group: str, rows: Indices, draws: dict[str, Draws]) -> Measured:
        related = sum(len(self.queries[row].related) for row in rows)
        return Measured(group, len(rows), related, self.resamples.clusters_among(rows), draws)

    def at(self, k: int, group: str, rows: Indices) -> Measured:
        return self.measured(group, rows, retrieval_scores(self.resamples, rows, self.queries, k))


def measure_retrieval(run: Artifact, groups: bool) -> Iterator[Measured]:
    ranked = _Ranked(run)
    resamples, every = ranked.resamples, np.arange(len(ranked.asked))
    yield from (ranked.at(k, "all", every) for k in RETRIEVAL_CUTS)
    answered = resamples.total(every, [row["status"] == "ok" for row in ranked.asked])
    yield ranked.measured("all", every, {"coverage": share(answered, resamples.total(every), "there are no queries")})
    for k in RETRIEVAL_CUTS if groups else ():
        # With k candidates or fewer, any ranking is right.
        yield ranked.at(k, f"candidates>{k}", np.flatnonzero([query.candidates > k for query in ranked.queries]))


def measure_trusted(run: Artifact, tiers: Mapping[str, str]) -> Iterator[Measured]:
    ranked = _Ranked(run)
    if (positions := trusted_among(ranked.asked, tiers)) is not None:
        yield from (ranked.at(k, TRUSTED_GROUP, np.array(positions, dtype=np.intp)) for k in RETRIEVAL_CUTS)
